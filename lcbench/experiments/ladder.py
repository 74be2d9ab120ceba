"""The sizes that a guide grows through, and where it stops."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, Self

from lcbench.analysis.assessment import Assessment
from lcbench.analysis.sizes import FEWEST_ANSWERS, Size
from lcbench.spec import DEFAULT_CARDS, RunSpec
from lcbench.tasks.tool_call import NO_HISTORY

# Sizes closer than this are no further news. The largest size takes the place of one this close under it.
CLOSE = 1.2
HOPELESS_SIZES = 2
Until = Literal["failure", "halfway", "floor"]


@dataclass(frozen=True)
class Ladder:
    coarse: Sequence[int]  # for a guide that is read anew at each size
    fine: Sequence[int]  # for one that is read once
    finest: Sequence[int]  # those that may be chosen to decide the verdict
    may_stop: bool = True

    @classmethod
    def of(cls, sizes: Sequence[int]) -> Self:
        """Of sizes that the user named, which all run."""
        return cls(sizes, sizes, sizes, may_stop=False)

    @classmethod
    def between(cls, smallest: int, largest: int, precision: float = RunSpec.precision) -> Self:
        usual = list(DEFAULT_CARDS)
        while usual[-1] < largest:
            usual.append(2 * usual[-1])
        coarse = sorted({smallest, *(n for n in usual if smallest * CLOSE <= n <= largest / CLOSE), largest})
        fine = _divided(coarse, 1.5)
        return cls(coarse, fine, _divided(fine, math.sqrt(min(precision, RunSpec.precision))))

    def starting_at(self, cards: int) -> Self:
        coarse, fine, finest = (sorted({cards, *sizes}) for sizes in (self.coarse, self.fine, self.finest))
        return replace(self, coarse=coarse, fine=fine, finest=finest)

    def ends_after(self, found: Assessment, *, until: Until) -> bool:
        """Whether a longer guide would teach nothing. Sizes that are not sent cost nothing, and go on to the table."""
        sizes = list(found.sizes.values())
        if found.status(NO_HISTORY) in ("fails", "unreadable"):
            return True
        if until == "failure" and (found.wall or found.fails_at):
            return True
        if blocked := [size for size in sizes if size.is_hopeless]:
            return sum(size.was_sent for size in blocked) >= HOPELESS_SIZES
        last = _last(sizes)
        if len(last) < HOPELESS_SIZES or not _is_enough(last):
            return False
        if all(size.is_mostly_out_of_tokens or size.is_at_floor for size in last):
            return True
        # Half of the way down to guessing, the rest of the fall is the dearest part of the curve, and no surprise.
        halfway = (_accuracy(sizes[: -len(last)][:3]) + sizes[-1].sample.floor) / 2
        is_past = _accuracy(last if len(self.fine) > len(self.coarse) else last[-1:]) <= halfway
        return until == "halfway" and is_past and bool(found.fails_at)


def _divided(sizes: Sequence[int], step: float) -> list[int]:
    """With round sizes in between, about evenly in log size, so that none is over `step` times the one before."""
    found = set(sizes)
    for small, large in pairwise(sizes):
        parts = math.ceil(math.log(large / small) / math.log(step))
        found |= {round(float(f"{small * (large / small) ** (part / parts):.2g}")) for part in range(1, parts)}
    return sorted(cards for cards in found if sizes[0] <= cards <= sizes[-1])


def _last(sizes: Sequence[Size]) -> Sequence[Size]:
    """The largest sizes, as many as it takes to hold enough answers."""
    return next((sizes[-n:] for n in range(HOPELESS_SIZES, len(sizes)) if _is_enough(sizes[-n:])), sizes)


def _is_enough(sizes: Sequence[Size]) -> bool:
    """With --trials, the first guide may give a size only one answer."""
    return len(sizes) >= 2 * HOPELESS_SIZES or sum(size.sample.scored for size in sizes) >= FEWEST_ANSWERS


def _accuracy(sizes: Sequence[Size]) -> float:
    return sum(size.sample.correct for size in sizes) / max(1, sum(size.sample.scored for size in sizes))
