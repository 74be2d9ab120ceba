"""The size at which the fitted accuracy curve meets the target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .intervals import TAIL, bounds
from .isotonic import passing_size
from .likelihood import evidence_of, pooled
from .posterior import Posterior, fit
from .samples import Counts, Floats, by_size, in_separate_requests

# A curve may bend this many times below the smallest size tested, or above the largest.
MARGIN = 8
# The probability that the crossing lies among the tested sizes must reach this before it is reported.
SHOWN = 0.6


@dataclass(frozen=True)
class Crossing:
    size: float
    low: float
    high: float


def crossing(samples: Sequence[Counts], target: float) -> Crossing | None:
    """The fitted size at which accuracy meets the target, with a 95% interval; None if the data show none."""
    samples = by_size(samples)
    passing = passing_size(samples, target)
    if passing is None or passing == samples[-1].size or not _falls(samples):
        return None
    smallest, largest = samples[0].size, samples[-1].size
    posterior = fit(samples, (smallest / MARGIN, largest * MARGIN))
    logs = log_crossings(posterior, samples, target)
    if posterior.weights[(logs >= np.log(smallest)) & (logs <= np.log(largest))].sum() < SHOWN:
        return None
    return summarise(posterior, logs)


def log_crossings(posterior: Posterior, samples: Sequence[Counts], target: float) -> Floats:
    """Where each curve meets the target, for samples in order of size."""
    # The floor may vary with size; the one near a curve's knee is the one that matters.
    log_sizes = np.log([sample.size for sample in samples])
    floors = np.interp(posterior.curves.log_knee, log_sizes, [sample.floor for sample in samples])
    return posterior.curves.log_crossing(target, floors)


def summarise(posterior: Posterior, logs: Floats) -> Crossing:
    """The median and central 95% of the crossing, over the curves that have one."""
    crosses = np.isfinite(logs)
    logs, weights = logs[crosses], posterior.weights[crosses]
    order = np.argsort(logs)
    mass = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
    middle, low, high = np.interp([0.5, TAIL, 1 - TAIL], mass, logs[order])
    # A curve stands for its whole cell of the grid, which shows on a cliff.
    knees = posterior.curves.log_knee.ravel()
    blur = (knees[1] - knees[0]) / 2
    return Crossing(math.exp(middle), math.exp(low - blur), math.exp(high + blur))


def _falls(samples: Sequence[Counts]) -> bool:
    """Whether, split at some size, the larger guides did worse than the smaller by more than noise."""
    evidence = [evidence_of(sample.tallies) for sample in samples]
    splits, separate_requests = range(1, len(samples)), in_separate_requests(samples)
    return any(
        bounds(pooled(*evidence[i:]), separate_requests)[1] < bounds(pooled(*evidence[:i]), separate_requests)[0]
        for i in splits
    )
