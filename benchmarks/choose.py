"""Does `choose` find what measuring every candidate to the end would, and on how much reading? All simulated.

The exhaustive run settles each of six candidates at the one size, with the same questions and stopping rule as a
gate, and looks at memory afterwards. The race's rules were set on seeds under 100.
"""

import math
import random
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import fmean

from benchmarks.figure import Figure
from lcbench.analysis.decision import best_of, candidate_of
from lcbench.analysis.run import GradedRun
from lcbench.commands.choose import choose_among, policy_for
from lcbench.experiments.sweep import Sweep
from lcbench.models.sim import traits_of
from lcbench.options import spec_of
from lcbench.report.load import load_run
from lcbench.runner import run as runner

SEEDS = range(10_000, 10_040)
TOKENS, CARDS, WINDOW, GIGABYTES = 12_288, 314, 14_336, 16
EQUAL = 1.1  # A choice that is confirmed, and at most this much slower, is as good.


def field(seed: int) -> list[str]:
    """Larger models are slower and tend to recall more. About one in four is too large."""
    draw, names = random.Random(seed), []
    for _ in range(6):
        weights = math.exp(draw.uniform(math.log(1), math.log(40)))
        point, speed = 150 * weights**0.8 * draw.lognormvariate(0, 0.8), 4000 / weights * draw.lognormvariate(0, 0.3)
        names.append(f"sim/point={point:.0f},speed={speed:.0f},weights={weights:.1f}")
    return names


def run(seeds: Iterable[int] = SEEDS) -> Iterator[Figure]:
    matches, wrong, reading = [], [], []
    for seed in seeds:
        with tempfile.TemporaryDirectory() as scratch:
            options = {"tokens": TOKENS, "max_memory": GIGABYTES, "seed": seed}
            choice = choose_among(*policy_for(field(seed), options), Path(scratch, "race"))
            gate = Sweep(spec_of(cards=CARDS, require_cards=CARDS, tasks="lookup", num_ctx=WINDOW, seed=seed))
            runs = list(map(load_run, runner.run(field(seed), gate, Path(scratch, "all"))[0]))
        found = (candidate_of(one, "full", ["lookup"], cards=CARDS) for one in runs)
        best, chosen = best_of(one for one in found if one.memory_bytes <= GIGABYTES * 1e9), choice.chosen
        matches.append(not best or bool(chosen and chosen.cold_seconds <= EQUAL * best.cold_seconds))
        wrong.append(bool(chosen) and traits_of(chosen.model.removeprefix("sim/")).accuracy(CARDS) < 0.9)
        reading.append((_tokens_read(choice.runs), _tokens_read(runs)))
    raced, exhaustive = map(sum, zip(*reading, strict=True))
    yield Figure("simulated choice is the exhaustive run's, or as good", 100 * fmean(matches), "%", at_least=90)
    yield Figure("simulated choice is truly under the target", 100 * fmean(wrong), "%", at_most=5)
    yield Figure("simulated tokens read against the exhaustive run", raced / exhaustive, "x", at_most=1 / 3)


def _tokens_read(runs: Iterable[GradedRun]) -> int:
    usages = (record.reply.usage for one in runs for record in one.records.values() if record.reply)
    return sum((usage.input or 0) - (usage.cache_read or 0) for usage in usages)
