"""Do the error bars hold? Sweeps simulated from known curves, with answers correlated within a guide."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from statistics import median

import numpy as np

from benchmarks.figure import Figure
from lcbench.analysis.assessment import Assessment, Size
from lcbench.spec import Target
from lcbench.stats import Counts, Crossing, Tally, crossing, interval

LOOKUPS = 10
TARGET = 0.9
TOP, FLOOR = 0.995, 0.125
SIZES = 25 * 2 ** np.arange(8)
ACCURACIES = (0.125, 0.2, 0.35, 0.5, 0.7, 0.8, 0.85, 0.9, 0.95, 0.98, 0.995)
CORRELATIONS = (0.0, 0.1, 0.3)
CORRELATIONS_APART = (0.0, 0.07, 0.15)
# Fewer draws where few of them repeat, and so each costs a new interval.
DRAWS = {3: 4000, 5: 3000, 10: 2500}
SWEEPS = 300
REFERENCE_CURVES = ((80, 2.2), (300, 2.2), (300, 5), (1000, 3))


def run() -> list[Figure]:
    return [*coverage(), *confirmation(), *wrong_passes(), *crossings()]


def draw(rng: np.random.Generator, accuracy: float, correlation: float, shape: tuple[int, ...]) -> np.ndarray:
    """Correct answers per guide."""
    if correlation == 0:
        return rng.binomial(LOOKUPS, accuracy, shape)
    concentration = 1 / correlation - 1
    return rng.binomial(LOOKUPS, rng.beta(accuracy * concentration, (1 - accuracy) * concentration, shape))


def tallies(correct: np.ndarray) -> tuple[Tally, ...]:
    return tuple((count, LOOKUPS) for count in sorted(correct.tolist()))


def sweep(rng: np.random.Generator, curve: np.ndarray, trials: int, correlation: float) -> list[Counts]:
    guides = [tallies(draw(rng, accuracy, correlation, (trials,))) for accuracy in curve]
    return [Counts(25 * 2**step, scores, FLOOR) for step, scores in enumerate(guides)]


def assessed(samples: Iterable[Counts], target: Target | None = None) -> Assessment:
    return Assessment({sample.size: Size(sample) for sample in samples}, target or Target(TARGET))


def settled(rng: np.random.Generator, curve: np.ndarray, correlation: float, target: Target) -> Assessment:
    """Three trials of each size, and then one guide at a time until the estimate is confirmed or given up."""
    samples = {sample.size: sample for sample in sweep(rng, curve, 3, correlation)}
    truth = dict(zip(samples, curve, strict=True))
    while (found := assessed(samples.values(), target)).estimate and (size := found.to_settle(found.estimate)):
        guide = tallies(draw(rng, truth[size], correlation, (1,)))
        samples[size] = replace(samples[size], tallies=(*samples[size].tallies, *guide))
    return found


def logistic(point: float, slope: float, top: float = TOP, bottom: float = FLOOR) -> np.ndarray:
    """Accuracy at each size, for a curve that meets the target at `point`."""
    odds = (top - TARGET) / (TARGET - bottom) * (SIZES / point) ** slope
    return bottom + (top - bottom) / (1 + odds)


def oracle_width(correct: np.ndarray, correlation: float) -> float:
    """The mean width of Wilson's interval when it is told the true correlation."""
    answers = correct.shape[1] * LOOKUPS / (1 + (LOOKUPS - 1) * correlation)
    score, z = correct.mean(axis=1) / LOOKUPS, 1.96
    half = z * np.sqrt(answers * score * (1 - score) + z**2 / 4) / (answers + z**2)
    return float(2 * half.mean())


def coverage() -> Iterator[Figure]:
    rng = np.random.default_rng(1)
    remembered = cache(interval)
    cases = [*product([False], CORRELATIONS), *product([True], CORRELATIONS_APART)]
    for (trials, draws), (separate_requests, correlation) in product(DRAWS.items(), cases):
        worst, width, oracle = 1.0, 0.0, 0.0
        for accuracy in ACCURACIES:
            correct = draw(rng, accuracy, correlation, (draws, trials))
            low, high = np.array([remembered(tallies(row), separate_requests) for row in correct]).T
            worst = min(worst, np.mean((low <= accuracy) & (accuracy <= high)))
            width += np.mean(high - low)
            oracle += oracle_width(correct, correlation)
        case = f"{trials} trials {'separately' if separate_requests else 'together'}, correlation {correlation:g}"
        yield Figure(f"simulated interval coverage at the worst accuracy, {case}", 100 * worst, "%", at_least=93)
        yield Figure(f"simulated interval width over the oracle's, {case}", width / oracle, "x")


