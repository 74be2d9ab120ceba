"""The requests that have a judge check free answers."""

from collections.abc import Iterable
from dataclasses import replace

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


def judging(run: RunState, judge: str, template: str, asked: Iterable[tuple[str, Cell, Question, str]]) -> Batch:
    """Each of `asked` is the name of a request, its cell, its question and the rubric for its answer."""
    run.drain()
    groups = []
    for name, cell, question, rubric in asked:
        reply = run.records[name].reply if name in run.records else None
        if (reply and reply.finish != "refused") or (run.is_dry and not run.has_finished(name)):
            answer = spoken_part(reply.in_full) if reply else USUAL_ANSWER
            prompt = Prompt(
                fill(template, {"question": question.text, "answer": answer, "rubric": rubric}), schema=SCHEMA
            )
            request = Request(judge_request(judge, name), replace(cell, task="judge"), prompt, [], JUDGE_TOKENS, judge)
            groups.append([request])
    return Batch(run, groups)
