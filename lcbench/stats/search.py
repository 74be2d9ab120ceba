"""Which size to test next, and when to stop. Both follow from the answers so far and nothing else."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .belief import Belief
from .crossings import crossing
from .goal import Score, disproves, proves
from .isotonic import passing_size
from .posterior import MOST_ANSWERS
from .samples import Counts

PRECISION = 1.5
OPENING_GUIDES = 3
# The questions and the reply cost about as much as this many cards.
OVERHEAD = 10
# No guide is more than this many times the largest that has been answered.
MOST_GROWTH = 4
# The share of the crossing's probability that may lie beyond the precision, on each side. The priors allow for
# high correlations and low ceilings, so in simulation far fewer searches than this miss.
SEARCH_TAIL = 0.1
# A 95% interval is this much wider, in log size, than one that leaves out SEARCH_TAIL on each side.
WIDER = 1.5
# Bounds on guides: in all, and at a size whose score disagrees with the curve.
MOST_GUIDES, MOST_TO_AGREE = 150, 12
# This many cards are always worth spending to make a verdict surer.
CHEAP = 400


@dataclass(frozen=True)
class Step:
    size: int | None  # None ends the search
    short: bool = False  # it ends without the answer that was asked for


@dataclass(frozen=True)
class Search:
    smallest: int
    largest: int
    precision: float = PRECISION
    opening: int = OPENING_GUIDES  # guides of the smallest size, before any other

    @cached_property
    def sizes(self) -> list[int]:
        """Ten sizes a decade, or more for a finer precision. Guides that share a size can confirm it."""
        per_decade = 10 * math.ceil(self._fineness)
        rungs = (10 ** (step / per_decade) for step in range(math.ceil(per_decade * math.log10(self.largest))))
        rounded = {round(float(f"{rung:.2g}")) for rung in rungs}
        return sorted({self.smallest, self.largest} | {n for n in rounded if self.smallest < n < self.largest})

    @property
    def _fineness(self) -> float:
        return max(1, math.log(PRECISION) / math.log(self.precision))

    def step(self, samples: Sequence[Counts], target: float, wall: int | None = None) -> Step:
        """For samples in order of size. `wall` is the smallest size that the deployment couldn't take."""
        sizes = [size for size in self.sizes if wall is None or size < wall]
        guides = {sample.size: len(sample.tallies) for sample in samples}
        if not sizes:
            return Step(None)
        if guides.get(self.smallest, 0) < self.opening:
            return Step(self.smallest)

        belief = Belief.of(samples, target, self.smallest, self.largest)
        low, middle, high = belief.quantiles([SEARCH_TAIL, 0.5, 1 - SEARCH_TAIL], sizes[0], sizes[-1])
        size = None
        if high / low <= self.precision**2:
            size = self._disputed(samples, target, sizes, middle)
            if size is None and self._is_found(samples, target, sizes, low, high):
                return Step(None)
            if size and guides.get(size, 0) >= max(MOST_TO_AGREE, CHEAP / size):
                return Step(None, short=True)
        size = size or self._most_telling(samples, belief, sizes, target)
        if size is None or _worth(samples) >= MOST_GUIDES * self._fineness:
            return Step(None, short=True)
        return Step(self._towards(size, samples, sizes, wall))

    def _disputed(self, samples: Sequence[Counts], target: float, sizes: Sequence[int], middle: float) -> int | None:
        """The size to test so that the effective context, which is a tested size, agrees with the fitted curve."""
        passing = passing_size(samples, target) or 0
        nearest = _nearest(sizes, middle)
        if nearest == sizes[-1] > passing and middle >= sizes[-1] - 0.5:
            return nearest
        if middle <= sizes[0] + 0.5:
            return passing if passing in sizes else None
        if passing in sizes and passing > middle * self.precision:
            return passing
        return nearest if passing < middle / math.sqrt(self.precision) else None

    def _is_found(
        self, samples: Sequence[Counts], target: float, sizes: Sequence[int], low: float, high: float
    ) -> bool:
        """Whether the verdict itself says enough: nothing passes, everything does, or it has a narrow crossing."""
        passing = passing_size(samples, target)
        if passing is None:
            spent = sum(sample.size * len(sample.tallies) for sample in samples)
            return high <= sizes[0] * self.precision and (
                spent >= CHEAP or disproves(samples[:1], Score.exactly(target))
            )
        if passing >= sizes[-1]:
            return low >= sizes[-1] / self.precision
        found = crossing(samples, target)
        return found is not None and found.high / found.low <= self.precision ** (2 * WIDER)

    def _most_telling(
        self, samples: Sequence[Counts], belief: Belief, sizes: Sequence[int], target: float
    ) -> int | None:
        """The size with the most information for its cost."""
        full = {sample.size for sample in samples if sample.scored >= MOST_ANSWERS}
        choices = [size for size in sizes if size <= MOST_GROWTH * samples[-1].size and size not in full]
        # Cheap guides far below a confirmed size would win on cost alone, and use up the guides that a search has.
        if _worth(samples) >= MOST_TO_AGREE * 2:
            passing, goal = passing_size(samples, target) or 0, Score.exactly(target)
            sure = (s.size for i, s in enumerate(samples) if s.size <= passing and proves(samples[i:], goal))
            least = max(sure, default=0) / MOST_GROWTH
            choices = [size for size in choices if size >= least]
        if not choices:
            return None
        gains = belief.gains(choices, sizes[0] / self.precision, sizes[-1] * self.precision, self.precision**WIDER)
        return choices[int(np.argmax(gains / (np.array(choices) + OVERHEAD)))]

    def _towards(self, size: int, samples: Sequence[Counts], sizes: Sequence[int], wall: int | None) -> int:
        """No leaps into the unknown, and by halves where a wall stands somewhere ahead."""
        reached = samples[-1].size
        ahead = [other for other in sizes if reached < other <= size]
        if not ahead:
            return size
        return _nearest(ahead, math.sqrt(reached * wall) if wall else MOST_GROWTH * reached)


def _worth(samples: Sequence[Counts]) -> float:
    """Guides, of which those with few answers count for less."""
    return sum(sample.worth for sample in samples)


def _nearest(sizes: Sequence[int], size: float) -> int:
    return min(sizes, key=lambda other: abs(math.log(other / size)))
