"""The size at which the fitted accuracy curve meets the target."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .confirmation import passing_size
from .posterior import Posterior, fit
from .samples import Floats, Sample, by_size

# A curve may bend this many times below the smallest size tested, or above the largest.
MARGIN = 8
# The probability that the crossing lies among the tested sizes must reach this before it is reported.
SHOWN = 0.7


@dataclass(frozen=True)
class Crossing:
    size: float
    low: float
    high: float


def crossing(samples: Sequence[Sample], target: float) -> Crossing | None:
    """The fitted size at which accuracy meets the target, with a 95% interval; None if the data show none."""
    samples = by_size(samples)
    passing = passing_size(samples, target)
    if passing is None or passing == samples[-1].size:
        return None
    smallest, largest = samples[0].size, samples[-1].size
    posterior = fit(samples, (smallest / MARGIN, largest * MARGIN))
    logs = log_crossings(posterior, samples, target)
    if posterior.weights[(logs >= np.log(smallest)) & (logs <= np.log(largest))].sum() < SHOWN:
        return None
    return summarise(logs, posterior.weights)


def log_crossings(posterior: Posterior, samples: Sequence[Sample], target: float) -> Floats:
    """Where each curve meets the target, for samples in order of size."""
    # The floor may vary with size; the one near a curve's knee is the one that matters.
    log_sizes = np.log([sample.size for sample in samples])
    floors = np.interp(posterior.curves.log_knee, log_sizes, [sample.floor for sample in samples])
    return posterior.curves.log_crossing(target, floors)


def summarise(logs: Floats, weights: Floats) -> Crossing:
    """The median and central 95% of the crossing, over the curves that have one."""
    crosses = np.isfinite(logs)
    logs, weights = logs[crosses], weights[crosses]
    order = np.argsort(logs)
    mass = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
    size, low, high = np.exp(np.interp([0.5, 0.025, 0.975], mass, logs[order]))
    return Crossing(float(size), float(low), float(high))
