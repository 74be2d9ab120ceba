from dataclasses import replace

import pytest

from lcbench.models.sim import Traits
from lcbench.stats import Fit

from .simulation import Simulation, counts, steady

SIZES = tuple(25 * 2**step for step in range(8))
GEMMA = [counts(25, 10, 10, 10), counts(100, 9, 9, 8), counts(200, 5, 5, 5), counts(400, 2, 3), counts(800, 0)]


def swept(traits, trials, seed=0):
    return Simulation(traits, seed, cards=SIZES, trials=trials).found.fit


def test_reference_gemma():
    found = Fit(GEMMA).crossing(0.9)
    assert 25 < found.low < found.size < 100 < found.high < 200


@pytest.mark.parametrize(
    "traits", [Traits(point=80), Traits(point=1000, slope=3), Traits(slope=3, top=0.94), Traits(slope=4, floor=0.6)]
)
def test_closes_in_on_the_truth(traits):
    found = swept(traits, 150).crossing(0.9)
    assert traits.point / 1.5 < found.low < traits.point < found.high < traits.point * 1.5


def test_crossing_and_band_usually_cover_with_three_guides():
    traits = Traits(correlation=0.3, guide_correlation=0.05)
    fits = [swept(traits, 3, seed) for seed in range(30)]
    assert sum(found.low <= 300 <= found.high for fit in fits if (found := fit.crossing(0.9))) >= 26
    bands = [(fit.accuracy(cards), traits.accuracy(cards)) for fit in fits for cards in (280, 570, 1100)]
    assert sum(band.low <= truth <= band.high for band, truth in bands) >= 0.9 * len(bands)


@pytest.mark.parametrize("trials", [3, 300])
def test_a_cliff_could_be_anywhere_between_two_sizes(trials):
    found = Fit(steady(10, 10, 10, 10, 1, 1, trials=trials)).crossing(0.9)
    assert 160 < found.low < 215
    assert 370 < found.high < 420


def test_a_low_ceiling_crosses_a_low_target():
    found = Fit(steady(7, 7, 7, 6, 3, 1, trials=10)).crossing(0.6)
    assert found.low < 200 < found.high < 400


def test_one_answer_a_guide_and_a_floor_that_varies():
    hits = {25: 20, 50: 20, 100: 19, 200: 10, 400: 2}
    samples = [replace(counts(size, *[1] * k, *[0] * (20 - k), of=1), floor=10 / size) for size, k in hits.items()]
    found = Fit(samples).crossing(0.9)
    assert 50 < found.low < found.high < 200


@pytest.mark.parametrize("scores", [(10,), (10, 10, 10), (1, 1, 1), (8, 8, 8, 1), (9, 9, 9, 8, 9, 8)])
def test_none_without_a_fall_through_the_target(scores):
    assert Fit(steady(*scores)).crossing(0.9) is None


def test_none_for_a_target_that_guessing_meets():
    assert Fit(steady(10, 10, 5, 0)).crossing(0.1) is None


def test_the_same_cards_at_many_sizes_narrow_the_band_less_than_new_ones():
    def height(samples):
        band = Fit(samples).accuracy(13)
        return band.high - band.low

    fresh = [counts(size, 6, 6, 6) for size in range(10, 18)]
    grown = [replace(one, marks=[m._replace(guide=m.guide[1], item=m.item[1]) for m in one.marks]) for one in fresh]
    assert height(grown) > 1.4 * height(fresh)


def test_a_model_that_abstains_ends_under_the_guessing_floor():
    assert Fit(steady(10, 8, 2, 0, 0, trials=10)).accuracy(400).high < 0.08


@pytest.mark.parametrize("plateau", [4, 5, 6, 7])
def test_a_plateau_may_lie_at_any_height(plateau):
    band = Fit(steady(10, 10, 10, *[plateau] * 5, trials=20)).accuracy(1600)
    assert band.value == pytest.approx(plateau / 10, abs=0.02)
