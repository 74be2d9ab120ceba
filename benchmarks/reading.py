"""How many tokens does a server with one cache slot read for a default sweep? The whole command, simulated."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from benchmarks.figure import Figure
from lcbench.analysis.run import GradedRun
from lcbench.experiments.sweep import Sweep
from lcbench.options import spec_of
from lcbench.report.load import load_run
from lcbench.runner import run as runner

SEEDS = range(10_000, 10_008)
# What it read for the default sweep of bc0f8c0, by the size at which accuracy is 90%. Means of five seeds.
RELEASE_TOKENS = {80: 593_516, 300: 735_348, 1000: 735_348}
RELEASE_CARDS_TO_CONFIRM = 33_555


def run() -> Iterator[Figure]:
    for point, before in RELEASE_TOKENS.items():
        share = fmean(_tokens_read(_swept(f"sim/point={point}", seed)) for seed in SEEDS) / before
        yield Figure(f"simulated tokens read against the release, 90% at {point} cards", share, "x", at_most=1 / 3)
    flawless = _swept("sim/perfect", SEEDS[0])
    found = [curve.assessment for curve in flawless.intact]
    yield Figure("simulated flawless model, confirmed at", min(one.confirmed or 0 for one in found), "cards", 3000)
    cards = _tokens_read(flawless) * 3000 / found[0].sizes[3000].tokens
    yield Figure("simulated flawless model, read", cards, "cards", at_most=RELEASE_CARDS_TO_CONFIRM / 4)


def _swept(model: str, seed: int) -> GradedRun:
    with tempfile.TemporaryDirectory() as scratch:
        (path,), _ = runner.run([model], Sweep(spec_of(seed=seed)), Path(scratch, "run"))
        return load_run(path)


def _tokens_read(run: GradedRun) -> int:
    """The control and the probe of the cache are included."""
    usages = (record.reply.usage for record in run.records.values() if record.reply)
    return sum((usage.input or 0) - (usage.cache_read or 0) for usage in usages)
