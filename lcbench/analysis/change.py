"""What a change of deployment did to the answers: the evidence behind `lcbench compare`."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from statistics import fmean, median
from typing import Literal

from lcbench.analysis.grading import Answer, Graded
from lcbench.analysis.probability import Chance, forced_chances, open_chance
from lcbench.ledger.records import Cell, Record
from lcbench.stats import interval
from lcbench.stats.sequential import FEWEST_GUIDES, Outcome, Paired, Verdict, sequential_test
from lcbench.strategies import strategy_in_words
from lcbench.truncation.delivery import INTACT

Scoring = Literal["probability", "right or wrong"]
# Probabilities are used when this share of the values that were given have one, on both sides.
COVERAGE = 0.9
# Closer to the guessing floor than this, there is too little left to lose.
ABOVE_THE_FLOOR = 0.25
# At temperature 0, a truth this likely is the answer. If it wasn't, the probabilities don't describe the deployment.
OVERRULED = 0.55


@dataclass(frozen=True)
class Mark:
    """One deployment's answer to one question."""

    right: bool
    read: str | None
    chance: float | None  # of the truth; 0 where no value was given, and None where the server didn't tell
    forced: float | None  # the same, with the true answers before it
    lost: bool  # its prompt was cut or refused
    floor: float


@dataclass(frozen=True)
class PairedGuide:
    cell: Cell
    pairs: list[tuple[Mark, Mark]]
    failed: int  # questions that met an outage on either side
    requests: tuple[Sequence[Graded], Sequence[Graded]]


@dataclass(frozen=True)
class Side:
    accuracy: float | None
    probability: float | None  # of the truth, on average; this is not accuracy
    lost: int  # questions whose prompt was cut or refused
    memory_bytes: int | None
    seconds_a_guide: float | None


@dataclass(frozen=True)
class Change:
    outcome: Outcome
    scoring: Scoring
    # What decided, where it wasn't the test.
    cause: Literal["lost text", "outage", "guessing", "no answers", "one part"] | None
    guides: int
    answers: int
    changed: int  # answers with another value
    became_wrong: int
    became_right: int
    baseline: Side
    candidate: Side
    lost_at: int | None = None  # the smallest size at which only the candidate loses every prompt
    worst_part: str | None = None  # the task and size that decided, where the cause is "one part"

    @property
    def verdict(self) -> Verdict:
        return self.outcome.verdict

    @property
    def is_settled(self) -> bool:
        """Whether more guides can't help."""
        hopeless = self.cause and (self.cause != "guessing" or self.guides >= 3 * FEWEST_GUIDES)
        return self.verdict != "undecided" or bool(hopeless)


def mark_guides(
    baseline: Iterable[Graded], candidate: Iterable[Graded], ledgers: Sequence[Mapping[str, Record]]
) -> list[PairedGuide]:
    """The guides that both were asked about. `ledgers` holds the records of each."""
    sides: list[dict[Cell, list[Graded]]] = [defaultdict(list), defaultdict(list)]
    for requests, by_cell in zip((baseline, candidate), sides, strict=True):
        for request in requests:
            by_cell[request.record.cell].append(request)
    guides = []
    for cell in (cell for cell in sides[0] if cell in sides[1]):
        before, after = (_marks(side[cell], ledger) for side, ledger in zip(sides, ledgers, strict=True))
        shared = [(before[key], after[key]) for key in before if key in after]
        pairs = [_on_equal_terms(old, new) for old, new in shared if old and new]
        if shared:
            guides.append(PairedGuide(cell, pairs, len(shared) - len(pairs), (sides[0][cell], sides[1][cell])))
    return guides


def change_of(guides: Sequence[PairedGuide], margin: float) -> Change:
    answered = [guide for guide in guides if guide.pairs]
    pairs = [pair for guide in answered for pair in guide.pairs]
    given = [mark for pair in pairs for mark in pair if mark.read is not None and not mark.lost]
    by_chance = bool(given) and fmean(mark.chance is not None for mark in given) >= COVERAGE
    outcome = difference_over(answered, margin, by_chance) if pairs else Outcome("undecided", 0, -1, 1)
    if by_chance and outcome.verdict != "worse":
        # A fault after the probabilities, as in sampling, shows only in the answers.
        plain = difference_over(answered, margin, False)
        if plain.high < -margin:
            by_chance, outcome = False, plain
        elif plain.difference < -margin:
            outcome = replace(outcome, verdict="undecided")
    change = Change(
        outcome,
        "probability" if by_chance else "right or wrong",
        None,
        len(answered),
        len(pairs),
        changed=sum(old.read != new.read for old, new in pairs),
        became_wrong=sum(old.right and not new.right for old, new in pairs),
        became_right=sum(new.right and not old.right for old, new in pairs),
        baseline=_side(answered, 0, by_chance),
        candidate=_side(answered, 1, by_chance),
        lost_at=_lost_at(answered),
    )
    if any(guide.failed for guide in guides):
        return replace(change, cause="outage", outcome=replace(outcome, verdict="undecided"))
    if change.lost_at:  # a window is a fact, and needs no statistics
        return replace(change, cause="lost text", outcome=replace(outcome, verdict="worse"))
    if not any(mark.read is not None or mark.right for pair in pairs for mark in pair):
        return replace(change, cause="no answers", outcome=replace(outcome, verdict="undecided"))
    if outcome.verdict == "no worse" and _only_guesses(answered):
        return replace(change, cause="guessing", outcome=replace(outcome, verdict="undecided"))
    return change if outcome.verdict == "worse" else _with_worst_part(change, answered, margin, by_chance)


