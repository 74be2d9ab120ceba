"""The package works these out itself, since SciPy is slow to import."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import isotonic_regression
from scipy.special import betaln

from lcbench.stats.isotonic import non_increasing
from lcbench.stats.likelihood import CORRELATIONS, log_likelihood


@given(st.lists(st.tuples(st.floats(0, 1), st.integers(1, 1000)), min_size=1, max_size=12))
def test_the_non_increasing_fit(points):
    values, weights = zip(*points, strict=True)
    expected = isotonic_regression(values, weights=weights, increasing=False).x
    assert non_increasing(values, weights) == pytest.approx(expected)


def test_the_beta_binomial_likelihood():
    evidence, accuracies = {(0, 10): 1.0, (7, 10): 2.5, (7, 9): 1.0, (950, 1000): 3.0}, np.array([1e-6, 0.5, 0.999])
    hits, misses = (np.outer(share, 1 / CORRELATIONS - 1) for share in (accuracies, 1 - accuracies))
    expected = sum(
        guides * (betaln(hits + correct, misses + scored - correct) - betaln(hits, misses))
        for (correct, scored), guides in evidence.items()
    )
    assert log_likelihood(evidence, accuracies) == pytest.approx(expected)
