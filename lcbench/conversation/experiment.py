"""The conversation benchmark: the same questions under each way of carrying a history."""

import json
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from lcbench.conversation.extraction import VERBATIM
from lcbench.conversation.replay import Carrying, Services
from lcbench.conversation.scenarios import load_script
from lcbench.conversation.strategies import HISTORY_STRATEGIES
from lcbench.errors import Incomplete, InputError
from lcbench.experiments.plan import known
from lcbench.ledger.records import CONVERSATION_TASK, Asking, Cell, judge_request
from lcbench.models.base import Deployment, Prompt, RequestError
from lcbench.parsing import spoken_part
from lcbench.runner.experiment import Experiment
from lcbench.runner.progress import Progress
from lcbench.runner.request import Request
from lcbench.runner.scheduler import Session
from lcbench.settings import Settings, flag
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
_DECISIVE = ("history_tokens", "extractor", "weights", "standing")


class Conversation(Experiment):
    command = "memory"

    def __init__(self, settings: Settings) -> None:
        strategies = known(settings.strategy or list(HISTORY_STRATEGIES), HISTORY_STRATEGIES, "strategy")
        sizes = tuple(sorted(set(settings.messages or DEFAULT_MESSAGES)))
        if not 0 <= sizes[0] <= sizes[-1] <= MOST_MESSAGES:
            raise InputError(f"--messages is out of range. Give lengths from 0 to {MOST_MESSAGES:,}.")
        self.settings = replace(settings, strategy=strategies, messages=sizes)
        self._script = load_script(settings.recipe, settings.scenarios)
        self._carriers = [HISTORY_STRATEGIES[name] for name in strategies]
        trials = range(1, settings.trials + 1)
        self._cells = [Cell(CONVERSATION_TASK, way, n, trial) for n in sizes for trial in trials for way in strategies]
        if not any(carrier.has_budget for carrier in self._carriers):
            settings.warn_of_unused("without the trim or compact strategy", "history_tokens")
        if not any(carrier.asks_a_model for carrier in self._carriers):
            settings.warn_of_unused("without the compact or memory strategy", "extractor")
        if not any(carrier.stores_facts for carrier in self._carriers):
            settings.warn_of_unused("without the memory strategy", "embedder", "top_k", "weights", "standing")

    def identity(self) -> dict[str, object]:
        chosen = {flag(name): str(getattr(self.settings, name)) for name in _DECISIVE}
        return {"scenarios": self._script.fingerprint, "prompt version": PROMPT_VERSION, **chosen}

    def helpers(self) -> dict[str, str]:
        settings = self.settings
        asks = any(carrier.asks_a_model for carrier in self._carriers) and settings.extractor != VERBATIM
        embeds = any(carrier.stores_facts for carrier in self._carriers)
        roles = {
            "extractor": settings.extractor if asks else None,
            "embedder": (settings.embedder or "minilm") if embeds else None,
            "judge": settings.judge,
        }
        return {role: name for role, name in roles.items() if name}

    def run(self, session: Session) -> None:
        services, count = self._services(session), len(self._script.scenarios)
        work = {cell: count + cell.size * HISTORY_STRATEGIES[cell.strategy].asks_a_model for cell in self._cells}
        with Progress(session.link.name, sum(work.values())) as progress:
            for cell in self._cells:
                if all(session.has_finished(cell.request(number + 1)) for number in range(count)):
                    progress.skip(work[cell])
                    continue
                store = session.folder.path / "stores" / f"{cell.strategy}-{cell.size}-{cell.trial}.sqlite"
                with closing(Carrying(self._script, self.settings, cell, services, store)) as carrying:
                    carried, groups = carrying.play()
                session.folder.carried.append(carried)
                place = f"{cell.strategy}, {cell.size:,} messages, trial {cell.trial}"
                for group in groups:
                    session.submit(group, progress.stepper(work[cell] / count, place))
                # The next history's calls would push this one out of the server's cache.
                session.drain()
        self._judge(session)

    def outlines(self, deployment: Deployment, asking: Asking | None) -> list[Iterable[Sequence[Request]]]:
        return [self._outline()]

    def _outline(self) -> Iterator[list[Request]]:
        for cell in self._cells:
            calls: list[Request] = []
            with tempfile.TemporaryDirectory() as scratch:
                carrying = Carrying(self._script, self.settings, cell, self._stand_ins(calls), Path(scratch, "store"))
                with closing(carrying):
                    _, groups = carrying.play()
            # Under the name of the last question, they count as done when it is.
            yield from ([replace(call, id=cell.request(len(self._script.scenarios)))] for call in calls)
            yield from groups
            for request in (request for group in groups for request in group if self.settings.judge):
                yield [self._judging(request.id, cell, request.questions[0], "word " * 40)]

    def _services(self, session: Session) -> Services:
        def ask(request: Request) -> str:
            record = session.ask(self._routed(request))
            if record.status == "failed":
                # Going on would blame the strategy for facts that a broken request lost.
                raise Incomplete(f"A call for {request.cell.task} failed: {record.detail}. The same command resumes.")
            return spoken_part(record.reply.text) if record.reply else ""

        def measure(request: Request) -> int:
            try:
                return session.link.count(request.prompt) or tokens_sent(session.ask(request))
            except RequestError:
                return guess(request.prompt).tokens

        return Services(ask, lambda texts: session.links[self.helpers()["embedder"]].embed(texts), measure)

    def _stand_ins(self, calls: list[Request]) -> Services:
        def ask(request: Request) -> str:
            calls.append(self._routed(request))
            fact = {"facts": [{"text": f"A fact of about the usual length, numbered {len(calls)}."}]}
            return json.dumps(fact) if request.prompt.schema else "word " * 100

        def embed(texts: Sequence[str]) -> tuple[list[list[float]], int]:
            cell = Cell("embed", "memory", 0, 0)
            calls.append(Request("", cell, Prompt(" ".join(texts)), [], 0, model=self.helpers()["embedder"]))
            return [[1.0] for _ in texts], 0

        return Services(ask, embed, lambda request: guess(request.prompt).tokens)

    def _routed(self, request: Request) -> Request:
        """With the verbatim extractor, summaries are left to the model under test."""
        return replace(request, model=None) if request.model == VERBATIM else request

    def _judge(self, session: Session) -> None:
        if not self.settings.judge:
            return
        requests = [
            self._judging(record.request, record.cell, record.questions[0], spoken_part(record.reply.text))
            for record in list(session.records.values())
            if record.questions and record.reply and record.reply.finish != "refused"
        ]
        waiting = [request for request in requests if not session.has_finished(request.id)]
        with Progress(self.settings.judge, len(waiting)) as progress:
            for request in waiting:
                session.submit([request], progress.stepper(1, "judging"))
            session.drain()

    def _judging(self, name: str, cell: Cell, question: Question, answer: str) -> Request:
        wording, check = self._script.wording, question.check
        assert check
        listed = {"expect": ", ".join(check.expect) or "-", "forbid": ", ".join(check.forbid) or "-"}
        values = {"question": question.text, "answer": answer, "rubric": check.rubric or fill(wording.rubric, listed)}
        prompt = Prompt(fill(wording.judge, values), schema=JUDGE_SCHEMA)
        judge = self.settings.judge
        return Request(
            judge_request(judge or "", name), replace(cell, task="judge"), prompt, [], JUDGE_TOKENS, model=judge
        )
