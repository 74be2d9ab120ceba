"""Pairs the answers of two runs, and decides whether the change between them did harm."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile, zip_longest
from statistics import fmean, median
from typing import Literal, NamedTuple, TypeVar

from lcbench.analysis.delivery import INTACT
from lcbench.analysis.grading import Answer, Graded
from lcbench.analysis.probability import forced_chances, open_chance
from lcbench.analysis.sizes import is_outage
from lcbench.ledger.records import Cell, Record
from lcbench.stats import interval
from lcbench.stats.sequential import FEWEST_GUIDES, PairedGains, judge, judge_part
from lcbench.tasks.strategies import strategy_in_words

Key = TypeVar("Key")
Scoring = Literal["probability", "right or wrong"]
# Probabilities are used when this share of the values that were given have one, on both sides.
COVERAGE = 0.9
# Closer to the guessing floor than this, there is too little left to lose.
ABOVE_THE_FLOOR = 0.25


@dataclass(slots=True)
class ScoredAnswer:
    request: Graded
    answer: Answer
    right: bool
    lost: bool  # its prompt was cut or refused
    chance: float | None  # of the truth, or None where the server didn't tell
    forced: float | None  # the same, with the true answers before it


AnswerPair = tuple[ScoredAnswer, ScoredAnswer]  # the baseline's and the candidate's
Clusters = Sequence[Sequence[AnswerPair]]  # by guide


class Part(NamedTuple):
    task: str
    strategy: str
    cards: int

    def __str__(self) -> str:
        strategy = "" if self.strategy == "full" else f" with {strategy_in_words(self.strategy)}"
        return f"{self.task}{strategy} at {self.cards:,} cards"


@dataclass(frozen=True)
class PairedGuide:
    """The questions of every task about one guide. In a conversation, those of one scenario."""

    pairs: list[AnswerPair]
    failed: int  # further questions, which met an outage


@dataclass(frozen=True)
class PairedInterval:
    difference: float
    low: float
    high: float


@dataclass(frozen=True)
class SideSummary:
    accuracy: float | None
    probability: float | None  # of the truth, on average; this is not accuracy
    lost: int  # questions whose prompt was cut or refused
    memory_bytes: int | None
    seconds_a_guide: float | None


@dataclass
class Change:
    scoring: Scoring  # which of the differences comes first
    overall: dict[Scoring, PairedInterval]
    guides: int
    answers: int
    changed: int  # answers with another value
    became_wrong: int
    became_right: int
    baseline: SideSummary
    candidate: SideSummary
    floor: float  # the accuracy of guessing
    lost_at: int | None  # the smallest size at which only the candidate loses every prompt
    worst_part: str | None = None  # the task and size that decided, where the cause is "one part"
    harm_from: int | None = None  # the size at which the harm begins
    verdict: Literal["no worse", "worse", "undecided"] = "undecided"
    # What decided, where it wasn't the test.
    cause: Literal["outage", "unfinished", "lost text", "no answers", "one part", "guessing", "unasked"] | None = None
    is_settled: bool = True  # more guides can't help


def mark_guides(
    baseline: Iterable[Graded], candidate: Iterable[Graded], ledgers: Sequence[Mapping[str, Record]]
) -> list[PairedGuide]:
    """The questions that both were asked, of runs that share their guides. `ledgers` holds the records of each."""
    before, after = map(_scored, (baseline, candidate), ledgers)
    shared: dict[Hashable, list[AnswerPair]] = defaultdict(list)
    for key, old in before.items():
        if new := after.get(key):
            question, cell = old.answer.question, old.request.record.cell
            shared[question.key if question.check else cell.guide].append((old, new))
    kept = ([pair for pair in pairs if not _met_an_outage(*pair)] for pairs in shared.values())
    return [PairedGuide(pairs, len(asked) - len(pairs)) for pairs, asked in zip(kept, shared.values(), strict=True)]


def change_of(guides: Sequence[PairedGuide], margin: float, *, finished: bool = True, unasked: bool = False) -> Change:
    """`unasked` says that the baseline has a task or a size that the candidate lacks."""
    answered = [guide.pairs for guide in guides if guide.pairs]
    pairs = [pair for guide in answered for pair in guide]
    change = _described(answered)
    if any(guide.failed for guide in guides) or not pairs:
        change.cause = "outage" if finished else "unfinished"
        return change
    headroom = (change.baseline.accuracy or 0) - change.floor
    tallies = [(sum(old.right for old, _ in guide), len(guide)) for guide in answered]
    scores = [gains_of(answered, scoring) for scoring in change.overall]
    passes, fails, change.is_settled = (bool(looks[-1]) for looks in judge(scores, margin, headroom))
    # Many easy sizes, or a gain at one size, must not hide the harm at another.
    parts = split(answered, lambda old, _: part_of(old.request.record.cell))
    gains = {part: [gains_of(own, scoring) for scoring in intervals_of(own)] for part, own in parts.items()}
    losses = {part: min(float(score.difference[-1]) for score in gains[part]) for part in parts}
    judged = {part: judge_part(gains[part], margin, len(parts)) for part in (parts if len(parts) > 1 else ())}
    harmed = [part for part, (_, is_harmed) in judged.items() if is_harmed[-1]]
    unproved = [part for part, (is_within, _) in judged.items() if not is_within[-1]]
    # Requests that keep failing leave a run unfinished for good, so they may be judged as they are.
    if not (finished or (fails and any(new.request.delivery == "failed" for _, new in pairs))):
        change.cause = "unfinished"
    elif change.lost_at:  # a window is a fact, and needs no statistics
        change.verdict, change.cause, change.is_settled = "worse", "lost text", True
        change.harm_from = change.lost_at
    elif not any(side.answer.read is not None or side.right for pair in pairs for side in pair):
        change.cause, change.is_settled = "no answers", True
    elif fails or harmed:
        change.verdict, change.is_settled = "worse", (change.is_settled and fails) or bool(harmed)
        change.harm_from = _harm_from(harmed or [min(losses, key=losses.__getitem__)], losses, margin)
        if not fails:
            change.cause, change.worst_part = "one part", str(min(harmed, key=losses.__getitem__))
        elif not judge(scores[:1], margin, headroom)[1][-1]:
            change.scoring = "right or wrong"  # a fault after the probabilities, as in sampling
    elif interval(tallies)[0] - change.floor < ABOVE_THE_FLOOR:
        # The baseline may have too little to lose. If it only lacks proof of more, further guides can give that.
        change.cause = "guessing" if passes or headroom < ABOVE_THE_FLOOR else None
        change.is_settled = headroom < ABOVE_THE_FLOOR and len(answered) >= 3 * FEWEST_GUIDES
    elif unasked:
        change.cause = "unasked"
    elif unproved and (passes or min(losses.values()) < -margin):
        change.cause, change.worst_part = "one part", str(min(unproved, key=losses.__getitem__))
        change.is_settled = False
    elif passes:
        change.verdict = "no worse"
    return change


def _harm_from(harmed: Sequence[Part], losses: Mapping[Part, float], margin: float) -> int:
    """The smallest harmed size, or the sizes just under it that lost more than the margin too."""
    first = min(harmed, key=lambda part: part.cards)
    smaller = sorted((part for part in losses if part[:2] == first[:2] and part.cards < first.cards), reverse=True)
    return min(part.cards for part in [first, *takewhile(lambda part: losses[part] < -margin, smaller)])


def intervals_of(guides: Clusters) -> dict[Scoring, PairedInterval]:
    """By probability, if enough answers have one, and by right or wrong."""
    given = [side for guide in guides for pair in guide for side in pair if side.answer.read and not side.lost]
    use_logprobs = given and fmean(side.chance is not None for side in given) >= COVERAGE
    scorings: list[Scoring] = ["probability", "right or wrong"] if use_logprobs else ["right or wrong"]
    return {scoring: last_interval(gains_of(guides, scoring)) for scoring in scorings if guides}


def last_interval(gains: PairedGains) -> PairedInterval:
    return PairedInterval(*(float(looks[-1]) for looks in (gains.difference, *gains.interval)))


def gains_of(guides: Clusters, scoring: Scoring) -> PairedGains:
    scores = ([_scores(old, new, scoring) for old, new in guide] for guide in guides)
    return PairedGains(list(map(len, guides)), [sum(new - old for old, new in guide) for guide in scores])


def split(guides: Clusters, key: Callable[[ScoredAnswer, ScoredAnswer], Key]) -> dict[Key, Clusters]:
    groups: dict[Key, dict[int, list[AnswerPair]]] = defaultdict(lambda: defaultdict(list))
    for number, guide in enumerate(guides):
        for pair in guide:
            groups[key(*pair)][number].append(pair)
    return {name: list(group.values()) for name, group in groups.items()}


def part_of(cell: Cell) -> Part:
    return Part(cell.task, cell.strategy, cell.size)


def _scored(requests: Iterable[Graded], ledger: Mapping[str, Record]) -> dict[Hashable, ScoredAnswer]:
    scored: dict[Hashable, ScoredAnswer] = {}
    for request in requests:
        record, place = request.record, tuple(vars(request.record.cell).values())
        lost = request.delivery not in INTACT and (request.delivery != "failed" or bool(record.limit))
        for answer, forced in zip_longest(request.answers, forced_chances(request, ledger) or ()):
            question, right = answer.question, answer.outcome == "correct"
            chances = [chance.estimate if chance else None for chance in (open_chance(request, answer), forced)]
            if not (answer.read and question.truth):  # there is no value to have a probability
                chances = [float(right)] * 2
            # All counts have the same key, so the request tells them apart.
            key = record.request if question.is_count else question.key
            scored[place, key, question.needs, question.truth] = ScoredAnswer(request, answer, right, lost, *chances)
    return scored


def _met_an_outage(old: ScoredAnswer, new: ScoredAnswer) -> bool:
    """Any other question that the candidate left unanswered counts against it. A failed baseline earns it nothing."""
    return (old.request.delivery == "failed" and not old.lost) or is_outage(new.request.record)


def _scores(old: ScoredAnswer, new: ScoredAnswer, scoring: Scoring) -> tuple[float, float]:
    before, after = float(old.right), float(new.right)
    if scoring == "probability" and old.chance is not None and new.chance is not None:
        before, after = old.chance, new.chance
        if old.forced is not None and new.forced is not None:
            before, after = old.forced, new.forced
    # A prompt that only the candidate lost earns it nothing, even where its answer happens to be right.
    return before, 0 if new.lost and not old.lost else after


def _described(guides: Clusters) -> Change:
    pairs, overall = [pair for guide in guides for pair in guide], intervals_of(guides)
    marks = [_scores(*pair, "right or wrong") for pair in pairs]
    lost = (
        cards
        for cards, own in split([pairs], lambda old, _: old.request.record.cell.size).items()
        if all(new.lost and not old.lost for old, new in own[0]) and any(old.right for old, _ in own[0])
    )
    return Change(
        next(iter(overall), "right or wrong"),
        overall,
        len(guides),
        len(pairs),
        changed=sum(old.answer.read != new.answer.read for old, new in pairs),
        became_wrong=sum(old > new for old, new in marks),
        became_right=sum(old < new for old, new in marks),
        baseline=_summary(guides, 0, overall),
        candidate=_summary(guides, 1, overall),
        floor=fmean(old.answer.question.floor for old, _ in pairs) if pairs else 0,
        lost_at=min(lost, default=None),
    )


def _summary(guides: Clusters, side: int, scorings: Iterable[Scoring]) -> SideSummary:
    pairs = [pair for guide in guides for pair in guide]
    means = {scoring: fmean(_scores(*pair, scoring)[side] for pair in pairs) for scoring in scorings}
    asked = ({id(pair[side].request): pair[side].request for pair in guide}.values() for guide in guides)
    requests = [[request for request in guide if request.record.reply] for guide in asked]
    memory = [reply.loaded.memory_bytes or 0 for pair in pairs if (reply := pair[side].request.record.reply)]
    seconds = [sum(request.seconds for request in guide) for guide in requests if guide]
    return SideSummary(
        accuracy=means.get("right or wrong"),
        probability=means.get("probability"),
        lost=sum(pair[side].lost for pair in pairs),
        memory_bytes=max(memory, default=0) or None,
        seconds_a_guide=median(seconds) if seconds else None,
    )
