"""A miss in one block: the question, the right card, the card that it was confused with, and the reply."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, zip_longest

from lcbench.analysis.change import PairedGuide
from lcbench.analysis.delivery import DAMAGED
from lcbench.analysis.grading import Answer, Graded
from lcbench.analysis.run import GradedRun
from lcbench.common.errors import InputError
from lcbench.report.document import Bullets
from lcbench.tasks.lookup import near_keys

EXAMPLES, MOST_CARDS = 3, 3
QUESTION_CHARACTERS, CARD_CHARACTERS, REPLY_CHARACTERS = 200, 300, 400
DISTRACTORS = {
    "stale": "a stale value",
    "other_notice": "the value of another notice about the product",
    "similar_id": "the value of a similar ID",
    "neighbour": "a neighbouring card's value",
}


def is_miss(answer: Answer) -> bool:
    return answer.outcome not in ("correct", "unscored")


def miss_block(run: GradedRun, request: Graded, answer: Answer, *, is_shared: bool = False) -> Bullets:
    """A page that `is_shared` holds no more of the user's own material than the question and its answer."""
    record, question, spec = request.record, answer.question, run.manifest.spec
    lines = [] if is_shared and (spec.guide or spec.questions) else _lines(run, request)
    right = _right_cards(lines, answer)
    kind, confused = _confused_with(lines, right, request, answer)
    if is_shared and spec.filler:  # Only the cards that were planted are ours.
        confused = confused if kind else []
    depth = "" if question.depth is None else f", {question.depth:.0%} deep"
    about = f" of {question.key}" if len(record.questions) > 1 else ""
    # What follows the question mark only says how to reply.
    asked = question.text or "".join(record.prompt.question.partition("?")[:2])
    return Bullets(
        f"{record.cell.task}{about} at {record.cell.size:,} {run.unit}{depth} ({record.request})",
        [
            f"Question: {_excerpt(asked, question.key, QUESTION_CHARACTERS)}",
            *(f"Right card: {_excerpt(line, question.key, CARD_CHARACTERS)}" for line in right[:MOST_CARDS]),
            *(f"Confused with: {_excerpt(line, answer.read or '', CARD_CHARACTERS)}{kind}" for line in confused),
            _reply("Reply", request, answer),
            _outcome(request, answer),
        ],
    )


def example_blocks(run: GradedRun, name: str) -> Iterator[Bullets]:
    """One of each kind of miss before a second of any, each from another request."""
    kinds: dict[tuple[str, str, bool], list[tuple[Graded, Answer]]] = {}
    for request in run.graded:
        if miss := next(filter(is_miss, request.answers), None):
            kind = (request.record.cell.task, miss.outcome, request.delivery in DAMAGED)
            kinds.setdefault(kind, []).append((request, miss))
    for request, miss in islice(filter(None, chain.from_iterable(zip_longest(*kinds.values()))), EXAMPLES):
        block = miss_block(run, request, miss, is_shared=True)
        yield Bullets(f"{name}: {block.lead}", block.items)


def changed_blocks(baseline: GradedRun, candidate: GradedRun, guides: Sequence[PairedGuide]) -> Iterator[Bullets]:
    """A few answers that changed, each of another guide. Those that became wrong come first."""
    changed = [[pair for pair in guide.pairs if pair[0].right != pair[1].right] for guide in guides]
    pairs = sorted(filter(None, chain.from_iterable(zip_longest(*changed))), key=lambda pair: pair[1].right)
    for old, new in pairs[:EXAMPLES]:
        (run, missed), (other, got) = (
            ((candidate, new), ("baseline", old)) if old.right else ((baseline, old), ("candidate", new))
        )
        block = miss_block(run, missed.request, missed.answer, is_shared=True)
        reply = _reply(f"The {other}'s reply, which is right", got.request, got.answer)
        yield Bullets(f"Became {'wrong' if old.right else 'right'}: {block.lead}", [*block.items, reply])


