"""The paired interval and the stopping rule of `compare`, on simulated answers."""

import numpy as np
import pytest

from benchmarks.compare import GARBLING, LOSSES, error_rates
from lcbench.stats.sequential import PairedGains, guides_to_pass, judge


def bounds(gains, answers=10):
    low, high = PairedGains([answers] * np.shape(gains)[-1], gains).interval
    return low[..., -1], high[..., -1]


def first_pass(answers, margin=0.05, headroom=0.875, gain=0):
    passes, _, _ = judge([PairedGains(answers, [gain] * len(answers))], margin, headroom)
    return passes.argmax() + 1 if passes.any() else None


@pytest.mark.parametrize("guides", [3, 6, 10, 30])
@pytest.mark.parametrize("correlation", [0.001, 0.3])
@pytest.mark.parametrize(("before", "after"), [(0.9, 0.9), (0.99, 0.9), (0.99, 0.82), (0.9, 0.6), (0.5, 0.5)])
def test_the_interval_covers_the_true_difference(guides, correlation, before, after):
    random, weight = np.random.default_rng(7), 1 / correlation - 1
    old, new = (random.binomial(10, random.beta(p * weight, (1 - p) * weight, (4000, guides))) for p in (before, after))
    low, high = bounds(new - old)
    assert np.mean((low <= after - before) & (after - before <= high)) >= 0.93


def test_agreement_and_a_single_guide_prove_little():
    assert bounds([-10]) == bounds([0]) == (-1, 1)
    assert bounds([0] * 3)[1] > 0.1 > 0.02 > bounds([0] * 30)[1] > 0


def test_the_interval_is_mirrored_when_the_runs_change_places():
    gains = np.random.default_rng(0).choice([0, 0, 0, 0, -1, -5, 2], (200, 9))
    (low, high), (other_low, other_high) = bounds(gains), bounds(-gains)
    assert np.allclose([low, high], [-other_high, -other_low])


@pytest.mark.parametrize("answers", [10, 11])
def test_fifteen_losses_and_no_gain_are_harm_unless_in_one_or_two_guides(answers):
    random = np.random.default_rng(0)
    spread = np.array([random.multinomial(15, random.dirichlet([0.3] * 9)) for _ in range(3000)])
    spread = spread[spread.max(1) <= answers]
    assert set((spread > 0).sum(1)) >= {2, 3, 4, 5, 6, 7}
    assert ((bounds(-spread, answers)[1] < 0) == ((spread > 0).sum(1) > 2)).all()


@pytest.mark.parametrize(
    ("kind", "accuracy", "answers"),
    [*((kind, 0.9, 10) for kind in LOSSES), *((kind, 0.5, 10) for kind in GARBLING), ("the same model", 1.0, 1)],
)
def test_it_seldom_errs_either_way(kind, accuracy, answers):
    fails, passes, _ = error_rates(kind, accuracy, 0.3, draws=3000 // answers, answers=answers, seed=7)
    assert max(fails, passes) <= 0.05


@pytest.mark.parametrize("margin", [0.02, 0.1, 0.3])
def test_other_margins_keep_the_rates(margin):
    fails, passes, _ = error_rates("the same model", 1.0, 0.3, draws=400, margin=margin, seed=7)
    assert max(fails, passes) <= 0.05


@pytest.mark.parametrize(("margin", "rate"), [(0.02, 0.04), (0.05, 0.1), (0.1, 0.1), (0.3, 0.3)])
@pytest.mark.parametrize("gain", [0, 3])
def test_no_pass_comes_before_a_garbled_guide_would_have_shown(margin, rate, gain):
    guides = first_pass([30] * 200, margin, gain=gain)
    assert guides == guides_to_pass(margin)
    assert 0.01 < (1 - rate) ** guides < 0.05


def test_small_guides_and_an_unsure_baseline_take_more():
    assert 0.95 ** first_pass([1] * 200) < 0.05
    assert first_pass([10] * 200, headroom=0.3) > 1.5 * first_pass([10] * 200)
    # Five guides hold nearly all of these answers, so a fault of whole guides has had five chances to matter.
    assert first_pass([100] * 5 + [1] * 40) is None
