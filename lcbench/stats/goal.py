"""Whether answers prove that accuracy is over or under a goal, which may itself be a measurement."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from .intervals import TAIL, bounds
from .isotonic import meets
from .likelihood import evidence_of, pooled
from .samples import Counts, Tally, in_separate_requests

# Guides are added until a size passes, and each look is a chance to pass by luck. So past the guides that a flawless
# model needs, the tail of the bound that must pass shrinks in proportion, down to the least. `benchmarks` checks it.
FIRST_LOOK, LEAST_TAIL = 8, 0.0075


@dataclass(frozen=True)
class Score:
    """An accuracy with its interval."""

    value: float
    low: float
    high: float

    @classmethod
    def exactly(cls, value: float) -> "Score":
        return cls(value, value, value)

    @classmethod
    def of(cls, *samples: Counts, tail: float = TAIL) -> "Score":
        evidence = pooled(*(evidence_of(sample.tallies, sample.weight) for sample in samples))
        return _score(tuple(sorted(evidence.items())), in_separate_requests(samples), tail)

    def times(self, share: float) -> "Score":
        return Score(share * self.value, share * self.low, share * self.high)


@lru_cache(maxsize=4096)
def _score(evidence: tuple[tuple[Tally, float], ...], separate_requests: bool, tail: float) -> Score:
    accuracy = sum(n * correct for (correct, _), n in evidence) / sum(n * scored for (_, scored), n in evidence)
    return Score(accuracy, *bounds(dict(evidence), separate_requests, tail))


def proves(samples: Sequence[Counts], goal: Score) -> bool:
    """Whether the first size surely meets the goal and beats guessing, alone or pooled with the sizes after it.

    Accuracy doesn't rise with size, so adding larger guides can only understate that of the first.
    """
    correct = scored = guides = floor = 0.0
    for last, sample in enumerate(samples, 1):
        correct += sample.weight * sample.correct
        scored += sample.weight * sample.scored
        guides += sample.weight * sample.worth
        floor = max(floor, sample.floor)
        if meets(correct / scored, max(goal.high, floor)):  # This only saves the work of an interval.
            low = Score.of(*samples[:last], tail=max(LEAST_TAIL, TAIL * min(1, FIRST_LOOK / guides))).low
            if meets(low, goal.high) and low > floor:
                return True
    return False


def disproves(samples: Sequence[Counts], goal: Score) -> bool:
    """Whether the last size is surely under the goal, alone or pooled with the sizes before it."""
    return any(Score.of(*samples[first:]).high < goal.low for first in reversed(range(len(samples))))
