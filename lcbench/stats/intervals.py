"""A 95% interval for accuracy when answers are correlated, and whether it proves a goal met or missed."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from .isotonic import meets
from .likelihood import ACCURACIES, ANGLES, USUAL_GUIDE_CORRELATION, Evidence, Guide, evidence_of, posterior_of
from .samples import Counts, Floats, Tally

TAIL = 0.025
# Counts move in steps, and coverage dips between them. So each bound moves this much of an answer outwards.
# 0 would give Jeffreys' interval and 0.5 Clopper and Pearson's, which is wider than it needs to be.
CONTINUITY = 0.15
# Questions are added until a size passes, and each look is a chance to pass by luck. So past the effective answers
# that a flawless model needs, the tail of the bound that must pass shrinks in proportion, down to the least.
FIRST_LOOK, LEAST_TAIL = 56, 0.02
FEWEST_GUIDES_TO_CONFIRM = 2  # One can show that a score beats guessing.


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
    def of(cls, *samples: Counts) -> "Score":
        return _score(evidence_of(samples), TAIL)

    def times(self, share: float) -> "Score":
        return Score(share * self.value, share * self.low, share * self.high)


def interval(tallies: Sequence[Tally]) -> tuple[float, float]:
    """For independent groups whose answers may all fail together; (0, 1) when nothing was scored."""
    groups = Counter(Guide(((tally, 1),)) for tally in tallies if tally[1])
    score = _score(frozenset(groups.items()), TAIL) if groups else Score(0, 0, 1)
    return score.low, score.high


def effective_answers(answers: float) -> float:
    """What this many answers about one guide are worth, in independent ones: Kish's design effect."""
    return answers / (1 + USUAL_GUIDE_CORRELATION * (answers - 1))


def proves(samples: Sequence[Counts], goal: Score) -> bool:
    """Whether the first size surely meets the goal and beats guessing, alone or pooled with the sizes after it.

    Accuracy doesn't rise with size, so adding larger guides can only understate that of the first.
    """
    correct = scored = floor = 0.0
    for last, sample in enumerate(samples, 1):
        correct += sample.weight * sample.correct
        scored += sample.weight * sample.scored
        floor = max(floor, sample.floor)
        if meets(correct / scored, max(goal.high, floor)):  # This only saves the work of an interval.
            evidence = evidence_of(samples[:last])
            answers = sum(times * effective_answers(guide.novelty * guide.scored) for guide, times in evidence)
            low = _score(evidence, max(LEAST_TAIL, TAIL * min(1, FIRST_LOOK / answers))).low
            is_repeated = not goal.high or sum(times for _, times in evidence) >= FEWEST_GUIDES_TO_CONFIRM
            if meets(low, goal.high) and low > floor and is_repeated:
                return True
    return False


def disproves(samples: Sequence[Counts], goal: Score) -> bool:
    """Whether the last size is surely under the goal, alone or pooled with the sizes before it."""
    pools = (samples[first:] for first in reversed(range(len(samples))))
    short = (pool for pool in pools if sum(s.correct - goal.low * s.scored for s in pool) < 0)
    return any(Score.of(*pool).high < goal.low for pool in short)


@lru_cache(maxsize=4096)
def _score(evidence: Evidence, tail: float) -> Score:
    """The posterior for accuracy without a `tail` at each end, with the unknown correlations averaged out."""
    accuracy = math.fsum(n * guide.correct for guide, n in evidence) / math.fsum(n * g.scored for g, n in evidence)
    posterior = posterior_of(evidence).sum(axis=(0, 2))
    tilt = (ACCURACIES / (1 - ACCURACIES)) ** CONTINUITY
    low, high = _quantile(posterior / tilt, tail), _quantile(posterior * tilt, 1 - tail)
    # A central interval never reaches 0 or 1, yet it must hold the score that is printed beside it.
    return Score(accuracy, min(low, accuracy), max(high, accuracy))


def _quantile(weights: Floats, share: float) -> float:
    mass = np.concatenate([[0], np.cumsum(weights)])
    return math.sin(np.interp(share * mass[-1], mass, ANGLES)) ** 2
