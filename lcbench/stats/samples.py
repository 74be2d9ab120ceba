"""The answers that every statistic starts from."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

Key = TypeVar("Key", bound=Hashable)
Floats = NDArray[np.float64]
Tally = tuple[int, int]  # correct and scored


class Mark(NamedTuple):
    """One answer, and what it shares with others. Answers about different guides are independent."""

    guide: Hashable
    request: Hashable
    item: Hashable  # what was asked of the guide, which may be asked again at another size
    correct: bool


class GuideAnswers(NamedTuple):
    requests: list[Tally]
    items: list[Hashable]


@dataclass(frozen=True)
class Counts:
    """The answers at one size, and the accuracy that guessing would reach on them."""

    size: int
    marks: Sequence[Mark]
    floor: float
    weight: float = 1.0  # above 1, it stands for further guides that score like these

    @cached_property
    def correct(self) -> int:
        return sum(mark.correct for mark in self.marks)

    @property
    def scored(self) -> int:
        return len(self.marks)

    @property
    def accuracy(self) -> float:
        return self.correct / self.scored

    @cached_property
    def guides(self) -> dict[Hashable, GuideAnswers]:
        guides: dict[Hashable, GuideAnswers] = defaultdict(lambda: GuideAnswers([], []))
        for (guide, _), tally in tallied(((mark.guide, mark.request), mark.correct) for mark in self.marks).items():
            guides[guide].requests.append(tally)
        for mark in self.marks:
            guides[mark.guide].items.append(mark.item)
        return dict(guides)


def tallied(marks: Iterable[tuple[Key, bool]]) -> dict[Key, Tally]:
    counts = Counter(marks)
    return {key: (counts[key, True], counts[key, True] + counts[key, False]) for key, _ in counts}
