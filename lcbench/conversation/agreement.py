"""How far the graders of the conversation benchmark can be trusted."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from lcbench.analysis.grading import SCORED, Graded
from lcbench.conversation.records import Label, labels_in
from lcbench.conversation.run import ConversationRun
from lcbench.stats import interval


@dataclass(frozen=True)
class Agreement:
    """A grader against the user's own labels."""

    grader: str
    labelled: int
    agreed: int
    low: float
    high: float
    kappa: float | None  # Cohen's; None when both always said the same one thing


@dataclass(frozen=True)
class Unstable:
    strategy: str
    messages: int
    scenario: str
    passed: int
    trials: int


def _patterns_say(request: Graded) -> bool | None:
    outcome = request.answers[0].outcome
    return outcome == "correct" if outcome in SCORED and not request.answers[0].question.rubric else None


def _judge_says(request: Graded) -> bool | None:
    return {"pass": True, "fail": False}.get(request.answers[0].judge or "")


def disagreements(run: ConversationRun) -> list[Graded]:
    return [request for request in run.graded if {_patterns_say(request), _judge_says(request)} == {True, False}]


def unstable(run: ConversationRun) -> list[Unstable]:
    """Scenarios that pass in some trials and fail in others."""
    marks: dict[tuple[str, int, str], list[bool]] = defaultdict(list)
    for request in run.graded:
        if (mark := _patterns_say(request)) is not None:
            marks[request.record.cell.strategy, request.record.cell.size, request.answers[0].question.key].append(mark)
    return [Unstable(*place, sum(found), len(found)) for place, found in marks.items() if len(set(found)) > 1]


def agreements(run: ConversationRun, new: Sequence[Label] = ()) -> list[Agreement]:
    labels = {label.request: label.passes for label in (*labels_in(run.folder).read(), *new)}
    found = []
    for grader, says in (("judge", _judge_says), ("patterns", _patterns_say)):
        pairs = [
            (mark, labels[request.record.request])
            for request in run.graded
            if request.record.request in labels and (mark := says(request)) is not None
        ]
        if pairs:
            same = [(int(theirs == mine), 1) for theirs, mine in pairs]
            found.append(Agreement(grader, len(pairs), sum(hit for hit, _ in same), *interval(same), _kappa(pairs)))
    return found


def _kappa(pairs: Sequence[tuple[bool, bool]]) -> float | None:
    seen = sum(first == second for first, second in pairs) / len(pairs)
    first, second = (sum(side) / len(pairs) for side in zip(*pairs, strict=True))
    by_chance = first * second + (1 - first) * (1 - second)
    return (seen - by_chance) / (1 - by_chance) if by_chance < 1 else None
