"""The model of correlated answers: a guide's accuracy is drawn around the true one, and a request's around its guide's.

Both draws are from a beta distribution, so this is a beta-binomial on two levels.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from .samples import Counts, Floats, Tally

# A few requests say little about their correlation, so the prior leans to the high end of the usual range.
WITHIN_A_REQUEST = np.array([0.0001, 0.04, 0.1, 0.18, 0.28, 0.42, 0.6, 0.85, 0.99])
_REQUEST_PRIOR = np.array([0.16, 0.08, 0.1, 0.2, 0.33, 0.09, 0.027, 0.01, 0.003])
# Real guides differ less than this allows for. The thin tails let guides that disagree prove a higher correlation.
WITHIN_A_GUIDE = np.array([0.0001, 0.02, 0.05, 0.12, 0.3, 0.7])
_GUIDE_PRIOR = np.array([0.12, 0.2, 0.6, 0.065, 0.012, 0.003])
PRIOR = np.outer(_GUIDE_PRIOR, _REQUEST_PRIOR)
USUAL_GUIDE_CORRELATION = 0.05

# Accuracy is sin(angle)^2 on an even grid of angles, on which Jeffreys' prior is flat.
ANGLES = np.linspace(0, np.pi / 2, 257)
ACCURACIES = np.sin((ANGLES[:-1] + ANGLES[1:]) / 2) ** 2


class Guide(NamedTuple):
    requests: tuple[tuple[Tally, int], ...]  # how many had each tally
    novelty: float = 1.0  # under 1 where an item was asked at several sizes, since it then counts only once

    @property
    def scored(self) -> int:
        return sum(scored * times for (_, scored), times in self.requests)

    @property
    def correct(self) -> int:
        return sum(correct * times for (correct, _), times in self.requests)


# How many guides there are of each kind. Fractions let a caller ask what more of the same evidence would say.
Evidence = frozenset[tuple[Guide, float]]


def evidence_of(samples: Sequence[Counts]) -> Evidence:
    requests: dict[Hashable, list[Tally]] = defaultdict(list)
    items: dict[Hashable, list[Hashable]] = defaultdict(list)
    weights: dict[Hashable, float] = {}
    for sample in samples:
        for name, answers in sample.guides.items():
            requests[name] += answers.requests
            items[name] += answers.items
            weights.setdefault(name, sample.weight)
    found: dict[Guide, float] = defaultdict(float)
    for name, tallies in requests.items():
        novelty = len(items[name]) / sum(times**2 for times in Counter(items[name]).values())  # Kish's formula
        found[Guide(tuple(sorted(Counter(tallies).items())), round(novelty, 2))] += weights[name]
    return frozenset(found.items())


def posterior_of(evidence: Evidence) -> Floats:
    """Up to a constant, by correlation within a guide, by accuracy, and by correlation within a request."""
    total = sum((times * _of_guide(guide) for guide, times in sorted(evidence)), np.zeros(1))
    posterior: Floats = np.exp(total - total.max()) * PRIOR[:, None, :]
    return posterior


def correlations(samples: Sequence[Counts]) -> tuple[float, float]:
    """Within a guide and within a request: their posterior means, if each size has an accuracy of its own."""
    logs = np.log(PRIOR)
    for sample in samples:
        logs = logs + np.log(posterior_of(evidence_of([sample])).sum(axis=1) / PRIOR + 1e-300)
    weights = np.exp(logs - logs.max())
    weights /= weights.sum()
    return float(weights.sum(axis=1) @ WITHIN_A_GUIDE), float(weights.sum(axis=0) @ WITHIN_A_REQUEST)


@lru_cache(maxsize=256)
def _of_guide(guide: Guide) -> Floats:
    own = guide.novelty * sum((times * _of_request(tally) for tally, times in guide.requests), np.zeros(1))
    logs: Floats = np.log(_guide_accuracies() @ np.exp(np.maximum(own - own.max(), -300)))
    return logs


@lru_cache(maxsize=256)
def _of_request(tally: Tally) -> Floats:
    from scipy.special import betaln  # SciPy is slow to import, and most commands don't come here.

    correct, scored = tally
    hits, misses = (np.outer(share, 1 / WITHIN_A_REQUEST - 1) for share in (ACCURACIES, 1 - ACCURACIES))
    logs: Floats = betaln(hits + correct, misses + scored - correct) - betaln(hits, misses)
    return logs


@cache
def _guide_accuracies() -> Floats:
    """The chance of each accuracy of a guide, for each correlation and true accuracy."""
    from scipy.special import betainc

    hits, misses = (np.outer(1 / WITHIN_A_GUIDE - 1, share)[..., None] for share in (ACCURACIES, 1 - ACCURACIES))
    chances = np.diff(betainc(hits, misses, np.sin(ANGLES) ** 2))
    return np.where(chances > 1e-100, chances, 0)  # Products of tinier numbers are slow to work out.
