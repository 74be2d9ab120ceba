"""Guides drawn from a known accuracy, with correlated answers."""

from collections.abc import Iterable

import numpy as np

from lcbench.stats import Counts, Tally

FLOOR = 0.125
SIZES = 25 * 2 ** np.arange(8)


def guides(rng: np.random.Generator, accuracy: float, trials: int, correlation: float) -> list[Tally]:
    concentration = 1 / max(correlation, 1e-6) - 1
    chances = rng.beta(accuracy * concentration, (1 - accuracy) * concentration, trials)
    return [(correct, 10) for correct in rng.binomial(10, chances).tolist()]


def sweep(rng: np.random.Generator, curve: Iterable[float], trials: int, correlation: float = 0.1) -> list[Counts]:
    return [Counts(25 * 2**i, guides(rng, p, trials, correlation), FLOOR) for i, p in enumerate(curve)]


def steady(*scores: int, trials: int = 3) -> list[Counts]:
    """Sizes that double from 25, where every guide of a size gets the same score out of ten."""
    return [Counts(25 * 2**i, [(score, 10)] * trials, FLOOR) for i, score in enumerate(scores)]


def logistic(point: float, slope: float, top: float = 0.995, bottom: float = FLOOR) -> np.ndarray:
    """Accuracy at each size, for a curve that is at 90% at `point`."""
    return bottom + (top - bottom) / (1 + (top - 0.9) / (0.9 - bottom) * (SIZES / point) ** slope)


GEMMA = [
    Counts(25, [(10, 10)] * 3, FLOOR),
    Counts(100, [(9, 10), (9, 10), (8, 10)], FLOOR),
    Counts(200, [(5, 10)] * 3, FLOOR),
    Counts(400, [(2, 10), (3, 10)], FLOOR),
    Counts(800, [(0, 10)], FLOOR),
]