def differences(answer: Answer) -> str:
    """What is wrong with a set or a call."""
    sets = [f"{name} {ids}" for name, ids in (("missed", answer.missed), ("added", answer.added)) if ids]
    return "; ".join([*sets, *(f"wrong {part}" for part, is_right in (answer.parts or {}).items() if not is_right)])


def _lines(run: GradedRun, request: Graded) -> list[str]:
    with suppress(InputError):  # A run that has lost texts/ can still show its replies.
        prompt = run.folder.restore(request.record.prompt)
        return (prompt.context or "\n".join(turn.text for turn in prompt.history)).split("\n")
    return []


def _right_cards(lines: Sequence[str], answer: Answer) -> list[str]:
    question = answer.question
    if len(question.needs) == 1 and question.offset is not None and lines:
        return ["\n".join(lines)[question.offset :].partition("\n")[0]]
    return list(filter(None, (own_line(lines, key) for key in question.needs)))


def own_line(lines: Sequence[str], key: str) -> str:
    """Other cards may mention this one, and its own line is the one that names it first."""
    return min(_holding(lines, key), key=lambda line: line.find(key), default="")


def _confused_with(lines: list[str], right: list[str], request: Graded, answer: Answer) -> tuple[str, list[str]]:
    """The card whose value was given, and why it is the one. Where many have that value, only a near one is named."""
    if answer.outcome != "wrong" or not right or right[0] not in lines:
        return "", []
    question, place = answer.question, lines.index(right[0])
    calls = request.record.reply.calls if request.record.reply else []
    values = [str(value) for call in calls for value in (call.values or {}).values()] or [answer.read or ""]
    holding = [line for value in values for line in _holding(lines, value) if line not in right]
    beside = [*[line for line in lines[:place] if line][-1:], *[line for line in lines[place + 1 :] if line][:1]]
    for kind, words in DISTRACTORS.items():
        if kind in (answer.confused_with or "").split("+"):
            keys = list(near_keys(question.key)) if kind == "similar_id" else [question.key]
            suspects = beside if kind == "neighbour" else [line for key in keys for line in _holding(holding, key)]
            if found := [line for line in suspects if line in holding]:
                return f" ({words})", found[:1]
    return "", [f"no single card, as {len(holding):,} have that value"] if len(holding) > 1 else holding


def _holding(lines: Sequence[str], value: str) -> list[str]:
    """A number may be written with more zeros, as 70.80 for 70.8."""
    zeros = "0*" if re.fullmatch(r"\d+\.\d+", value) else r"(\.0+)?"
    alone = re.compile(rf"(?<![\w.-]){re.escape(value)}{zeros}(?![\w-]|\.\d)", re.I)
    return [line for line in lines if value and alone.search(line)]


def _reply(title: str, request: Graded, answer: Answer) -> str:
    reply = request.record.reply
    return f"{title}: {_excerpt(reply.in_full if reply else '', answer.question.key, REPLY_CHARACTERS) or '[blank]'}"


def _outcome(request: Graded, answer: Answer) -> str:
    question, outcome = answer.question, answer.outcome.replace("_", " ").capitalize()
    given = f"it gave {answer.read[:REPLY_CHARACTERS]}" if answer.read and not question.check else ""
    truth = f"the truth is {question.truth or 'that there is none'}" if question.truth or not question.check else ""
    notes = [
        ", and ".join(filter(None, (given, truth))),
        differences(answer) or answer.reason or answer.cause,
        "the card was not retrieved" * (question.retrieved is False and not question.check),
        "the server dropped the card" if answer.lost else "the server dropped text" * (request.delivery in DAMAGED),
    ]
    return f"{outcome}: {'; '.join(filter(None, notes))}".rstrip(": ") + "."


def _excerpt(text: str, key: str, most: int) -> str:
    """The part of a long text that is about `key`."""
    start = max(0, min(text.find(key) - most // 2, len(text) - most))
    return "[...] " * (start > 0) + text[start : start + most].strip() + " [...]" * (start + most < len(text))
