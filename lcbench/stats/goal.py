"""Whether answers prove that accuracy is over or under a goal, which may itself be a measurement."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from .intervals import bounds
from .isotonic import meets
from .likelihood import evidence_of, pooled
from .samples import Sample, Tally, are_apart


@dataclass(frozen=True)
class Score:
    """An accuracy, and how far its 95% interval reaches on each side. A goal that is given has no error."""

    value: float
    below: float = 0.0
    above: float = 0.0

    @classmethod
    def of(cls, *samples: Sample) -> "Score":
        evidence = pooled(*(evidence_of(sample.tallies, sample.weight) for sample in samples))
        return _score(tuple(sorted(evidence.items())), are_apart(samples))

    def times(self, share: float) -> "Score":
        return Score(share * self.value, share * self.below, share * self.above)

    def reaches(self, other: "Score") -> bool:
        """Whether the lower bound of the difference is 0 or more, by MOVER: the two errors add in quadrature."""
        return meets(self.value - math.hypot(self.below, other.above), other.value)

    def exceeds(self, other: "Score") -> bool:
        return self.value - math.hypot(self.below, other.above) > other.value


@lru_cache(maxsize=4096)
def _score(evidence: tuple[tuple[Tally, float], ...], apart: bool) -> Score:
    accuracy = sum(n * correct for (correct, _), n in evidence) / sum(n * scored for (_, scored), n in evidence)
    low, high = bounds(dict(evidence), apart)
    return Score(accuracy, accuracy - low, high - accuracy)


def proves(samples: Sequence[Sample], goal: Score) -> bool:
    """Whether the first size surely meets the goal and beats guessing, alone or pooled with the sizes after it.

    Accuracy doesn't rise with size, so adding larger guides can only understate that of the first.
    """
    correct = scored = floor = 0.0
    for last, sample in enumerate(samples, 1):
        correct += sample.weight * sample.correct
        scored += sample.weight * sample.scored
        floor = max(floor, sample.floor)
        if meets(correct / scored, max(goal.value, floor)):  # This only saves the work of an interval.
            score = Score.of(*samples[:last])
            if score.reaches(goal) and score.exceeds(Score(floor)):
                return True
    return False


def disproves(samples: Sequence[Sample], goal: Score) -> bool:
    """Whether the last size is surely under the goal, alone or pooled with the sizes before it."""
    return any(goal.exceeds(Score.of(*samples[first:])) for first in reversed(range(len(samples))))
