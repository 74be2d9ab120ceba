"""Do the error bars hold? Simulated sweeps, with answers correlated within a request and within a guide."""

from collections.abc import Iterator
from itertools import product
from statistics import fmean

from benchmarks.figure import Figure
from lcbench.models.sim import Traits
from lcbench.stats import Score
from tests.stats.simulation import Simulation

ACCURACIES = (0.2, 0.5, 0.7, 0.85, 0.95)
CORRELATIONS = ((0.3, 0.05),)  # within a request and within a guide: the highest that are allowed for
SEEDS = range(10_000, 10_400)


def run() -> Iterator[Figure]:
    for trials, together, (request, guide) in product((3, 10), (True, False), CORRELATIONS):
        covered, heights = [], []
        for accuracy in ACCURACIES:
            traits = Traits(top=accuracy, point=None, correlation=request, guide_correlation=guide)
            sweeps = (Simulation(traits, seed, together=together, cards=(100,), trials=trials) for seed in SEEDS)
            scores = [Score.of(*sweep.found.samples) for sweep in sweeps]
            covered.append(fmean(score.low <= accuracy <= score.high for score in scores))
            heights.append(fmean(score.high - score.low for score in scores))
        case = f"{trials} trials {'together' if together else 'separately'}, correlations {request:g} and {guide:g}"
        yield Figure(f"simulated coverage at the worst accuracy, {case}", 100 * min(covered), "%", at_least=93)
        yield Figure(f"simulated mean height, {case}", 100 * fmean(heights), "points")
