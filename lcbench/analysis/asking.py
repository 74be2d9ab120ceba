"""How a run was asked, what the control found, and whether the wording got in the model's way."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import get_args

from lcbench.analysis.curves import Curve
from lcbench.analysis.effective import ATTEMPTED
from lcbench.analysis.findings import Findings
from lcbench.ledger.records import Asking
from lcbench.settings import Ask, ReplyForm
from lcbench.truncation.delivery import INTACT

_REPLIES = {"json": "JSON", "plain": "plain text", "json-or-null": "JSON or null"}
_OWN_WORDING = {"--system": "own system prompt", "--question": "own question"}
# From this share of a size's answerable questions, abstaining is more than the odd honest doubt.
MASS_ABSTENTION, FEWEST_ABSTENTIONS = 0.25, 3


@dataclass(frozen=True)
class ControlScore:
    reply: ReplyForm
    ask: Ask
    correct: int
    asked: int
    kept: bool


def in_words(way: Asking | ControlScore) -> str:
    return f"{_REPLIES[way.reply]}, {'all questions together' if way.ask == 'together' else 'one question at a time'}"


def wording_of(run: Findings) -> str:
    """Empty for a conversation, which has one wording."""
    identity, asking = run.manifest.identity, run.manifest.asking
    own = [words for option, words in _OWN_WORDING.items() if identity.get(option)]
    if (role := identity.get("--guide-in", "user")) != "user":
        own.append(f"guide in the {role} message")
    return ", ".join([in_words(asking), *own]) if asking else ""


def wording_options(run: Findings) -> dict[str, object]:
    """Runs that differ in any of these were asked differently."""
    asking, identity = run.manifest.asking, run.manifest.identity
    own = {option: identity.get(option) for option in (*_OWN_WORDING, "--guide-in", "--schema")}
    return own | asking.options() if asking else {}


def ways_used(run: Findings) -> set[tuple[object, ...]]:
    """Retrieval always asks one question at a time, whatever the rest of the run does."""
    options = wording_options(run)
    return {tuple((options | ({} if c.strategy == "full" else {"--ask": "separately"})).values()) for c in run.curves}


def control_scores(run: Findings) -> list[ControlScore]:
    """Ways that were clearly worse left the control early, and have fewer answers."""
    scores, kept = [], run.manifest.asking
    for ask, reply in product(get_args(Ask), get_args(ReplyForm)):
        way = Asking(reply, ask)
        requests = (r for r in run.control if r.record.cell.strategy == way.name and r.delivery in INTACT)
        if marks := [a.outcome == "correct" for request in requests for a in request.answers if a.outcome in ATTEMPTED]:
            scores.append(ControlScore(reply, ask, sum(marks), len(marks), way == kept))
    return scores


def wording_remarks(run: Findings) -> Iterator[str]:
    scores = control_scores(run)
    if kept := next((score for score in scores[1:] if score.kept), None):
        first = scores[0]
        yield (
            f"Wording mattered: on short guides it scored {kept.correct / kept.asked:.0%} with {in_words(kept)}, and "
            f"{first.correct / first.asked:.0%} with {in_words(first)}. The curve uses the better way."
        )
    if len(ways_used(run)) > 1:
        yield "The strategies were asked differently: full with all questions together, retrieve with one at a time."
    for curve in run.curves:
        if curve.series == "intact":
            yield from _mass_abstention(run, curve)


def _mass_abstention(run: Findings, curve: Curve) -> Iterator[str]:
    by_size: dict[int, list[bool]] = {}
    for request in run.behind(curve):
        by_size.setdefault(request.record.cell.size, []).extend(
            answer.outcome == "abstained"
            for answer in request.answers
            if answer.question.truth is not None
            and answer.question.retrieved is not False
            and answer.outcome in ATTEMPTED
        )
    for cards, marks in sorted(by_size.items()):
        if sum(marks) >= max(FEWEST_ABSTENTIONS, MASS_ABSTENTION * len(marks)):
            invited = run.manifest.asking and run.manifest.asking.reply == "json-or-null"
            advice = (
                "This run's wording offers null, which some models take too readily. --reply auto --fresh doesn't."
                if invited
                else "`lcbench show --wrong` has the replies."
            )
            yield (
                f"At {cards:,} cards it abstained on {sum(marks):,} of {len(marks):,} {curve.subject} questions "
                f"whose answer is in the guide. {advice}"
            )
            return
