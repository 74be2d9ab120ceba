"""Which sizes pass, for one task and strategy, and what stops the next. Everything that judges a run reads this."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import takewhile
from typing import Literal

from lcbench import stats
from lcbench.analysis.grading import Graded
from lcbench.analysis.sizes import Size, size_of
from lcbench.spec import Target

Cause = Literal[
    "recall",
    "window",
    "output",
    "memory",
    "budget",
    "baseline",
    "untested",
    "unknown",
    "unreadable",
    "unanswered",
    "cache",
    "embedder",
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

SHORT_GUIDE = 10  # cards; only a failure up to here says more about the task or the set-up than about length
LARGEST_REFERENCE = 100  # cards; a relative target is a share of the score on a guide no larger than this
# This far under the goal, a size is soon seen to fail, and a fault of the cache shows in a few answers.
CLEAR_MISS = 0.2
FEWEST_COLD_MISSES = 2  # to clear the cache
FEW_GUIDES = 24
MOST_TRIALS_TO_ADVISE = 300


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
        return self.finished and not self.over_budget and not any(size.outages for size in self.sizes.values())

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
        asked = max(len(guide.items) for guide in first.guides.values())
        return first if first.size <= max(LARGEST_REFERENCE, asked) else None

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
        """The first size past the estimate, or the one at which the cache fails."""
        return self._limit[1]

    @property
    def shown_at(self) -> int | None:
        """The size to name for the cause. Where sizes lie close, the first to fall short seldom does so clearly."""
        return (self.cause == "recall" and not self.is_guessing and self.fails_at) or self.next_cards

    @cached_property
    def is_guessing(self) -> bool:
        """Whether the next size passes or sets the goal only with a score that can't be told from guessing."""
        if self.reference and not self.estimate and not stats.proves(self.samples, stats.Score.exactly(0)):
            return True
        return self._fitted > (self.estimate or 0)

    @cached_property
    def within_noise(self) -> bool:
        """Whether accuracy fell short, but at no size by more than chance would explain."""
        return self.cause in ("recall", "baseline") and not self.fails_at

    @property
    def may_be_noise(self) -> bool:
        """Whether the next size fell short, but might pass with more trials."""
        return self.cause in ("recall", "baseline") and self.status(self.shown_at or 0) != "fails"

    @property
    def accuracy_falls(self) -> bool:
        """Whether the model itself clearly fails at some size. Otherwise it might reach further."""
        return self.cause == "recall" and not self.within_noise

    @cached_property
    def to_check_cold(self) -> int | None:
        """The first size whose misses may yet be the fault of the server's cache, for want of cold ones."""
        # A model that starts under the goal is held to its own start.
        level = min(self.goal or 0, self.samples[0].accuracy if self.samples else 0)
        larger = (size for size in self._open if size.cards > (self.estimate or 0) and size.sample.scored)
        parts = ((size.part(cold=True), size.part(cold=False)) for size in larger)
        poor = [
            (cold, warm) for cold, warm in parts if (warm if warm.scored else cold).accuracy <= level - CLEAR_MISS / 2
        ]
        right, asked = sum(cold.correct for cold, _ in poor), sum(cold.scored for cold, _ in poor)
        if self.cause == "cache" or (right < level * asked and asked - right >= FEWEST_COLD_MISSES):
            return None
        if checked := [warm for cold, warm in poor if cold.scored and warm.scored]:
            # Good cold answers speak against the cache only where the warm ones are far worse.
            return next((warm.size for warm in checked if warm.accuracy <= level - CLEAR_MISS), None)
        return poor[0][0].size if poor else None

    @cached_property
    def crossing(self) -> stats.Crossing | None:
        is_about_length = self.cause in ("recall", "unknown")
        return self.fit.crossing(self.goal) if self.fit and self.goal and is_about_length else None

    @cached_property
    def fit(self) -> stats.Fit | None:
        return stats.Fit(self.samples) if self.samples else None

    @cached_property
    def fails_at(self) -> int | None:
        """The smallest size that surely misses the goal."""
        return next((cards for cards in self.sizes if self.status(cards) == "fails"), None)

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

    def cards_for(self, tokens: int, named: Mapping[str, int] | None = None, task: str = "") -> int:
        """The size that stands for a number of tokens: a tested one, or else one scaled from the nearest.

        `named` is the manifest's `cards_for_tokens`. A size counts as the `--tokens` that it was made for.
        """
        lengths = {cards: max(size.tokens, 1) for cards, size in self.sizes.items()}
        nearest = min(lengths, key=lambda cards: abs(math.log(lengths[cards] / tokens)))
        scaled = math.ceil(1.03 * nearest * tokens / lengths[nearest])
        for name, cards in (named or {}).items():
            asked, _, its_task = name.partition(" for ")
            if its_task == task and asked.isdecimal() and lengths.get(cards, 0) >= 0.8 * int(asked):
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
            grown = replace(sample, weight=1 + more / len(sample.guides))
            sizes[sample.size] = replace(sizes[sample.size], sample=grown)
        return (replace(self, sizes=sizes).confirmed or 0) >= cards

    def _largest_proved(self, goal: stats.Score, most: int) -> int | None:
        judged = self._judged
        candidates = (first for first in reversed(range(len(judged))) if judged[first].size <= most)
        for first in candidates:
            if stats.proves(judged[first:], goal):
                # Shorter guides are no harder. If they lean under the goal, the guides that passed were lucky ones.
                shorter = stats.Score.of(*judged[: first + 1])
                if not first or shorter.low + shorter.high >= 2 * goal.value:
                    return judged[first].size
        return None

    @cached_property
    def _limit(self) -> tuple[Cause | None, int | None]:
        passed, too_few = self.estimate or 0, None
        if faulty := next((size.cards for size in self._open if size.cards > passed and size.is_better_cold), None):
            return "cache", faulty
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
    return Assessment(
        {cards: size_of(cards, by_size[cards]) for cards in sorted(by_size)}, target, finished, over_budget
    )
