"""A few misses of each run, to read."""

from collections.abc import Iterator
from itertools import chain, islice, zip_longest

from lcbench.analysis.delivery import DAMAGED
from lcbench.analysis.grading import Answer, Graded
from lcbench.analysis.run import GradedRun
from lcbench.report.document import Block, Code, Paragraph

EXAMPLES = 3
REPLY_CHARACTERS = 500


def example_blocks(run: GradedRun, name: str) -> Iterator[Block]:
    for request, answer in _chosen(run):
        record, question = request.record, answer.question
        depth = "" if question.depth is None else f", {question.depth:.0%} deep"
        given = f"it gave {answer.read[:REPLY_CHARACTERS]}" if answer.read else "it gave no value"
        lost = " The server dropped part of this prompt." if request.delivery in DAMAGED else ""
        yield Paragraph(
            f"{record.cell.task} at {record.cell.size:,} {run.unit}, request {record.request}. "
            f"For {question.key}{depth}, the truth is {question.truth or 'that there is none'} and {given} "
            f"({answer.outcome.replace('_', ' ')}).{lost}",
            name,
        )
        yield Code(_excerpt(record.reply.in_full if record.reply else "", question.key))


def _chosen(run: GradedRun) -> Iterator[tuple[Graded, Answer]]:
    """One of each kind of miss before a second of any, each from another request."""
    kinds: dict[tuple[str, str, bool], list[tuple[Graded, Answer]]] = {}
    for request in run.graded:
        if miss := next((answer for answer in request.answers if answer.outcome not in ("correct", "unscored")), None):
            kind = (request.record.cell.task, miss.outcome, request.delivery in DAMAGED)
            kinds.setdefault(kind, []).append((request, miss))
    return islice(filter(None, chain.from_iterable(zip_longest(*kinds.values()))), EXAMPLES)


def _excerpt(reply: str, key: str) -> str:
    """The part of a long reply that is about `key`."""
    start = max(0, min(reply.find(key) - REPLY_CHARACTERS // 2, len(reply) - REPLY_CHARACTERS))
    end = start + REPLY_CHARACTERS
    return "[...] " * (start > 0) + (reply[start:end].strip() or "[blank]") + " [...]" * (end < len(reply))
