"""The stopping rule of `compare`, on simulated answers."""

import pytest

from benchmarks.compare import error_rates


@pytest.mark.parametrize("kind", ["the same model", "probabilities"])
def test_it_seldom_errs_either_way(kind):
    fails, passes, guides = error_rates(kind, accuracy=0.9, correlation=0.1, draws=150)
    assert fails <= 0.05
    assert passes <= 0.05
    assert guides < 60
