"""The fitted curve: how likely each accuracy curve is, its band, and where it meets a target."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .curves import Curves
from .intervals import TAIL, Score
from .isotonic import passing_size
from .likelihood import correlations
from .samples import Counts, Floats

# Cells along the knee, slope, ceiling and landing.
GRID = (36, 10, 14, 4)
ZOOMS = 2
NEGLIGIBLE = 0.001
# A curve may bend this many times below the smallest size tested, or above the largest.
MARGIN = 8
# No real curve is exactly logistic. Each size may stray from it as far as the mean of this many answers would.
MISFIT = 500
# Between the answers about one card at two sizes. A real model showed 0.5 to 0.7 for a doubling.
WITHIN_AN_ITEM = 0.7
# The probability that the crossing lies among the tested sizes must reach this before it is reported.
SHOWN = 0.6
LEAST_FALL = 0.03


@dataclass(frozen=True)
class Crossing:
    size: float
    low: float
    high: float


@dataclass(frozen=True)
class Fit:
    samples: Sequence[Counts]  # smallest first, and none empty

    def accuracy(self, size: float) -> Score:
        """The curve and its 95% band."""
        curves, weights = self._posterior
        return Score(*_quantiles(self._at(curves, size), weights, [0.5, TAIL, 1 - TAIL]))

    def reach(self, target: float, shares: Sequence[float]) -> list[float]:
        """Quantiles of the size up to which it meets the target. They are far out if it always or never does."""
        logs = self._log_crossings(target).clip(-20, 40)
        return [float(np.exp(log)) for log in _quantiles(logs, self._posterior[1], shares)]

    def crossing(self, target: float) -> Crossing | None:
        """The size at which accuracy meets the target, with a 95% interval. None if the data show none."""
        samples, passing = self.samples, passing_size(self.samples, target)
        if passing is None or passing == samples[-1].size or not self.falls:
            return None
        (curves, weights), logs = self._posterior, self._log_crossings(target)
        if weights[(logs >= np.log(samples[0].size)) & (logs <= np.log(samples[-1].size))].sum() < SHOWN:
            return None
        crosses = np.isfinite(logs)
        middle, low, high = _quantiles(logs[crosses], weights[crosses], [0.5, TAIL, 1 - TAIL])
        # A curve stands for its whole cell of the grid, which shows on a cliff.
        blur = float(np.diff(curves.log_knee.ravel())[0]) / 2
        return Crossing(*map(float, np.exp([middle, low - blur, high + blur])))

    @cached_property
    def falls(self) -> bool:
        """Whether accuracy surely falls from the smallest size to the largest."""
        curves, weights = self._posterior
        first, last = (self._at(curves, sample.size) for sample in (self.samples[0], self.samples[-1]))
        return _quantiles(first - last, weights, [TAIL])[0] > LEAST_FALL

    def _at(self, curves: Curves, size: float) -> Floats:
        return curves.accuracy(size, float(self._floor(np.log(size))))

    def _floor(self, log_sizes: Floats) -> Floats:
        # A model that abstains or garbles its replies can end up under what guessing would get.
        last = self.samples[-2:]
        share = min(1, sum(s.correct for s in last) / max(1e-9, sum(s.floor * s.scored for s in last)))
        return np.interp(log_sizes, np.log([s.size for s in self.samples]), [share * s.floor for s in self.samples])

    def _log_crossings(self, target: float) -> Floats:
        # The floor may vary with size; the one near a curve's knee is the one that matters.
        curves, _ = self._posterior
        return curves.log_crossing(target, self._floor(curves.log_knee))

    @cached_property
    def _posterior(self) -> tuple[Curves, Floats]:
        """Curves and their probabilities, on a grid that closes in on the likely ones."""
        span = (self.samples[0].size / MARGIN, self.samples[-1].size * MARGIN)
        whitening = np.linalg.inv(np.linalg.cholesky(_covariance(self.samples)))
        edges = [np.linspace(0, 1, cells + 1) for cells in GRID]
        for _ in range(ZOOMS + 1):
            # Cells are equal in prior probability, so a curve's weight is its likelihood.
            curves = Curves.from_prior([(axis[:-1] + axis[1:]) / 2 for axis in edges], span)
            residuals = np.array([_residual(s.accuracy, self._at(curves, s.size)) for s in self.samples])
            deviance = ((whitening @ residuals.reshape(len(residuals), -1)) ** 2).sum(axis=0).reshape(GRID)
            weights = np.exp(np.maximum(deviance.min() - deviance, -120) / 2)
            weights /= weights.sum()
            closer = [_zoom(axis, weights, index) for index, axis in enumerate(edges)]
            if all(np.ptp(new) > 0.7 * np.ptp(old) for new, old in zip(closer, edges, strict=True)):
                break
            edges = closer
        return curves, weights


def _residual(seen: float, expected: Floats) -> Floats:
    """The deviance residual of a mean. For independent answers, its square gives the binomial likelihood."""
    expected = expected.clip(1e-6, 1 - 1e-6)
    shares = ((seen, expected), (1 - seen, 1 - expected))
    divergence = sum((share * np.log(share / chance) for share, chance in shares if share), np.zeros(1))
    residual: Floats = np.copysign(np.sqrt(2 * np.abs(divergence)), seen - expected)
    return residual


def _covariance(samples: Sequence[Counts]) -> Floats:
    """Of the sizes' mean scores, in units of one answer's variance: the mean correlation over all pairs of answers."""
    of_guide, of_request = correlations(samples)
    guides = _pairs([[mark.guide for mark in sample.marks] for sample in samples])
    items = _pairs([[(mark.guide, mark.item) for mark in sample.marks] for sample in samples])
    requests = np.array([sum(n**2 for guide in s.guides.values() for _, n in guide.requests) for s in samples])
    answers = np.array([sample.scored for sample in samples])
    within = WITHIN_AN_ITEM * items + np.diag(of_request * (requests - answers) + (1 - WITHIN_AN_ITEM) * answers)
    total: Floats = (of_guide * guides + (1 - of_guide) * within) / np.outer(answers, answers)
    return total + np.eye(len(samples)) / MISFIT


def _pairs(groups: Sequence[Sequence[Hashable]]) -> Floats:
    """For each two groups, the pairs of their members that are equal."""
    counts = [Counter(group) for group in groups]
    return np.array([[sum(one[key] * other[key] for key in one.keys() & other) for other in counts] for one in counts])


def _quantiles(values: Floats, weights: Floats, shares: Sequence[float]) -> list[float]:
    likely = weights > 1e-9
    values, weights = values[likely], weights[likely]
    order = np.argsort(values)
    mass = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
    return [float(value) for value in np.interp(shares, mass, values[order])]


def _zoom(edges: Floats, weights: Floats, axis: int) -> Floats:
    """As many cells again, over the part of one axis that holds the probability and a cell either side."""
    mass = np.moveaxis(weights, axis, 0).reshape(GRID[axis], -1).sum(axis=1).cumsum()
    first, last = np.searchsorted(mass, [NEGLIGIBLE, 1 - NEGLIGIBLE])
    return np.linspace(edges[max(first - 1, 0)], edges[min(last + 2, GRID[axis])], len(edges))
