from functools import cache
from itertools import combinations_with_replacement

import numpy as np
import pytest
from scipy.special import betaln, comb, factorial

from lcbench.stats import Tally, interval

from .simulation import guides


def width(tallies: list[Tally]) -> float:
    low, high = interval(tallies)
    return high - low


@pytest.mark.parametrize("trials", [3, 4])
def test_exact_coverage_over_every_possible_outcome(trials: int) -> None:
    outcomes = list(combinations_with_replacement(range(11), trials))
    low, high = np.array([interval([(k, 10) for k in outcome]) for outcome in outcomes]).T
    counts = np.array([np.bincount(outcome, minlength=11) for outcome in outcomes])
    orders = factorial(trials) / factorial(counts).prod(axis=1)
    truth = np.linspace(0.125, 0.995, 871)
    covered = (low[:, None] <= truth) & (truth <= high[:, None])
    k = np.arange(11)[:, None]
    for correlation in (1e-6, 0.1, 0.2, 0.3):
        a, b = truth * (1 / correlation - 1), (1 - truth) * (1 / correlation - 1)
        one_guide = np.log(comb(10, k)) + betaln(a + k, b + 10 - k) - betaln(a, b)
        chances = orders[:, None] * np.exp(counts @ one_guide)
        assert chances.sum(axis=0) == pytest.approx(1, abs=1e-4)
        assert (chances * covered).sum(axis=0).min() >= 0.92


@pytest.mark.parametrize("correlation", [0, 0.1, 0.7])
def test_many_guides_override_the_prior_on_correlation(correlation: float) -> None:
    tallies = guides(np.random.default_rng(0), 0.7, 800, correlation)
    oracle = 2 * 1.96 * np.sqrt(0.7 * 0.3 * (1 + 9 * correlation) / 8000)
    assert width(tallies) == pytest.approx(oracle, rel=0.12)


def test_single_answers_give_a_binomial_interval() -> None:
    wilson = (0.711, 0.867)
    assert interval([(1, 1)] * 80 + [(0, 1)] * 20) == pytest.approx(wilson, abs=0.01)


def test_guides_that_disagree_widen_the_interval() -> None:
    assert width([(10, 10), (0, 10)] * 3) > 1.5 * width([(5, 10)] * 6)


@pytest.mark.parametrize(
    "tallies",
    [[(1, 1)], [(0, 10)], [(10, 10)] * 2, [(3, 3), (40, 100), (0, 1)], [(999, 1000)], [(10, 10)] * 10_000],
)
def test_holds_the_score_and_treats_hits_and_misses_alike(tallies: list[Tally]) -> None:
    low, high = interval(tallies)
    assert 0 <= low <= sum(k for k, _ in tallies) / sum(n for _, n in tallies) <= high <= 1
    assert low < high
    assert interval([(n - k, n) for k, n in tallies]) == pytest.approx((1 - high, 1 - low), abs=1e-6)


def test_nothing_scored_says_nothing() -> None:
    assert interval([]) == interval([(0, 0)]) == (0, 1)
    assert interval([(7, 10), (0, 0)]) == interval([(7, 10)])


def test_impossible_tally() -> None:
    with pytest.raises(ValueError, match="11 correct answers out of 10"):
        interval([(11, 10)])


@pytest.mark.parametrize("accuracy", [0.5, 0.8, 0.9])
def test_answers_asked_apart_get_a_narrower_interval_that_still_covers(accuracy):
    rng, bounds = np.random.default_rng(0), cache(interval)
    sweeps = [tuple(sorted(guides(rng, accuracy, 3, 0.15))) for _ in range(2000)]
    separate_requests, together = (np.array([bounds(sweep, flag) for sweep in sweeps]) for flag in (True, False))
    assert np.mean((separate_requests[:, 0] <= accuracy) & (accuracy <= separate_requests[:, 1])) >= 0.92
    assert np.diff(separate_requests).mean() < 0.9 * np.diff(together).mean()
