"""Which facts come back first: recency, importance and relevance, as in Generative Agents (Park et al., 2023)."""

import math
from dataclasses import astuple, dataclass

import numpy as np
from numpy.typing import NDArray

from lcbench.common.errors import InputError

HOURLY_DECAY = 0.995

Signal = NDArray[np.float64]


@dataclass(frozen=True)
class Weights:
    """Each signal is scaled to run from 0 to 1 over the candidates first. (0, 0, 1) is relevance alone."""

    recency: float = 1
    importance: float = 1
    relevance: float = 1

    def __post_init__(self) -> None:
        if not all(0 <= weight < math.inf for weight in astuple(self)) or not any(astuple(self)):
            raise InputError("Weights must be numbers of 0 or more, and at least one must be above 0.")


def scores(last_used: Signal, importance: Signal, similarity: Signal, weights: Weights) -> Signal:
    """One score for each candidate. `last_used` is in seconds."""
    if not len(last_used):
        return np.empty(0)
    # Scaling cancels the time since the latest use, and leaving it out keeps old facts from all rounding to 0.
    recency = HOURLY_DECAY ** ((last_used.max() - last_used) / 3600)
    return (
        weights.recency * _scaled(recency)
        + weights.importance * _scaled(importance)
        + weights.relevance * _scaled(similarity)
    )


def best(score: Signal, among: NDArray[np.bool_], count: int) -> list[int]:
    """The positions of the `count` highest scores, best first. A tie goes to the later position."""
    positions = np.flatnonzero(among)
    if 0 < count < len(positions):  # sorting them all would be worse than linear
        allowed = score[positions]
        positions = positions[allowed >= np.partition(allowed, -count)[-count]]
    return list(positions[np.argsort(score[positions], kind="stable")[::-1][:count]])


def _scaled(signal: Signal) -> Signal:
    above: Signal = signal - signal.min()
    return above / (float(above.max()) or 1)
