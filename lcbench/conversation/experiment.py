"""The conversation benchmark: the same questions under each way of carrying a history."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain, product
from pathlib import Path

from lcbench.analysis.delivery import tokens_sent
from lcbench.common.errors import Incomplete, InputError
from lcbench.conversation.extraction import VERBATIM
from lcbench.conversation.records import states_in
from lcbench.conversation.replay import ModelCalls, Replay
from lcbench.conversation.scenarios import Script, Transcripts
from lcbench.conversation.strategies import HISTORY_STRATEGIES, is_plugin
from lcbench.conversation.strategies.base import Nothing
from lcbench.conversation.strategies.plugin import open_plugin
from lcbench.ledger.folder import RunFolder
from lcbench.ledger.records import CONVERSATION_TASK, Cell
from lcbench.models.base import Prompt, RequestError
from lcbench.models.python.worker import UserCode
from lcbench.options import warn_of_idle_options
from lcbench.parsing import spoken_part
from lcbench.runner.estimates import guess
from lcbench.runner.judging import Judge
from lcbench.runner.policy import Batch, Groups, Policy, RunState
from lcbench.runner.request import Request
from lcbench.runner.scheduler import Scheduler
from lcbench.runner.speed import Work
from lcbench.sources.wording import fill
from lcbench.spec import DEFAULT_TRIALS, RunSpec, known
from lcbench.tasks.base import Question

PROMPT_VERSION = 1


class Conversation(Policy):
    unit = "messages"

    def __init__(self, spec: RunSpec, script: Script, *, has_model: bool = True) -> None:
        """Without a model that answers, it only finds what each strategy would send."""
        can_summarise = has_model or spec.extractor not in (None, VERBATIM)
        if not can_summarise and "compact" in (spec.strategy or ()):
            raise InputError("compact needs a model to write its summaries. Name one, or add --extractor MODEL.")
        if spec.judge and not has_model:
            raise InputError("--judge checks answers, and no model gives any. Name a model.")
        usual = [name for name in HISTORY_STRATEGIES if can_summarise or name != "compact"]
        self._plugins, names = _with_plugins(spec.strategy or usual)
        built_in = [HISTORY_STRATEGIES[name] for name in names if name not in self._plugins]
        self._script, self._has_model = script, has_model
        if not can_summarise and "memory" in names:
            spec = replace(spec, extractor=VERBATIM)
        if isinstance(script, Transcripts):  # Trials differ only in their padding.
            spec = replace(spec, trials=spec.trials or 1)
        lengths = tuple(sorted(set(spec.messages or self._script.messages)))
        self.spec = replace(spec, strategy=spec.strategy or names, messages=lengths)
        places = product(lengths, range(1, (spec.trials or DEFAULT_TRIALS) + 1), names)
        self._cells = [Cell(CONVERSATION_TASK, name, messages, trial) for messages, trial, name in places]
        warn_of_idle_options(self.spec)
        extracts = spec.extractor != VERBATIM and any(strategy.asks_a_model for strategy in built_in)
        self._name_helpers(
            extractor=spec.extractor if extracts else None,
            embedder=spec.embedder if any(strategy.stores_facts for strategy in built_in) else None,
            judge=spec.judge,
        )

    def identity(self) -> dict[str, object]:
        return {"scenarios": self._script.fingerprint, "prompt version": PROMPT_VERSION}

    def digests(self) -> dict[str, str]:
        return {name: code.digest[:16] for name, code in self._plugins.items()}

    def _helper(self, role: str) -> str | None:
        return self.helpers[role].name if role in self.helpers else None

    def batches(self, *runs: RunState) -> Iterator[Batch]:
        (run,), numbers = runs, range(1, len(self._script.scenarios) + 1)
        states = [] if run.is_dry else states_in(RunFolder(run.path)).read()
        for name, plugin in self._plugins.items():
            if change := plugin.changed_since(one.code for one in states if one.cell.strategy == name):
                raise InputError(f"{run.path} measured other code: {change}. Add --fresh.")
        if not run.is_dry:
            states_in(RunFolder(run.path)).repair()
        judge = Judge(self.helpers["judge"].name, self._script.wording.judge) if "judge" in self.helpers else None
        if judge and isinstance(self._script, Transcripts):
            yield from judge.test(run, [(one.q, one.answer, one.answer_rubric) for one in self._script.scenarios])
        replayed = {state.cell for state in states if not self._has_model}
        cells = [cell for cell in self._cells if not all(run.has_finished(cell.request(n)) for n in numbers)]
        cells = [cell for cell in cells if cell not in replayed]
        asked: dict[str, tuple[Cell, Question]] = {}
        for place, cell in enumerate(cells, 1):
            groups = self._replayed(run, cell) if isinstance(run, Scheduler) else self._imagined(run, cell)
            groups = [group for group in groups if self._has_model or not group[0].questions]
            yield Batch(run, groups, [Work.of(later, 0, len(numbers)) for later in cells[place:]])
            asked |= {request.id: (cell, request.questions[0]) for request in chain(*groups) if request.questions}
        if judge:
            run.drain()
            asked |= {name: (one.cell, one.questions[0]) for name, one in run.records.items() if one.questions}
            answers = ((name, cell, question, self._rubric(question)) for name, (cell, question) in asked.items())
            yield judge.on(run, answers)

    def _replayed(self, run: Scheduler, cell: Cell) -> Groups:
        def ask(request: Request) -> str:
            record = run.ask(self._routed(request))
            if record.status == "failed":
                # Going on would blame the strategy for facts that a broken request lost.
                raise run.failures() or Incomplete(f"A call for {request.cell.task} failed: {record.detail}.")
            return spoken_part(record.reply.text) if record.reply else ""

        def measure(request: Request) -> int:
            try:
                return run.client.count(request.prompt) or tokens_sent(run.ask(request))
            except RequestError:
                return guess(request.prompt).tokens

        run.drain()  # This history's calls would push the last one out of the server's cache.
        code = self._plugins.get(cell.strategy)
        strategy = partial(open_plugin, code=code) if code else HISTORY_STRATEGIES[cell.strategy]
        embedder = self._helper("embedder") or ""
        calls = ModelCalls(
            ask, partial(run.embed, embedder), measure, lambda: run.cut_texts(embedder) if embedder else set()
        )
        store = partial(run.folder.new_store, cell)
        with closing(Replay(self._script, self.spec, cell, calls, store, strategy)) as replay:
            carried, groups = replay.play()
        if not self._has_model:
            # A long history is counted once, and not again with each question.
            shared = sum(len(group) * measure(_with_question(group[0], "")) for group in groups)
            own = sum(measure(replace(one, prompt=Prompt(one.prompt.question))) for one in chain(*groups))
            carried = replace(carried, asked_tokens=shared + own)
        elif not isinstance(self._script, Transcripts):
            carried = replace(carried, evidence=[])  # Each answer records that.
        states_in(run.folder).append(replace(carried, code=code.versions.digests) if code else carried)
        return groups

    def _imagined(self, run: RunState, cell: Cell) -> Groups:
        """A dry run loads none of the user's code, so it leaves out the few facts that a plug-in would add."""
        asked: list[list[Request]] = []

        def ask(request: Request) -> str:
            asked.append([self._routed(request)])
            fact = {"facts": [{"text": f"A fact of about the usual length, numbered {len(asked)}."}]}
            return json.dumps(fact) if request.prompt.schema else "word " * 100

        embed = partial(run.embed, self._helper("embedder") or "")
        calls = ModelCalls(ask, embed, lambda request: guess(request.prompt).tokens)
        strategy = HISTORY_STRATEGIES.get(cell.strategy, Nothing)
        with (
            tempfile.TemporaryDirectory() as scratch,
            closing(Replay(self._script, self.spec, cell, calls, partial(Path, scratch, "store"), strategy)) as replay,
        ):
            groups = replay.play()[1]
        return asked + groups

    def _routed(self, request: Request) -> Request:
        """Without an extractor, facts and summaries are left to the model under test."""
        return replace(request, model=self._helper("extractor")) if request.reply_tokens else request

    def _rubric(self, question: Question) -> str:
        check = question.check
        assert check
        listed = {"expect": ", ".join(check.expect) or "-", "forbid": ", ".join(check.forbid) or "-"}
        return question.rubric or check.rubric or fill(self._script.wording.rubric, listed)


def _with_question(request: Request, question: str) -> Request:
    return replace(request, prompt=replace(request.prompt, question=question))


def _with_plugins(given: Sequence[str]) -> tuple[dict[str, UserCode], tuple[str, ...]]:
    """The user's classes by name, and the names of all strategies. A `python=` belongs to the class before it."""
    plugins: dict[str, UserCode] = {}
    for name, following in zip(given, [*given[1:], ""], strict=True):
        if is_plugin(name):
            plugins[name] = UserCode.named(
                name, following.removeprefix("python=") if following.startswith("python=") else None
            )
    names = [
        name
        for before, name in zip(["", *given], given, strict=False)
        if not (before in plugins and name.startswith("python="))
    ]
    return plugins, known(names, [*HISTORY_STRATEGIES, *(plugins or ["python/FILE.py:NAME"])], "strategy")
