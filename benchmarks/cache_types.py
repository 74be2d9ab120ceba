"""`compare` on real Granite: its verdict on each KV-cache type, and how many guides probabilities save."""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.figure import Figure
from lcbench.analysis.change import PairedGuide, difference_over
from lcbench.comparing import compare_deployments
from lcbench.experiments.compare import MARGIN, Compare
from lcbench.settings import Settings

MODEL = "granite-4.0-350m"
EXPECTED = {f"{MODEL},kv=q4_0": "worse", f"{MODEL},kv=q8_0": "no worse", MODEL: "no worse"}
RESAMPLES, MOST_GUIDES = 200, 400


def run() -> Iterator[Figure]:
    needed = {True: [], False: []}
    with tempfile.TemporaryDirectory() as scratch:
        for number, (candidate, expected) in enumerate(EXPECTED.items()):
            found, _ = compare_deployments(MODEL, candidate, Compare(Settings.of()), Path(scratch, str(number)), None)
            print(found.sentence, *found.notes())
            yield Figure(f"{candidate} is found {expected}", found.change.outcome.verdict == expected, at_least=1)
            for by_chance, counts in needed.items():
                counts.append(guides_to_a_verdict(found.guides, by_chance))
            yield Figure(
                f"{candidate}, resampled, guides by probability",
                needed[True][-1],
                f"(right or wrong: {needed[False][-1]:.1f})",
            )
    yield Figure(
        "guides by probability over guides by right or wrong", sum(needed[True]) / sum(needed[False]), at_most=1 / 3
    )


def guides_to_a_verdict(guides: Sequence[PairedGuide], by_chance: bool) -> float:
    """On average, when the real guides are drawn again with replacement."""
    rng, counts = np.random.default_rng(0), []
    for _ in range(RESAMPLES):
        drawn = [guides[place] for place in rng.integers(len(guides), size=MOST_GUIDES)]
        verdicts = (difference_over(drawn[:count], MARGIN, by_chance).verdict for count in range(1, MOST_GUIDES + 1))
        counts.append(next((count for count, verdict in enumerate(verdicts, 1) if verdict != "undecided"), MOST_GUIDES))
    return fmean(counts)
