"""A quick posterior over the crossing, and what one more guide of each size would add to it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from .crossings import MARGIN
from .curves import Curves
from .likelihood import CORRELATIONS, PRIOR, log_likelihood
from .posterior import ACCURACIES, ANGLE_STEP, LEVELS, MOST_ANSWERS, fit
from .samples import Counts, Floats, Indices, Tally

# The grid of `posterior.fit` moves with the data. These curves stay put, so their likelihoods are looked up.
CURVES = 2**15
DRAWN = 400
FEWEST_ALIVE = 25
USUAL_CORRELATION = int(np.searchsorted(CORRELATIONS, 0.1))
# Sizes are compared on a guide of this many answers. The real number scales them all much alike.
ANSWERS = 10
# Steps of an additive sequence that fills five dimensions evenly: powers of the root of x^6 = x + 1.
STRIDES = 1.1347241384015194 ** -np.arange(1, 6)


def _x_log_x(shares: Floats) -> Floats:
    return shares * np.log(np.where(shares > 0, shares, 1))


@dataclass(frozen=True)
class Belief:
    """Equally likely curves, each with a correlation and the log size at which it meets the target."""

    curves: Curves
    correlations: Indices
    floor: float
    logs: Floats

    @classmethod
    def of(cls, samples: Sequence[Counts], target: float, smallest: int, largest: int) -> "Belief":
        span, floor = (smallest / MARGIN, largest * MARGIN), round(samples[-1].floor * 20) / 20
        total = np.zeros(CURVES)
        for sample in samples:
            weight = MOST_ANSWERS / max(sample.scored, MOST_ANSWERS)
            table = weight * np.sum([_table(tally) for tally in sample.tallies], axis=0)
            total += table.take(_fixed_cells(span, floor, sample.size))
        weights = np.exp(np.maximum(total - total.max(), -60))
        if weights.sum() ** 2 >= FEWEST_ALIVE * (weights @ weights):
            every, correlations = _fixed_curves(span)
            drawn = _draw(weights)
            curves, correlations = every.pick(drawn), correlations[drawn]
        else:
            # The data have left too few of the fixed curves to steer by. The slower grid closes in on them.
            posterior = fit(samples, span)
            curves, correlations = posterior.curves.pick(_draw(posterior.weights)), np.full(DRAWN, USUAL_CORRELATION)
        return cls(curves, correlations, floor, curves.log_crossing(target, floor))

    def quantiles(self, shares: Sequence[float], low: float, high: float) -> list[float]:
        """Of the crossing, with those outside `low` to `high` moved to the nearer end."""
        logs = np.sort(np.clip(self.logs, np.log(low), np.log(high)))
        return [float(np.exp(logs[int(share * DRAWN)])) for share in shares]

    def gains(self, sizes: Sequence[int], low: float, high: float, width: float) -> Floats:
        """The mutual information between a guide's score and the crossing, told apart in steps of `width`."""
        place = (np.clip(self.logs, np.log(low), np.log(high)) - np.log(low)) / np.log(width)
        # Each curve is shared between two steps, so that where the steps fall doesn't matter.
        steps = np.maximum(0, 1 - np.abs(place - np.arange(int(place.min()), place.max() + 1)[:, None])) / DRAWN
        chances = _chances()[np.array([_cells(self.curves, self.correlations, self.floor, size) for size in sizes])]
        joint = steps @ chances
        scores, prior = joint.sum(axis=1), steps.sum(axis=1)
        gains: Floats = _x_log_x(joint).sum(axis=(1, 2)) - _x_log_x(scores).sum(axis=1)
        return gains - float(_x_log_x(prior).sum())


def _draw(weights: Floats) -> Indices:
    """Evenly through the probability, with no dice, so that a resumed search takes the same steps."""
    mass = np.cumsum(weights)
    drawn: Indices = np.searchsorted(mass, (np.arange(DRAWN) + 0.5) / DRAWN * mass[-1])
    return drawn


def _cells(curves: Curves, correlations: Indices, floor: float, size: int) -> Indices:
    """Where each curve stands, at this size, in a flattened table by accuracy and correlation."""
    levels = np.arcsin(np.sqrt(curves.accuracy(size, floor))) / ANGLE_STEP
    cells: Indices = np.minimum(levels.astype(np.intp), LEVELS - 1) * len(PRIOR) + correlations
    return cells


@lru_cache(maxsize=8)
def _fixed_curves(span: tuple[float, float]) -> tuple[Curves, Indices]:
    """Curves spread evenly over the prior, and a correlation for each."""
    knee, slope, ceiling, landing, correlation = (0.5 + np.outer(STRIDES, np.arange(CURVES))) % 1
    order = np.argsort(knee)  # an even draw is then even in what matters most
    curves = Curves.at(knee, slope, ceiling, landing, span).pick(order)
    return curves, np.searchsorted(np.cumsum(PRIOR)[:-1], correlation[order])


@lru_cache(maxsize=128)
def _fixed_cells(span: tuple[float, float], floor: float, size: int) -> Indices:
    return _cells(*_fixed_curves(span), floor, size)


@lru_cache(maxsize=256)
def _table(tally: Tally) -> Floats:
    return log_likelihood({tally: 1}, ACCURACIES).ravel()


@cache
def _chances() -> Floats:
    """Of each score, for each cell of the table."""
    scores = range(ANSWERS + 1)
    return np.column_stack([math.comb(ANSWERS, score) * np.exp(_table((score, ANSWERS))) for score in scores])
