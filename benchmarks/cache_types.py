"""`compare` on real Granite: its verdict on each KV-cache type, and how many guides probabilities save."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.figure import Figure
from lcbench.analysis.change import PairedGuide, change_of
from lcbench.comparing import compare_deployments
from lcbench.experiments.compare import MARGIN, MOST_GUIDES, Compare
from lcbench.settings import Settings

MODEL = "granite-4.0-350m"
EXPECTED = {f"{MODEL},kv=q8_0": "no worse", f"{MODEL},kv=q4_0": "worse", MODEL: "no worse"}
RESAMPLES = 200


def run() -> Iterator[Figure]:
    by_probability, by_answer = [], []
    with tempfile.TemporaryDirectory() as scratch:
        for number, (candidate, expected) in enumerate(EXPECTED.items()):
            found, _ = compare_deployments(MODEL, candidate, Compare(Settings.of()), Path(scratch, str(number)), None)
            print(found.sentence, *found.notes())
            yield Figure(f"{candidate} is found {expected}", found.change.outcome.verdict == expected, at_least=1)
            by_probability.append(guides_to_a_verdict(found.guides))
            by_answer.append(guides_to_a_verdict(list(map(without_probabilities, found.guides))))
            yield Figure(f"{candidate}, resampled, guides by probability", by_probability[-1])
            yield Figure(f"{candidate}, resampled, guides by right or wrong", by_answer[-1])
    ratio = sum(by_probability) / sum(by_answer)
    yield Figure("guides by probability over guides by right or wrong", ratio, at_most=1 / 3)


def without_probabilities(guide: PairedGuide) -> PairedGuide:
    return replace(guide, pairs=[(replace(old, chance=None), replace(new, chance=None)) for old, new in guide.pairs])


def guides_to_a_verdict(guides: Sequence[PairedGuide]) -> float:
    """On average, when the real guides are drawn again with replacement."""
    rng, counts = np.random.default_rng(0), []
    for _ in range(RESAMPLES):
        drawn = [guides[place] for place in rng.integers(len(guides), size=MOST_GUIDES)]
        verdicts = (change_of(drawn[:count], MARGIN).outcome.verdict for count in range(1, MOST_GUIDES + 1))
        counts.append(next((count for count, verdict in enumerate(verdicts, 1) if verdict != "undecided"), MOST_GUIDES))
    return fmean(counts)
