"""The requests that have a judge check free answers, and a test of the judge itself."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from lcbench.analysis.grading import judgement_of
from lcbench.common.errors import InputError
from lcbench.ledger.records import Cell, judge_request
from lcbench.models.base import Prompt
from lcbench.parsing import spoken_part
from lcbench.runner.policy import Batch, RunState
from lcbench.runner.request import Request
from lcbench.sources.wording import fill
from lcbench.tasks.base import Question

JUDGE_TOKENS = 64
SCHEMA = {
    "type": "object",
    "properties": {"pass": {"type": "boolean"}},
    "required": ["pass"],
    "additionalProperties": False,
}
USUAL_ANSWER = "word " * 40  # for a dry run
TEST_QUESTIONS = 8  # The judge may err on one of this many, since another question's answer can fit by chance.


@dataclass(frozen=True)
class Judge:
    name: str
    template: str

    def on(self, run: RunState, asked: Iterable[tuple[str, Cell, Question, str]]) -> Batch:
        """Each of `asked` is the name of a request, its cell, its question and the rubric for its answer."""
        run.drain()
        groups = []
        for name, cell, question, rubric in asked:
            reply = run.records[name].reply if name in run.records else None
            if (reply and reply.finish != "refused") or (run.is_dry and not run.has_finished(name)):
                answer = spoken_part(reply.in_full) if reply else USUAL_ANSWER
                groups.append([self._request(name, cell, question.text, answer, rubric)])
        return Batch(run, groups)

    def test(self, run: RunState, known: Sequence[tuple[str, str, str]]) -> Iterator[Batch]:
        """Small models pass every answer. Each of `known` is a question, its right answer and its rubric."""
        chosen = known[:: max(1, len(known) // TEST_QUESTIONS)][:TEST_QUESTIONS]
        cell, groups = Cell("judge", "test", 0, 1), []
        for place, (question, truth, rubric) in enumerate(chosen):
            others = (other for _, other, _ in (*chosen[place:], *chosen) if other.casefold() != truth.casefold())
            for kind, answer in (("right", truth), ("wrong", next(others, "Bananas."))):
                groups.append([self._request(f"test-{kind}-{place}", cell, question, answer, rubric)])
        yield Batch(run, groups)
        run.graded(lambda cell: False, complete=True)
        right, wrong = (
            sum(judgement_of(f"test-{kind}-{place}", run.records, self.name) == "pass" for place in range(len(chosen)))
            for kind in ("right", "wrong")
        )
        if not run.is_dry and max(len(chosen) - right, wrong) > len(chosen) // TEST_QUESTIONS:
            raise InputError(
                f"{self.name} can't judge: of {len(chosen)} right answers it passed {right}, and of as many wrong "
                f"ones {wrong}. Name a stronger --judge."
            )

    def _request(self, name: str, cell: Cell, question: str, answer: str, rubric: str) -> Request:
        prompt = Prompt(fill(self.template, {"question": question, "answer": answer, "rubric": rubric}), schema=SCHEMA)
        return Request(judge_request(self.name, name), replace(cell, task="judge"), prompt, [], JUDGE_TOKENS, self.name)
