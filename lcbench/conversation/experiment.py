"""The conversation benchmark: the same questions under each way of carrying a history."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from lcbench.conversation.extraction import VERBATIM
from lcbench.conversation.replay import ModelCalls, Replay
from lcbench.conversation.scenarios import load_script
from lcbench.conversation.strategies import HISTORY_STRATEGIES, is_plugin
from lcbench.conversation.strategies.none import Nothing
from lcbench.conversation.strategies.plugin import Plugin
from lcbench.errors import Incomplete, InputError
from lcbench.ledger.records import CONVERSATION_TASK, Cell, judge_request
from lcbench.ledger.resuming import FILE_OF
from lcbench.models.base import Prompt, RequestError
from lcbench.models.python.worker import Code
from lcbench.parsing import spoken_part
from lcbench.runner.experiment import Experiment, Outline, Outlook
from lcbench.runner.progress import Progress
from lcbench.runner.request import Request
from lcbench.runner.scheduler import Scheduler
from lcbench.settings import HISTORY_TOKENS, TOP_FACTS, Settings, known
from lcbench.sources.wording import fill
from lcbench.tasks.base import Question
from lcbench.truncation.delivery import tokens_sent
from lcbench.truncation.estimates import guess

PROMPT_VERSION = 1
DEFAULT_MESSAGES = (10,)
MOST_MESSAGES = 10_000
JUDGE_TOKENS = 64
JUDGE_SCHEMA = {
    "type": "object",
    "properties": {"pass": {"type": "boolean"}},
    "required": ["pass"],
    "additionalProperties": False,
}


class Conversation(Experiment):
    command = "memory"

    def __init__(self, settings: Settings) -> None:
        questions, own = settings.questions, settings.conversation
        self._plugins, names = _with_plugins(questions.strategy or list(HISTORY_STRATEGIES))
        built_in = [HISTORY_STRATEGIES[name] for name in names if name not in self._plugins]
        sizes = tuple(sorted(set(own.messages or DEFAULT_MESSAGES)))
        if not 0 <= sizes[0] <= sizes[-1] <= MOST_MESSAGES:
            raise InputError(f"--messages is out of range. Give lengths from 0 to {MOST_MESSAGES:,}.")
        self.settings = replace(
            settings,
            questions=replace(questions, strategy=questions.strategy or names),
            conversation=replace(own, messages=sizes),
        )
        self._script = load_script(settings.source.recipe, own.scenarios)
        trials = range(1, questions.trials + 1)
        self._cells = [Cell(CONVERSATION_TASK, way, n, trial) for n in sizes for trial in trials for way in names]
        self._has_budget = any(strategy.has_budget for strategy in built_in)
        self._asks_a_model = any(strategy.asks_a_model for strategy in built_in)
        self._stores_facts = any(strategy.stores_facts for strategy in built_in)
        if not self._has_budget:
            own.warn_of_unused("without the trim or compact strategy", "history_tokens")
        if not self._asks_a_model:
            own.warn_of_unused("without the compact or memory strategy", "extractor")
        if not self._stores_facts:
            questions.warn_of_unused("without the memory strategy", "embedder", *["top_k"] * (not self._plugins))
            own.warn_of_unused("without the memory strategy", "weights", "standing")
        self._name_helpers(
            extractor=own.extractor if self._asks_a_model and own.extractor != VERBATIM else None,
            embedder=(questions.embedder or "minilm") if self._stores_facts else None,
            judge=own.judge,
        )

    def identity(self) -> dict[str, object]:
        own = self.settings.conversation
        identity: dict[str, object] = {"scenarios": self._script.fingerprint, "prompt version": PROMPT_VERSION}
        if self._has_budget:
            identity["--history-tokens"] = str(own.history_tokens or HISTORY_TOKENS)
        if self._asks_a_model:
            identity["--extractor"] = str(self._helper("extractor") or own.extractor)
        if self._stores_facts:
            identity |= {"--top-k": self.settings.questions.top_k or TOP_FACTS, "--embedder": self._helper("embedder")}
            identity |= {"--weights": str(own.weights), "--standing": str(own.standing)}
        if self._plugins:
            identity["--top-k"] = self.settings.questions.top_k or TOP_FACTS
        return identity | {FILE_OF + name: code.digest[:16] for name, code in self._plugins.items()}

    def _helper(self, role: str) -> str | None:
        return self.helpers[role].name if role in self.helpers else None

    def run(self, scheduler: Scheduler) -> None:
        models, count = self._model_calls(scheduler), len(self._script.scenarios)
        work = {cell: count + cell.size * (cell.strategy not in ("none", "full", "trim")) for cell in self._cells}
        for name, plugin in self._plugins.items():
            earlier = (one.code for one in scheduler.folder.carried.read() if one.cell.strategy == name)
            if change := plugin.changed_since(earlier):
                raise InputError(f"{scheduler.folder.path} measured other code: {change}. Add --fresh.")
        with Progress(scheduler.client.name, sum(work.values())) as progress:
            for cell in self._cells:
                if all(scheduler.has_finished(cell.request(number + 1)) for number in range(count)):
                    progress.skip(work[cell])
                    continue
                store = partial(scheduler.folder.new_store, cell)
                code = self._plugins.get(cell.strategy)
                strategy = partial(Plugin, code=code) if code else HISTORY_STRATEGIES[cell.strategy]
                with closing(Replay(self._script, self.settings, cell, models, store, strategy)) as replay:
                    carried, groups = replay.play()
                scheduler.folder.carried.append(replace(carried, code=code.versions.digests) if code else carried)
                place = f"{cell.strategy}, {cell.size:,} messages, trial {cell.trial}"
                for group in groups:
                    scheduler.submit(group, progress.stepper(work[cell] / count, place))
                # The next history's calls would push this one out of the server's cache.
                scheduler.drain()
        self._judge(scheduler)

    def outlines(self, outlook: Outlook) -> list[Outline]:
        return [self._outline()]

    def _outline(self) -> Iterator[list[Request]]:
        for cell in self._cells:
            calls: list[Request] = []
            # A quote runs none of the user's code, so it leaves out the few facts that a plug-in would add.
            with tempfile.TemporaryDirectory() as scratch:
                replay = Replay(
                    self._script,
                    self.settings,
                    cell,
                    self._imagined_calls(calls),
                    partial(Path, scratch, "store"),
                    HISTORY_STRATEGIES.get(cell.strategy, Nothing),
                )
                with closing(replay):
                    _, groups = replay.play()
            # Under the name of the last question, they count as done when it is.
            yield from ([replace(call, id=cell.request(len(self._script.scenarios)))] for call in calls)
            yield from groups
            for request in (request for group in groups for request in group if self._helper("judge")):
                yield [self._judging(request.id, cell, request.questions[0], "word " * 40)]

    def _model_calls(self, scheduler: Scheduler) -> ModelCalls:
        def ask(request: Request) -> str:
            record = scheduler.ask(self._routed(request))
            if record.status == "failed":
                # Going on would blame the strategy for facts that a broken request lost.
                raise scheduler.failures() or Incomplete(f"A call for {request.cell.task} failed: {record.detail}.")
            return spoken_part(record.reply.text) if record.reply else ""

        def measure(request: Request) -> int:
            try:
                return scheduler.client.count(request.prompt) or tokens_sent(scheduler.ask(request))
            except RequestError:
                return guess(request.prompt).tokens

        return ModelCalls(ask, lambda texts: scheduler.clients[self.helpers["embedder"].name].embed(texts), measure)

    def _imagined_calls(self, calls: list[Request]) -> ModelCalls:
        def ask(request: Request) -> str:
            calls.append(self._routed(request))
            fact = {"facts": [{"text": f"A fact of about the usual length, numbered {len(calls)}."}]}
            return json.dumps(fact) if request.prompt.schema else "word " * 100

        def embed(texts: Sequence[str]) -> tuple[list[list[float]], int]:
            cell = Cell("embed", "memory", 0, 0)
            calls.append(Request("", cell, Prompt(" ".join(texts)), [], 0, model=self._helper("embedder")))
            return [[1.0] for _ in texts], 0

        return ModelCalls(ask, embed, lambda request: guess(request.prompt).tokens)

    def _routed(self, request: Request) -> Request:
        """Without an extractor, facts and summaries are left to the model under test."""
        return replace(request, model=self._helper("extractor")) if request.reply_tokens else request

    def _judge(self, scheduler: Scheduler) -> None:
        if not self._helper("judge"):
            return
        requests = [
            self._judging(record.request, record.cell, record.questions[0], spoken_part(record.reply.text))
            for record in list(scheduler.records.values())
            if record.questions and record.reply and record.reply.finish != "refused"
        ]
        waiting = [request for request in requests if not scheduler.has_finished(request.id)]
        with Progress(self.helpers["judge"].name, len(waiting)) as progress:
            for request in waiting:
                scheduler.submit([request], progress.stepper(1, "judging"))
            scheduler.drain()

    def _judging(self, name: str, cell: Cell, question: Question, answer: str) -> Request:
        wording, check = self._script.wording, question.check
        assert check
        listed = {"expect": ", ".join(check.expect) or "-", "forbid": ", ".join(check.forbid) or "-"}
        values = {"question": question.text, "answer": answer, "rubric": check.rubric or fill(wording.rubric, listed)}
        prompt = Prompt(fill(wording.judge, values), schema=JUDGE_SCHEMA)
        judge = self._helper("judge")
        return Request(
            judge_request(judge or "", name), replace(cell, task="judge"), prompt, [], JUDGE_TOKENS, model=judge
        )


def _with_plugins(given: Sequence[str]) -> tuple[dict[str, Code], tuple[str, ...]]:
    """The user's classes by name, and the names of all strategies. A `python=` belongs to the class before it."""
    plugins: dict[str, Code] = {}
    for name, following in zip(given, [*given[1:], ""], strict=True):
        if is_plugin(name):
            plugins[name] = Code.named(
                name, following.removeprefix("python=") if following.startswith("python=") else None
            )
    names = [
        name
        for before, name in zip(["", *given], given, strict=False)
        if not (before in plugins and name.startswith("python="))
    ]
    return plugins, known(names, [*HISTORY_STRATEGIES, *(plugins or ["python/FILE.py:CLASS"])], "strategy")
