"""Which sizes pass, for one task and strategy, and what stops the next. Everything that judges a run reads this."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import takewhile
from statistics import fmean, median
from typing import Literal

from lcbench import stats
from lcbench.analysis.delivery import DAMAGED, INTACT, tokens_sent, window_ended_reply
from lcbench.analysis.grading import REPETITION, SCORED, Graded
from lcbench.analysis.points import asked_separately, clustered, tallies
from lcbench.ledger.records import Record
from lcbench.spec import Target

Cause = Literal[
    "recall", "window", "output", "memory", "budget", "baseline", "untested", "unknown", "unreadable", "unanswered"
]
Status = Literal[
    "confirmed",  # the only pass
    "blocked",  # this size or a smaller one didn't fit the window or the memory
    "fails",  # accuracy is surely under the goal
    "unreadable",  # it falls short, but mostly by replies that can't be read
    "not tested",
    "too few",
    "reference",  # a relative target is a share of this size's score
    "estimated",  # the fit passes, without proof
    "unclear",  # the fit falls short, or the score can't be told from guessing
]
REFUTED = ("blocked", "fails")

FEWEST_ANSWERS = 10
SHORT_GUIDE = 10  # cards; only a failure up to here says more about the task or the set-up than about length
LARGEST_REFERENCE = 100  # cards; a relative target is a share of the score on a guide no larger than this
FEW_GUIDES = 24
MOST_GUIDES_TO_SETTLE = 60
MOST_TRIALS_TO_ADVISE = 300
# A size is given up when this many times the answers that it needs were asked for, and most got no reply.
PATIENCE = 2
# The outcomes of a question that got a reply.
ATTEMPTED = (*SCORED, "out_of_tokens")


@dataclass(frozen=True)
class Size:
    """The evidence of one size. In `sample`, a question that the user would have got no answer to is a miss."""

    sample: stats.Counts
    tokens: int = 0
    trials: int = 0
    blocked: Literal["window", "memory"] | None = None  # the server cut or refused a prompt, even once
    # Of the misses:
    out_of_tokens: int = 0
    unanswered: int = 0  # refused, filtered, timed out, or the user's function raised
    unreadable: int = 0
    # These are in no tally:
    outages: int = 0  # questions whose request failed in a way that another try may not
    has_gaps: bool = False  # a request is missing from the ledger, though later ones are there
    window_ended_replies: bool = False  # most that ran out of tokens did so because the window was full
    misses_unverified: bool = False  # most wrong answers were to prompts that the server may have cut

    @property
    def cards(self) -> int:
        return self.sample.size

    @property
    def is_measured(self) -> bool:
        return self.sample.scored >= FEWEST_ANSWERS

    @property
    def answered(self) -> int:
        return self.sample.scored - self.out_of_tokens - self.unanswered

    @property
    def is_mostly_out_of_tokens(self) -> bool:
        return self.out_of_tokens > self.answered

    @property
    def is_mostly_unreadable(self) -> bool:
        return 2 * self.unreadable > self.sample.scored - self.sample.correct

    @property
    def is_at_floor(self) -> bool:
        """Whether its answers are poor, and within one standard error of guessing."""
        if not self.answered:
            return False
        floor, accuracy = self.sample.floor, self.sample.correct / self.answered
        return accuracy < 0.7 and accuracy <= floor + math.sqrt(floor * (1 - floor) / self.answered)

    @property
    def is_hopeless(self) -> bool:
        """Whether more guides would get no score: it doesn't fit, or its requests keep failing."""
        asked, lost = self.sample.scored + self.outages, self.unanswered + self.outages
        return bool(self.blocked) or (
            asked >= PATIENCE * FEWEST_ANSWERS and self.trials >= PATIENCE and 2 * lost > asked
        )


