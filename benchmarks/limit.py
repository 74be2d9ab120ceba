"""Does `lcbench limit` find the crossing, and for how many cards? Searches simulated from known curves."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean, geometric_mean, median

import numpy as np

from benchmarks.figure import Figure
from benchmarks.intervals import FLOOR, LOOKUPS, REFERENCE_CURVES, TARGET, assessed, draw
from lcbench import stats
from lcbench.analysis.assessment import Assessment
from lcbench.models.sim import Traits, traits_of
from lcbench.spec import DEFAULT_CARDS

SEEDS = range(200)
FEWER_SEEDS = range(50)
HIT = 1.5
GRIDS = {"the three-trial grid": (19_125, 4), "the one-needle grid": (70_125, 15)}
SEARCH = stats.Search(DEFAULT_CARDS[0], DEFAULT_CARDS[-1])


@dataclass(frozen=True)
class Result:
    """What `summary.json` would say, and the sizes that were sent."""

    steps: list[int]
    found: Assessment


def run() -> list[Figure]:
    return [*reference(SEEDS), *awkward(FEWER_SEEDS), *false_confirmations(SEEDS)]


def search(guide: Callable[[int, int], stats.Counts], required: int | None = None) -> Result:
    """The steps of the command, without the text. `guide` gives all that is known of a size after so many trials."""
    steps: list[int] = []
    known: dict[int, stats.Counts] = {}
    samples: list[stats.Counts] = []
    while size := SEARCH.step(samples, TARGET).size or (required and assessed(samples).to_settle(required)):
        steps.append(size)
        known[size] = guide(size, steps.count(size))
        samples = [known[size] for size in sorted(known)]
    return Result(steps, assessed(samples))


def simulate(traits: Traits, seed: int, required: int | None = None) -> Result:
    # Curves that shared their dice would share their luck.
    rng = np.random.default_rng([seed, *repr(traits).encode()])
    tallies: dict[int, list[stats.Tally]] = {}

    def guide(size: int, trials: int) -> stats.Counts:
        accuracy = traits.accuracy(size)
        correct = draw(rng, accuracy, traits.correlation if accuracy < 1 else 0, (1,))
        tallies.setdefault(size, []).append((int(correct[0]), LOOKUPS))
        return stats.Counts(size, tallies[size][:trials], FLOOR)

    return search(guide, required)


def percent(outcomes: Iterable[object]) -> float:
    return 100 * fmean(map(bool, outcomes))


def placed(results: list[Result], point: float, name: str) -> Iterator[Figure]:
    """A search that shows no crossing is a miss, and covers nothing."""
    fits = [result.found.crossing for result in results]
    hits = percent(fit and point / HIT <= round(fit.size) <= point * HIT for fit in fits)
    yield Figure(f"simulated limit hits, {name}", hits, "%", at_least=90)
    covered = percent(fit and round(fit.low) <= point <= round(fit.high) for fit in fits)
    yield Figure(f"simulated limit interval coverage, {name}", covered, "%", at_least=90)
    ratio = median(result.found.estimate or 0 for result in results) / point
    yield Figure(f"simulated limit median effective size over the truth, {name}", ratio, "x", 1 / 1.25, 1.25)
    wrong = percent((result.found.confirmed or 0) > point for result in results)
    yield Figure(f"simulated limit wrong pass, {name}", wrong, "%", at_most=5)
    yield from effort(results, name)


def effort(results: list[Result], name: str) -> Iterator[Figure]:
    yield Figure(f"simulated limit mean cards sent, {name}", fmean(sum(result.steps) for result in results), "cards")
    yield Figure(f"simulated limit mean guides sent, {name}", fmean(len(result.steps) for result in results), "guides")


def reference(seeds: range) -> Iterator[Figure]:
    cards = []
    for point, slope in REFERENCE_CURVES:
        results = [simulate(Traits(point=point, slope=slope), seed) for seed in seeds]
        yield from placed(results, point, f"{point} cards, slope {slope:g}")
        cards.append(fmean(sum(result.steps) for result in results))
    for grid, (sent, times) in GRIDS.items():
        saving = sent / geometric_mean(cards)
        yield Figure(f"simulated limit saving in cards over {grid}, geometric mean", saving, "x", at_least=times)


def awkward(seeds: range) -> Iterator[Figure]:
    for name, model in (("a cliff at 300", "cliff"), ("a plateau at 95%, then a fall at 300", "top=0.95,slope=3")):
        yield from placed([simulate(traits_of(model), seed) for seed in seeds], 300, name)
    flat = {
        "never fails": ("perfect", SEARCH.largest),
        "flat at 97%": ("plateau,top=0.97", SEARCH.largest),
        "flat at 85%": ("plateau", None),
        "always fails": ("guessing", None),
    }
    for name, (model, truth) in flat.items():
        results = [simulate(traits_of(model), seed) for seed in seeds]
        true = percent(result.found.estimate == truth and result.found.crossing is None for result in results)
        yield Figure(f"simulated limit true verdicts, {name}", true, "%", at_least=90)
        yield from effort(results, name)


def false_confirmations(seeds: range) -> Iterator[Figure]:
    # Trials that go on until a size is confirmed are the worst kind of optional stopping.
    for correlation, required in ((0.1, None), (0.3, None), (0.3, 100)):
        traits = traits_of(f"plateau,correlation={correlation}")
        share = percent(simulate(traits, seed, required).found.confirmed for seed in seeds)
        case = f"correlation {correlation:g}" + (f", {required} cards required" if required else "")
        yield Figure(f"simulated limit flat 85% confirmed at 90%, {case}", share, "%", at_most=5)