def _with_worst_part(change: Change, guides: Sequence[PairedGuide], margin: float, by_chance: bool) -> Change:
    """Many easy sizes, or a gain at one size, must not hide the harm at another."""
    parts: dict[str, list[PairedGuide]] = defaultdict(list)
    for guide in guides:
        parts[part_of(guide.cell)].append(guide)
    if len(parts) < 2:
        return change
    outcomes = {part: difference_over(own, margin, by_chance) for part, own in parts.items()}
    part = min(outcomes, key=lambda name: (outcomes[name].high >= -margin, outcomes[name].difference))
    if outcomes[part].difference >= -margin:
        return change
    outcome = replace(change.outcome, verdict="worse" if outcomes[part].high < -margin else "undecided")
    return replace(change, cause="one part", worst_part=part, outcome=outcome)


def part_of(cell: Cell) -> str:
    strategy = "" if cell.strategy == "full" else f" with {strategy_in_words(cell.strategy)}"
    return f"{cell.task}{strategy} at {cell.size:,} cards"


def _marks(requests: Sequence[Graded], ledger: Mapping[str, Record]) -> dict[object, Mark | None]:
    """None for a question that met an outage."""
    marks: dict[object, Mark | None] = {}
    for request in requests:
        record, lost = request.record, request.delivery not in INTACT
        is_outage = record.status == "failed" and not record.limit
        for answer, forced in zip_longest(request.answers, forced_chances(request, ledger) or ()):
            question, right = answer.question, answer.outcome == "correct"
            own, exact = _estimate(answer, open_chance(request, answer)), _estimate(answer, forced)
            if not right and (own or 0) > OVERRULED:
                own = exact = None
            key = (record.request if question.is_count else question.key, question.truth)
            marks[key] = None if is_outage else Mark(right, answer.read, own, exact, lost, question.floor)
    return marks


def _estimate(answer: Answer, chance: Chance | None) -> float | None:
    if not (answer.read and answer.question.truth):
        return float(answer.outcome == "correct")
    return chance.estimate if chance else None


def _on_equal_terms(old: Mark, new: Mark) -> tuple[Mark, Mark]:
    if old.forced is not None and new.forced is not None:
        old, new = replace(old, chance=old.forced), replace(new, chance=new.forced)
    # A prompt that only the candidate lost earns it nothing, even where its answer happens to be right.
    return old, replace(new, right=False, chance=0.0) if new.lost and not old.lost else new


def _scores(old: Mark, new: Mark, by_chance: bool) -> tuple[float, float]:
    if by_chance and old.chance is not None and new.chance is not None:
        return old.chance, new.chance
    return old.right, new.right


def difference_over(guides: Sequence[PairedGuide], margin: float, by_chance: bool) -> Outcome:
    paired = [Paired.of([_scores(old, new, by_chance) for old, new in guide.pairs]) for guide in guides]
    return sequential_test(paired, margin)


def _lost_at(guides: Sequence[PairedGuide]) -> int | None:
    by_size: dict[int, list[tuple[Mark, Mark]]] = defaultdict(list)
    for guide in guides:
        by_size[guide.cell.size] += guide.pairs
    lost = (cards for cards, pairs in by_size.items() if all(new.lost and not old.lost for old, new in pairs))
    return min((cards for cards in lost if any(old.right for old, _ in by_size[cards])), default=None)


def _only_guesses(guides: Sequence[PairedGuide]) -> bool:
    """Nothing can be worse than a baseline that guesses, so a pass against it would mean nothing."""
    tallies = [(sum(old.right for old, _ in guide.pairs), len(guide.pairs)) for guide in guides]
    return interval(tallies)[0] <= floor_of(guides)


def floor_of(guides: Sequence[PairedGuide]) -> float:
    return fmean(old.floor for guide in guides for old, _ in guide.pairs)


def _side(guides: Sequence[PairedGuide], side: int, by_chance: bool) -> Side:
    pairs = [pair for guide in guides for pair in guide.pairs]
    requests = [[request for request in guide.requests[side] if request.record.reply] for guide in guides]
    replies = [reply for guide in requests for request in guide if (reply := request.record.reply)]
    seconds = [sum(request.seconds for request in guide) for guide in requests if guide]
    return Side(
        accuracy=fmean(pair[side].right for pair in pairs) if pairs else None,
        probability=fmean(_scores(*pair, by_chance)[side] for pair in pairs) if by_chance else None,
        lost=sum(pair[side].lost for pair in pairs),
        memory_bytes=max((reply.loaded.memory_bytes or 0 for reply in replies), default=0) or None,
        seconds_a_guide=median(seconds) if seconds else None,
    )
