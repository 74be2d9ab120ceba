import numpy as np
import pytest

from lcbench.stats import Counts, crossing
from lcbench.stats.posterior import fit

from .simulation import FLOOR, GEMMA, SIZES, logistic, steady, sweep


def test_reference_gemma() -> None:
    found = crossing(GEMMA[::-1], 0.9)
    assert found and 25 < found.low < found.size < 100 < found.high < 200


@pytest.mark.parametrize(
    ("point", "curve"),
    [
        (80, logistic(80, 2.2)),
        (1000, logistic(1000, 3)),
        (300, logistic(300, 3, top=0.94)),
        (300, logistic(300, 4, bottom=0.6)),
    ],
)
def test_closes_in_on_the_truth(point: int, curve: np.ndarray) -> None:
    found = crossing(sweep(np.random.default_rng(0), curve, 1000), 0.9)
    assert found and point / 1.4 < found.low < point < found.high < point * 1.4


def test_usually_covers_with_three_trials() -> None:
    rng = np.random.default_rng(0)
    fits = [crossing(sweep(rng, logistic(300, 2.2), 3), 0.9) for _ in range(40)]
    assert sum(found.low <= 300 <= found.high for found in fits if found) >= 35


@pytest.mark.parametrize("trials", [3, 1000])
def test_a_cliff_could_be_anywhere_between_two_sizes(trials: int) -> None:
    found = crossing(steady(10, 10, 10, 10, 1, 1, trials=trials), 0.9)
    assert found and 170 < found.low < 215 and 370 < found.high < 420


def test_a_low_ceiling_crosses_a_low_target() -> None:
    found = crossing(steady(7, 7, 7, 6, 3, 1, trials=10), 0.6)
    assert found and found.low < 200 < found.high < 400


def test_one_answer_a_guide_and_a_floor_that_varies() -> None:
    hits = {25: 20, 50: 20, 100: 19, 200: 10, 400: 2}
    samples = [Counts(size, [(1, 1)] * k + [(0, 1)] * (20 - k), 10 / size) for size, k in hits.items()]
    found = crossing(samples, 0.9)
    assert found and 50 < found.low < found.high < 200


@pytest.mark.parametrize("scores", [(), (10,), (10, 10, 10), (1, 1, 1), (8, 8, 8, 1), (9, 9, 9, 8, 9, 8)])
def test_none_without_a_fall_through_the_target(scores: tuple[int, ...]) -> None:
    assert crossing(steady(*scores), 0.9) is None


def test_none_for_a_target_that_guessing_meets() -> None:
    assert crossing(steady(10, 10, 5, 0), 0.1) is None


def test_the_posterior_predicts_an_untested_size() -> None:
    curve = logistic(300, 2.2)
    samples = sweep(np.random.default_rng(0), curve, 50)
    posterior = fit([sample for sample in samples if sample.size != 400], (5, 20_000))
    predicted = [(posterior.weights * posterior.curves.accuracy(size, FLOOR)).sum() for size in SIZES]
    assert predicted == pytest.approx(curve, abs=0.08)


def test_the_posterior_starts_as_the_prior() -> None:
    weights = fit([], (5, 20_000)).weights
    assert np.allclose(weights, 1 / weights.size)
