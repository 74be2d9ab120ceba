"""A 95% interval for accuracy when the answers on one guide are correlated."""

import math
from collections.abc import Sequence

import numpy as np

from .likelihood import PRIOR, Evidence, evidence_of, log_likelihood
from .samples import Tally, answered

TAIL = 0.025
CELLS = 160


def interval(tallies: Sequence[Tally]) -> tuple[float, float]:
    """The 95% interval for the accuracy behind these guides; (0, 1) when nothing was scored."""
    return bounds(evidence_of(answered(tallies)))


def bounds(evidence: Evidence) -> tuple[float, float]:
    """The central 95% of the posterior for accuracy, with the unknown correlation averaged out."""
    if not evidence:
        return 0.0, 1.0
    correct = sum(guides * correct for (correct, _), guides in evidence.items())
    accuracy = correct / sum(guides * scored for (_, scored), guides in evidence.items())

    # On the angle scale, accuracy = sin(angle)^2, Jeffreys' prior is flat and the standard error is at most
    # 0.5 / sqrt(guides). So the grid can close in on the data, and stays fine however much there is.
    centre = math.asin(math.sqrt(accuracy))
    reach = 3 / math.sqrt(sum(evidence.values()))
    edges = np.linspace(max(centre - reach, 0), min(centre + reach, math.pi / 2), CELLS + 1)
    fit = log_likelihood(evidence, np.sin((edges[:-1] + edges[1:]) / 2) ** 2)
    mass = np.concatenate([[0], np.cumsum(np.exp(fit - fit.max()) @ PRIOR)])
    low, high = np.sin(np.interp([TAIL, 1 - TAIL], mass / mass[-1], edges)) ** 2
    # A central interval never reaches 0 or 1, yet it must hold the score that is printed beside it.
    return min(float(low), accuracy), max(float(high), accuracy)
