"""How likely each accuracy curve is, given the answers so far."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .curves import Curves
from .likelihood import PRIOR, PRIOR_APART, evidence_of, log_likelihood
from .samples import Counts, Floats, in_separate_requests

# Cells along the knee, slope, ceiling and landing.
GRID = (36, 10, 10, 4)
ZOOMS = 2
NEGLIGIBLE = 0.001

# No real curve is exactly logistic. Past this many answers at one size, more would only measure the misfit.
MOST_ANSWERS = 500

# Likelihoods are tabulated by accuracy = sin(angle)^2, finest near 0 and 1, where they change fastest.
LEVELS = 256
ANGLE_STEP = np.pi / 2 / LEVELS
ACCURACIES = np.sin((np.arange(LEVELS) + 0.5) * ANGLE_STEP) ** 2


@dataclass(frozen=True)
class Posterior:
    """Curves and their probabilities. `curves.accuracy` predicts any size, to choose the next one to test."""

    curves: Curves
    weights: Floats  # of shape GRID, summing to 1


def fit(samples: Sequence[Counts], span: tuple[float, float]) -> Posterior:
    """The posterior over curves whose knee lies within `span`; with no samples, the prior."""
    tables = [_table(sample) for sample in samples]
    edges = [np.linspace(0, 1, cells + 1) for cells in GRID]
    for _ in range(ZOOMS + 1):
        # Cells are equal in prior probability, so a curve's weight is its likelihood.
        curves = Curves.from_prior([(axis[:-1] + axis[1:]) / 2 for axis in edges], span)
        weights = _weigh(curves, samples, tables)
        closer = [_zoom(axis, weights, index) for index, axis in enumerate(edges)]
        if all(np.ptp(new) > 0.7 * np.ptp(old) for new, old in zip(closer, edges, strict=True)):
            break
        edges = closer
    return Posterior(curves, weights)


def _table(sample: Counts) -> Floats:
    weight = MOST_ANSWERS / max(sample.scored, MOST_ANSWERS)
    table = log_likelihood(evidence_of(sample.tallies, weight), ACCURACIES)
    shifted: Floats = table - table.max()
    return shifted


def _weigh(curves: Curves, samples: Sequence[Counts], tables: Sequence[Floats]) -> Floats:
    # All sizes share one correlation, so it is averaged out last.
    total = np.zeros((*GRID, len(PRIOR)))
    for sample, table in zip(samples, tables, strict=True):
        angles = np.arcsin(np.sqrt(curves.accuracy(sample.size, sample.floor)))
        total += table.take((angles / ANGLE_STEP).astype(np.intp), axis=0, mode="clip")
    weights: Floats = np.exp(np.maximum(total - total.max(), -60)).reshape(-1, len(PRIOR)) @ (
        PRIOR_APART if in_separate_requests(samples) else PRIOR
    )
    return (weights / np.sum(weights)).reshape(GRID)


def _zoom(edges: Floats, weights: Floats, axis: int) -> Floats:
    """As many cells again, over the part of one axis that holds the probability and a cell either side."""
    mass = np.moveaxis(weights, axis, 0).reshape(GRID[axis], -1).sum(axis=1).cumsum()
    first, last = np.searchsorted(mass, [NEGLIGIBLE, 1 - NEGLIGIBLE])
    return np.linspace(edges[max(first - 1, 0)], edges[min(last + 2, GRID[axis])], len(edges))
