"""The beta-binomial model of correlated answers, shared by the intervals and the fitted curve."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from .samples import Floats, Tally

# Guides of each tally. Fractions let a caller ask what more, or less, of the same evidence would say.
Evidence = Mapping[Tally, float]

# A few guides say little about the correlation, so the prior leans to the high end of the usual range.
# The thin tail lets many guides prove a higher one.
CORRELATIONS = np.array([0.0001, 0.03, 0.07, 0.12, 0.2, 0.3, 0.42, 0.56, 0.72, 0.88, 0.99])
PRIOR = np.array([0.13, 0.06, 0.06, 0.08, 0.18, 0.34, 0.1, 0.03, 0.012, 0.005, 0.003])
# Answers in requests of their own can't fail together as one reply can. On real models their correlation is under 0.15.
PRIOR_APART = np.array([0.19, 0.12, 0.14, 0.28, 0.19, 0.053, 0.016, 0.006, 0.003, 0.0012, 0.0008])


def evidence_of(tallies: Sequence[Tally], weight: float = 1.0) -> dict[Tally, float]:
    return {tally: weight * guides for tally, guides in Counter(tallies).items()}


def pooled(*parts: Evidence) -> dict[Tally, float]:
    total: dict[Tally, float] = {}
    for part in parts:
        for tally, guides in part.items():
            total[tally] = total.get(tally, 0.0) + guides
    return total


def log_likelihood(evidence: Evidence, accuracies: Floats) -> Floats:
    """Up to a constant: a row for each accuracy (strictly between 0 and 1), a column for each correlation."""
    from scipy.special import betaln  # SciPy is slow to import, and most commands don't come here.

    hits, misses = (np.outer(share, 1 / CORRELATIONS - 1) for share in (accuracies, 1 - accuracies))
    total: Floats = -sum(evidence.values()) * betaln(hits, misses)
    for (correct, scored), guides in evidence.items():
        total += guides * betaln(hits + correct, misses + scored - correct)
    return total
