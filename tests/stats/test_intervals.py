from itertools import combinations_with_replacement

import numpy as np
import pytest
from scipy.special import betaln, comb, factorial

from lcbench.stats import Counts, Mark, Score, Tally, interval, proves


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
    rng, weight = np.random.default_rng(0), 1 / max(correlation, 1e-6) - 1
    tallies = [(correct, 10) for correct in rng.binomial(10, rng.beta(0.7 * weight, 0.3 * weight, 800)).tolist()]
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


def asked(*right, of=100, size=500, together=1):
    """Guides with that many right, where the misses are spread evenly over the requests."""
    guides = enumerate(right)
    marks = [Mark(g, (size, n // together), n, n * (of - k) % of >= of - k) for g, k in guides for n in range(of)]
    return Counts(size, marks, 0.125)


def height(*samples):
    return Score.of(*samples).high - Score.of(*samples).low


def test_more_questions_about_few_guides_are_worth_less_than_more_guides():
    assert height(asked(70, 70)) > 1.5 * height(asked(*[7] * 20, of=10))


def test_questions_that_share_a_request_are_worth_less():
    assert height(asked(7, 7, 7, of=10, together=10)) > 1.1 * height(asked(7, 7, 7, of=10))


def test_a_card_that_is_asked_at_several_sizes_counts_once():
    sizes = [asked(8, 8, 8, of=10, size=size) for size in (10, 14, 18, 25)]
    assert height(*sizes) == pytest.approx(height(sizes[0]), abs=0.001)


def test_two_guides_confirm_unless_they_disagree_and_one_never_does():
    ninety = Score.exactly(0.9)
    assert proves([asked(100, 100)], ninety)
    assert not proves([asked(1000, of=1000)], ninety)
    assert proves([asked(*[96] * 10)], ninety)
    assert not proves([asked(*[100] * 9, 60)], ninety)