@dataclass(frozen=True)
class Assessment:
    """Each figure is worked out when it is first read, so one can be made after every guide."""

    sizes: Mapping[int, Size]  # by cards, smallest first
    target: Target
    finished: bool = True
    over_budget: bool = False

    @cached_property
    def is_complete(self) -> bool:
        """If not, nothing is confirmed: the answers that are missing may be the bad ones."""
        holes = any(size.outages or size.has_gaps for size in self.sizes.values())
        return self.finished and not self.over_budget and not holes

    @cached_property
    def wall(self) -> int | None:
        """The smallest size that is past hope of a score."""
        return next((cards for cards, size in self.sizes.items() if size.is_hopeless), None)

    @cached_property
    def samples(self) -> list[stats.Counts]:
        """The sizes with enough answers, up to the first that is blocked. A larger guide can't vouch for that one."""
        return [size.sample for size in self._open if size.is_measured]

    @cached_property
    def reference(self) -> stats.Counts | None:
        """The short guides whose score a relative target is a share of. They are not judged themselves."""
        if not (self.target.relative and self.samples):
            return None
        first = self.samples[0]
        # A guide can't be shorter than its questions.
        return first if first.size <= max(LARGEST_REFERENCE, *(asked for _, asked in first.tallies)) else None

    @property
    def goal(self) -> float | None:
        """The accuracy to meet. A relative target has none until a short guide is measured."""
        return self._goal.value if self._goal else None

    @cached_property
    def estimate(self) -> int | None:
        """The largest size at which the isotonic fit meets the goal, with a score that surely beats guessing."""
        return self._largest_proved(stats.Score.exactly(0), self._fitted)

    @cached_property
    def confirmed(self) -> int | None:
        """The one limit to rely on: the largest size that surely meets the goal."""
        if not (self._goal and self.estimate and self.is_complete):
            return None
        return self._largest_proved(self._goal, self.dip - 1 if self.dip else self.estimate)

    @cached_property
    def dip(self) -> int | None:
        """A size under the estimate that clearly fails by itself. Larger guides that pass don't make up for it."""
        goal, passed = self._goal, (sample for sample in self._evidence if sample.size <= (self.estimate or 0))
        return next((s.size for s in passed if goal and s.accuracy < goal.value and stats.disproves([s], goal)), None)

    @property
    def cause(self) -> Cause | None:
        """What went wrong at the first size past the estimate. None while there are too few answers for a verdict."""
        return self._limit[0]

    @property
    def next_cards(self) -> int | None:
        """The size at which the cause showed."""
        return self._limit[1]

    @cached_property
    def is_guessing(self) -> bool:
        """Whether the next size passes or sets the goal only with a score that can't be told from guessing."""
        if self.reference and not self.estimate and not stats.proves(self.samples, stats.Score.exactly(0)):
            return True
        return self._fitted > (self.estimate or 0)

    @cached_property
    def within_noise(self) -> bool:
        """Whether accuracy fell short, but at no size by more than chance would explain."""
        return self.cause in ("recall", "baseline") and not any(self.status(cards) == "fails" for cards in self.sizes)

    @property
    def may_be_noise(self) -> bool:
        """Whether the next size fell short, but might pass with more trials."""
        return self.cause in ("recall", "baseline") and self.status(self.next_cards or 0) != "fails"

    @property
    def accuracy_falls(self) -> bool:
        """Whether the model itself clearly fails at some size. Otherwise it might reach further."""
        return self.cause == "recall" and not self.within_noise

    @cached_property
    def crossing(self) -> stats.Crossing | None:
        return stats.crossing(self.samples, self.goal) if self.goal and self.cause in ("recall", "unknown") else None

    @cached_property
    def more_trials(self) -> int | None:
        """The trials that would confirm the estimate. None if there is no need, or no end in sight."""
        if not self.estimate or self.confirmed == self.estimate:
            return None
        return self.trials_to_confirm(self.estimate)

    @cached_property
    def within_reach(self) -> int | None:
        """The largest size past the confirmed one that a few more guides would confirm, or a dip in its way."""
        sizes = (cards for cards in reversed(list(self.sizes)) if self.status(cards) == "estimated")
        return self.dip or next((cards for cards in sizes if self._would_confirm(cards, FEW_GUIDES)), None)

    def trials_to_confirm(self, cards: int) -> int | None:
        """The fewest further guides, at this size and the reference, that would confirm it if they score alike."""
        if not self._would_confirm(cards, MOST_TRIALS_TO_ADVISE):
            return None
        return bisect_left(range(MOST_TRIALS_TO_ADVISE), True, lo=1, key=partial(self._would_confirm, cards))

    def tokens(self, cards: int | None) -> int | None:
        return self.sizes[cards].tokens if cards else None

    def status(self, cards: int) -> Status:
        """Of any size, tested or not. "confirmed" passes, those in `REFUTED` fail, and the rest are undecided."""
        if any(size.blocked for size in self.sizes.values() if size.cards <= cards):
            return "blocked"
        if cards <= (self.confirmed or 0):
            return "confirmed"
        short = [sample for sample in self._evidence if (self.estimate or 0) < sample.size <= cards]
        if self._goal and short:
            read = [sample for sample in short if not self.sizes[sample.size].is_mostly_unreadable]
            if stats.disproves(read, self._goal):
                return "fails"
            if len(read) < len(short) and stats.disproves(short, self._goal):
                return "unreadable"
        if cards not in self.sizes:
            return "not tested"
        if not (self._goal and self.sizes[cards].is_measured):
            return "too few"
        if self.reference and cards == self.reference.size:
            return "reference"
        return "estimated" if cards <= (self.estimate or 0) and cards < (self.dip or math.inf) else "unclear"

    def to_settle(self, cards: int) -> int | None:
        """The size to give one more guide, so as to confirm or refute `cards`. None if that is done, or won't be."""
        if self.wall and self.wall <= cards:
            # It can't pass. What is left to show is why: the wall, or a fall in accuracy before it.
            cards = max((sample.size for sample in self.samples if sample.size < self.wall), default=0)
            if cards <= (self.estimate or 0):
                return None
        if not self.is_complete or self.status(cards) in ("confirmed", "unreadable", *REFUTED):
            return None
        wanted = [min(cards, self.dip or cards)]
        if self.target.relative:
            if not (self.reference and self._goal):
                return None if self.samples else min(self.sizes, default=None)
            if cards <= self.reference.size:
                return self.to_settle(self._judged[0].size) if self._judged else None
            # The guide goes to whichever of the two scores is less sure.
            own = next((sample for sample in self._evidence if sample.size == wanted[0]), None)
            is_less_sure = own and self._goal.high - self._goal.value > own.accuracy - stats.Score.of(own).low
            wanted.insert(0 if is_less_sure else 1, self.reference.size)
        worth = {cards: size.sample.worth for cards, size in self.sizes.items()}
        return next((cards for cards in wanted if worth.get(cards, 0) < MOST_GUIDES_TO_SETTLE), None)

    def cards_for(self, tokens: int, named: Mapping[str, int] | None = None, task: str = "") -> int:
        """The size that stands for a number of tokens: a tested one, or else one scaled from the nearest.

        `named` is the manifest's `cards_for_tokens`. A size counts as the `--tokens` that it was made for.
        """
        lengths = {cards: max(size.tokens, 1) for cards, size in self.sizes.items()}
        nearest = min(lengths, key=lambda cards: abs(math.log(lengths[cards] / tokens)))
        scaled = math.ceil(1.03 * nearest * tokens / lengths[nearest])
        for name, cards in (named or {}).items():
            asked, _, its_task = name.partition(" for ")
            if its_task == task and cards in lengths and asked.isdecimal():
                lengths[cards] = max(lengths[cards], int(asked))
        enough = min((cards for cards in lengths if lengths[cards] >= tokens), default=scaled)
        found = enough if lengths.get(enough, 0) <= 1.1 * tokens else min(scaled, enough)
        return max([found, *(cards + 1 for cards in lengths if lengths[cards] < tokens)])

    @cached_property
    def _open(self) -> list[Size]:
        return list(takewhile(lambda size: not size.blocked, self.sizes.values()))

    @cached_property
    def _goal(self) -> stats.Score | None:
        if not self.target.relative:
            return stats.Score.exactly(self.target.value)
        return stats.Score.of(self.reference).times(self.target.value) if self.reference else None

    @cached_property
    def _evidence(self) -> list[stats.Counts]:
        """What can count against a size. That takes no least number of answers."""
        first = self.reference.size if self.reference else 0
        return [size.sample for size in self._open if self._goal and size.sample.scored and size.cards > first]

    @cached_property
    def _judged(self) -> list[stats.Counts]:
        return [sample for sample in self._evidence if self.sizes[sample.size].is_measured]

    @cached_property
    def _fitted(self) -> int:
        return stats.passing_size(self._judged, self.goal or 0) or 0

    def _would_confirm(self, cards: int, more: int) -> bool:
        sizes = dict(self.sizes)
        for sample in filter(None, [sizes[cards].sample, self.reference]):
            grown = replace(sample, weight=1 + more / len(sample.tallies))
            sizes[sample.size] = replace(sizes[sample.size], sample=grown)
        return (replace(self, sizes=sizes).confirmed or 0) >= cards

    def _largest_proved(self, goal: stats.Score, most: int) -> int | None:
        judged = self._judged
        candidates = (first for first in reversed(range(len(judged))) if judged[first].size <= most)
        return next((judged[first].size for first in candidates if stats.proves(judged[first:], goal)), None)

    @cached_property
    def _limit(self) -> tuple[Cause | None, int | None]:
        passed, too_few = self.estimate or 0, None
        if self.reference and not passed:
            if self.is_guessing:
                return self._cause_at(self.sizes[self.reference.size], "baseline"), self.reference.size
            passed = self.reference.size
        for cards, size in self.sizes.items():
            if cards <= passed:
                continue
            if size.blocked:
                return size.blocked, cards
            if self._goal and size.is_measured:
                from_the_start = not passed and (cards <= SHORT_GUIDE or self.is_guessing)
                return self._cause_at(size, "baseline" if from_the_start else "recall"), cards
            too_few = too_few or cards
        return ("budget" if self.over_budget else "untested", too_few) if self.estimate else (None, None)

    def _cause_at(self, size: Size, otherwise: Cause) -> Cause:
        lost = size.out_of_tokens + size.unanswered
        if lost and (size.sample.correct >= (self.goal or 0) * size.answered or lost > size.answered):
            if size.unanswered > size.out_of_tokens:
                return "unanswered"
            return "window" if size.window_ended_replies else "output"
        if size.is_mostly_unreadable:
            return "unreadable"
        return "unknown" if size.misses_unverified and not self.is_guessing else otherwise


