"""The counts that every statistic starts from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

# (correct, scored) of one guide. Answers on one guide are correlated; guides are independent.
Tally = tuple[int, int]


@dataclass(frozen=True)
class Counts:
    """The guides of one size, and the accuracy that guessing would reach on them."""

    size: int
    tallies: Sequence[Tally]
    floor: float
    separate_requests: bool = False  # each answer came from a request of its own
    weight: float = 1.0  # above 1, it stands for further guides that score like these

    @property
    def correct(self) -> int:
        return sum(correct for correct, _ in self.tallies)

    @property
    def scored(self) -> int:
        return sum(scored for _, scored in self.tallies)

    @property
    def accuracy(self) -> float:
        return self.correct / self.scored

    @property
    def worth(self) -> float:
        """Its guides, of which those with under ten answers count for less."""
        return sum(min(1, max(0.25, scored / 10)) for _, scored in self.tallies)


def in_separate_requests(samples: Sequence[Counts]) -> bool:
    return all(sample.separate_requests for sample in samples)


def answered(tallies: Sequence[Tally]) -> list[Tally]:
    """The guides with at least one scored answer."""
    for correct, scored in tallies:
        if not 0 <= correct <= scored:
            raise ValueError(f"a guide can't have {correct} correct answers out of {scored}")
    return [(correct, scored) for correct, scored in tallies if scored]


def by_size(samples: Sequence[Counts]) -> list[Counts]:
    """One sample a size, smallest first, without the sizes at which nothing was scored."""
    merged: dict[int, Counts] = {}
    for sample in samples:
        if sample.size <= 0:
            raise ValueError(f"sizes must be above zero, not {sample.size}")
        if tallies := answered(sample.tallies):
            earlier = merged.get(sample.size, Counts(sample.size, [], sample.floor, sample.separate_requests))
            merged[sample.size] = Counts(
                sample.size,
                [*earlier.tallies, *tallies],
                earlier.floor,
                earlier.separate_requests and sample.separate_requests,
            )
    return [merged[size] for size in sorted(merged)]
