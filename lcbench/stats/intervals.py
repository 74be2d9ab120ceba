"""A 95% interval for accuracy when the answers on one guide are correlated."""

import math
from collections.abc import Sequence

import numpy as np

from .likelihood import PRIOR, PRIOR_APART, Evidence, evidence_of, log_likelihood
from .samples import Floats, Tally, answered

TAIL = 0.025
CELLS = 160
# Counts move in steps, and coverage dips between them. So each bound moves this much of an answer outwards.
# 0 would give Jeffreys' interval and 0.5 Clopper and Pearson's, which is wider than it needs to be.
CONTINUITY = 0.15


def interval(tallies: Sequence[Tally], separate_requests: bool = False) -> tuple[float, float]:
    """The 95% interval for the accuracy behind these guides; (0, 1) when nothing was scored."""
    return bounds(evidence_of(answered(tallies)), separate_requests)


def bounds(evidence: Evidence, separate_requests: bool = False, tail: float = TAIL) -> tuple[float, float]:
    """The posterior for accuracy without a `tail` at each end, with the unknown correlation averaged out."""
    if not evidence:
        return 0.0, 1.0
    correct = sum(guides * correct for (correct, _), guides in evidence.items())
    accuracy = correct / sum(guides * scored for (_, scored), guides in evidence.items())

    # On the angle scale, accuracy = sin(angle)^2, Jeffreys' prior is flat and the standard error is at most
    # 0.5 / sqrt(guides). So the grid can close in on the data, and stays fine however much there is.
    centre = math.asin(math.sqrt(accuracy))
    reach = 3 / math.sqrt(sum(evidence.values()))
    edges = np.linspace(max(centre - reach, 0), min(centre + reach, math.pi / 2), CELLS + 1)
    grid = np.sin((edges[:-1] + edges[1:]) / 2) ** 2
    fit = log_likelihood(evidence, grid)
    posterior = np.exp(fit - fit.max()) @ (PRIOR_APART if separate_requests else PRIOR)
    tilt = (grid / (1 - grid)) ** CONTINUITY
    low, high = _quantile(posterior / tilt, edges, tail), _quantile(posterior * tilt, edges, 1 - tail)
    # A central interval never reaches 0 or 1, yet it must hold the score that is printed beside it.
    return min(low, accuracy), max(high, accuracy)


def _quantile(weights: Floats, edges: Floats, share: float) -> float:
    mass = np.concatenate([[0], np.cumsum(weights)])
    return math.sin(np.interp(share * mass[-1], mass, edges)) ** 2