def assess(
    requests: Iterable[Graded], target: Target, *, finished: bool = True, over_budget: bool = False
) -> Assessment:
    """`requests` are those of one task and strategy, in any order, with each guide complete."""
    by_size = defaultdict(list)
    for request in requests:
        by_size[request.record.cell.size].append(request)
    return Assessment({cards: _size(cards, by_size[cards]) for cards in sorted(by_size)}, target, finished, over_budget)


def _size(cards: int, requests: Sequence[Graded]) -> Size:
    arrived = [request for request in requests if request.delivery in INTACT]
    failed = [request for request in requests if request.delivery == "failed" and not request.record.limit]
    counted = arrived + [request for request in failed if not is_outage(request.record)]
    answers = [(request, answer) for request in counted for answer in request.answers]
    outcomes = Counter(answer.outcome for _, answer in answers)
    floor = fmean(answer.question.floor for request in requests for answer in request.answers)
    ended = [window_ended_reply(request.record) for request, answer in answers if answer.outcome == "out_of_tokens"]
    wrong = [request for request, answer in answers if answer.outcome in SCORED and answer.outcome != "correct"]
    limits = (r.record.limit or ("window" if r.delivery in (*DAMAGED, "too_long") else None) for r in requests)
    return Size(
        stats.Counts(cards, tallies(clustered(counted), (*ATTEMPTED, "unscored")), floor, asked_separately(requests)),
        tokens=round(median(tokens_sent(request.record) for request in arrived or requests)),
        trials=max(request.record.cell.trial for request in requests),
        blocked=next(filter(None, limits), None),
        out_of_tokens=outcomes["out_of_tokens"],
        unanswered=outcomes["unscored"],
        unreadable=sum(answer.outcome == "unreadable" and answer.reason != REPETITION for _, answer in answers),
        outages=sum(len(request.answers) for request in failed if is_outage(request.record)),
        has_gaps=_has_gaps([request.record for request in requests]),
        window_ended_replies=2 * sum(ended) > len(ended),
        misses_unverified=2 * sum(r.delivery == "unverified" and r.record.evidence.observable for r in wrong)
        > len(wrong),
    )


def is_outage(record: Record) -> bool:
    """A time-out is retried too, but the user would have waited in vain. Only its message names `--timeout`."""
    return record.temporary and "--timeout" not in record.detail


def _has_gaps(records: Sequence[Record]) -> bool:
    """Trials, and the requests of a trial, are numbered from 1."""
    asked, stored = Counter(record.cell for record in records), {record.request for record in records}
    numbered = (cell.request(number) for cell, count in asked.items() for number in range(1, count + 1))
    return len(asked) < max(cell.trial for cell in asked) or not stored.issuperset(numbered)