def confirmation() -> Iterator[Figure]:
    rng = np.random.default_rng(2)
    # Lucky streaks come with high correlation, so most of the sweeps go there.
    for correlation, count in zip(CORRELATIONS, (100, 100, 400), strict=True):
        rates = []
        for trials in (3, 4, 7, 10):
            sweeps = (sweep(rng, np.full(9, 0.85), trials, correlation) for _ in range(count))
            rates.append(np.mean([assessed(one).confirmed is not None for one in sweeps]))
        name = f"simulated flat 85% confirmed at 90%, worst number of trials, correlation {correlation:g}"
        yield Figure(name, 100 * max(rates), "%", at_most=5)
    perfect = (n for n in range(1, 100) if interval([(LOOKUPS, LOOKUPS)] * n)[0] >= TARGET)
    yield Figure("simulated perfect trials that confirm 90%", next(perfect), "trials", at_most=10)


def wrong_passes() -> Iterator[Figure]:
    """How often the confirmed size is one whose true accuracy is under the target."""
    absolute, relative = Target(TARGET), Target(0.85, relative=True)
    cases = {
        "flat at 85%": (np.full(9, 0.85), absolute),
        **{f"{point} cards, slope {slope:g}": (logistic(point, slope), absolute) for point, slope in REFERENCE_CURVES},
        "a size at 89%, just past the limit": (logistic(190, 2.2), absolute),
        "keeps 72% of 99%, relative target 85%": (0.99 * np.array([1, 0.72, 0.72]), relative),
        "keeps 72% of 70%, relative target 85%": (0.7 * np.array([1, 0.72, 0.72]), relative),
        "keeps 82% of 85%, relative target 85%": (0.85 * np.array([1, 0.82, 0.82]), relative),
    }
    for (name, (curve, target)), correlation in product(cases.items(), (0.1, 0.3)):
        rng = np.random.default_rng([4, *f"{name}{correlation}".encode()])
        goal = target.value * (curve[0] if target.relative else 1)
        too_large = 25 * 2 ** int(np.argmax(curve < goal))
        fixed = [assessed(sweep(rng, curve, 3, correlation), target) for _ in range(SWEEPS)]
        longer = [settled(rng, curve, correlation, target) for _ in range(SWEEPS)]
        for way, sweeps in (("three trials", fixed), ("trials until settled", longer)):
            share = 100 * np.mean([(found.confirmed or 0) >= too_large for found in sweeps])
            yield Figure(f"simulated wrong pass, {name}, {way}, correlation {correlation:g}", share, "%", at_most=5)


def crossings() -> Iterator[Figure]:
    rng = np.random.default_rng(3)

    def fitted(curve: np.ndarray) -> Crossing | None:
        return crossing(sweep(rng, curve, trials=3, correlation=0.1), TARGET)

    for point, slope in REFERENCE_CURVES:
        name = f"{point} cards, slope {slope:g}"
        shown = [fit for _ in range(200) if (fit := fitted(logistic(point, slope)))]
        # A sweep that shows no crossing counts as a miss here.
        share = sum(fit.low <= point <= fit.high for fit in shown) / 200
        yield Figure(f"simulated crossing coverage, {name}", 100 * share, "%", at_least=90)
        span = median(fit.high / fit.low for fit in shown)
        yield Figure(f"simulated crossing interval, median high over low, {name}", span, "x")

    edges = np.geomspace(201, 399, 120)
    awkward = {
        "a cliff anywhere between two sizes": [(at, np.where(at > SIZES, TOP, FLOOR)) for at in edges],
        "a plateau at 95%, then a fall": [(300, logistic(300, 3, top=0.95))] * 120,
        "a fall to a plateau at 60%": [(300, logistic(300, 4, bottom=0.6))] * 120,
    }
    for name, cases in awkward.items():
        held = [fit.low <= point <= fit.high for point, curve in cases if (fit := fitted(curve))]
        yield Figure(f"simulated crossing shown, {name}", 100 * len(held) / len(cases), "%")
        yield Figure(f"simulated crossing coverage when shown, {name}", 100 * np.mean(held), "%", at_least=90)

    without = {
        "flat at 85%": np.full(len(SIZES), 0.85),
        "flat at 95%": np.full(len(SIZES), 0.95),
        "a plateau at 85%, then a fall": FLOOR + (0.85 - FLOOR) / (1 + (SIZES / 600) ** 3),
    }
    for name, curve in without.items():
        share = np.mean([fitted(curve) is not None for _ in range(300)])
        yield Figure(f"simulated crossing shown where there is none, {name}", 100 * share, "%")
