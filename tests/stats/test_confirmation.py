import numpy as np
import pytest

from lcbench.stats import Counts, PassingSize, baseline, effective

from .simulation import FLOOR, GEMMA, steady, sweep


def test_three_perfect_trials_pass_but_do_not_confirm() -> None:
    result = effective(GEMMA, 0.9)
    assert (result.size, result.confirmed, result.confirmed_size) == (25, False, None)


@pytest.mark.parametrize("scores", [(10,), (10, 10, 2), (10, 10, 8)])
def test_more_trials_is_just_enough(scores: tuple[int, ...]) -> None:
    samples = steady(*scores)
    result = effective(samples, 0.9)
    assert result.size and result.more_trials and result.more_trials <= 7
    extra = [(10, 10)] * result.more_trials
    assert effective([*samples, Counts(result.size, extra, FLOOR)], 0.9).confirmed
    assert not effective([*samples, Counts(result.size, extra[1:], FLOOR)], 0.9).confirmed


def test_larger_sizes_support_smaller_ones_but_never_the_reverse() -> None:
    result = effective(steady(10, 10, 10, 10, 10, 1), 0.9)
    assert (result.size, result.confirmed, result.confirmed_size) == (400, False, 100)
    lopsided = [Counts(25, [(10, 10)] * 500, FLOOR), Counts(50, [(10, 10)], FLOOR)]
    assert effective(lopsided, 0.9).confirmed_size == 25


def test_a_perfect_model_is_confirmed() -> None:
    assert effective(steady(10, 10, trials=8), 0.9) == PassingSize(50, True, 50, None)


def test_no_number_of_trials_confirms_a_score_on_the_target() -> None:
    assert effective(steady(9), 0.9) == PassingSize(25, False, None, None)
    assert effective(steady(10), 1.0) == PassingSize(25, False, None, None)


def test_nothing_passes() -> None:
    for samples in ([], steady(5, 4), [Counts(25, [(0, 0)], FLOOR)]):
        assert effective(samples, 0.9) == PassingSize(None, False, None, None)


def test_a_flat_85_is_seldom_confirmed_at_90() -> None:
    rng = np.random.default_rng(0)
    results = [effective(sweep(rng, [0.85] * 9, 3, correlation=0.3), 0.9) for _ in range(250)]
    assert np.mean([result.confirmed_size is not None for result in results]) < 0.05


def test_baseline_pools_an_unlucky_start_and_ignores_the_fall() -> None:
    assert baseline(steady(8, 7, 2)[::-1]) == pytest.approx(0.8)
    assert baseline(steady(7, 9, 2)) == pytest.approx(0.8)


def test_bad_input() -> None:
    with pytest.raises(ValueError, match="at least one scored answer"):
        baseline([])
    with pytest.raises(ValueError, match="target must be from 0 to 1"):
        effective(GEMMA, 90)
