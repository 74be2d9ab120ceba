"""Does the search end on a true verdict? It runs on known curves, with its stopping rule in force.

The rules were tuned on seeds under 200, with a slope of 2.2.
"""

from collections.abc import Iterable, Iterator
from statistics import fmean, median

from benchmarks.figure import Figure
from lcbench.models.sim import Traits, traits_of
from lcbench.stats import Score
from tests.stats.simulation import Simulation

SEEDS = range(10_000, 10_060)
WORST = "correlation=0.3,guide_correlation=0.05"
CURVES = ("point=80", "point=300", "point=1000", "point=150,slope=1.5", "point=500,slope=4,top=0.97", "cliff,point=230")
# Models that must not pass, with the options that they are judged by.
FALLING_SHORT: dict[str, dict[str, object]] = {
    "plateau": {},
    "plateau,top=0.89": {"cards": (100,), "require_cards": 100},
    "plateau,top=0.85": {"cards": (100,), "require_cards": 100},
}


def run() -> Iterator[Figure]:
    for curve in CURVES:
        yield from _on_a_curve(curve, traits_of(curve))
    for curve in ("point=110", "point=500,slope=4,top=0.97"):
        yield from _on_a_curve(f"{curve}, at the highest correlations", traits_of(f"{curve},{WORST}"), is_worst=True)
    for name, options in FALLING_SHORT.items():
        for together in (True, False):
            runs = (Simulation(traits_of(f"{name},{WORST}"), seed, together=together, **options) for seed in SEEDS)
            case = f"{name}, {'together' if together else 'separately'}{', as a gate' * bool(options)}"
            yield Figure(f"simulated wrong pass, {case}", _percent(one.found.confirmed for one in runs), "%", at_most=5)
    for curve in CURVES[:3]:
        traits = traits_of(curve)
        runs = [Simulation(traits, seed, "limit") for seed in SEEDS]
        hits = _percent((fit := one.found.crossing) and 1 / 1.5 <= fit.size / traits.point <= 1.5 for one in runs)
        yield Figure(f"simulated limit within a factor of 1.5, {curve}", hits, "%", at_least=90)
        yield Figure(f"simulated limit, cards read, {curve}", median(one.read for one in runs), "cards")


def _on_a_curve(name: str, traits: Traits, *, is_worst: bool = False) -> Iterator[Figure]:
    runs = [Simulation(traits, seed) for seed in SEEDS]
    found, point = [one.found for one in runs], traits.point
    near = _percent(point / 2 <= (one.confirmed or 0) <= point for one in found)
    yield Figure(f"simulated confirmed within a factor of two, {name}", near, "%", at_least=None if is_worst else 90)
    yield Figure(
        f"simulated wrong pass, {name}", _percent((one.confirmed or 0) > point for one in found), "%", at_most=5
    )
    yield Figure(f"simulated searches that the budget ended, {name}", _percent(not one.settled for one in runs), "%")
    yield Figure(f"simulated fewest sizes, {name}", min(len(one.sizes) for one in found), at_least=10)
    scores = [(Score.of(sample), traits.accuracy(sample.size)) for one in found for sample in one.samples]
    bands = [(one.fit.accuracy(s.size), traits.accuracy(s.size)) for one in found for s in one.samples]
    for what, pairs in (("intervals", scores), ("bands", bands)):
        covered = _percent(score.low <= truth <= score.high for score, truth in pairs)
        yield Figure(f"simulated coverage of {what}, {name}", covered, "%", at_least=93)
    covered = _percent(one.crossing.low <= point <= one.crossing.high for one in found if one.crossing)
    yield Figure(f"simulated coverage of the crossing, {name}", covered, "%", at_least=93)


def _percent(outcomes: Iterable[object]) -> float:
    return 100 * fmean(map(bool, outcomes))
