"""`compare` on real Granite: its verdict on each KV-cache type, and how many guides probabilities save."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.figure import Figure
from lcbench.analysis.change import PairedGuide, change_of
from lcbench.commands.compare import compare_deployments
from lcbench.experiments.compare import MOST_GUIDES, Compare
from lcbench.options import spec_of
from lcbench.spec import RunSpec

MODEL = "granite-4.0-350m"
EXPECTED = {f"{MODEL},kv=q8_0": "no worse", f"{MODEL},kv=q4_0": "worse"}
GUIDES, RESAMPLES = 30, 200


class FixedLength(Compare):
    """Guides that ended a test are those that suited its score, so resampling them alone would flatter that score."""

    def has_enough(self, guides: Sequence[PairedGuide]) -> bool:
        return len(guides) >= GUIDES and super().has_enough(guides)


def run() -> Iterator[Figure]:
    by_probability, by_answer = [], []
    with tempfile.TemporaryDirectory() as scratch:
        for number, (candidate, expected) in enumerate(EXPECTED.items()):
            found, _ = compare_deployments(
                MODEL, candidate, FixedLength(spec_of("compare")), Path(scratch, str(number)), None
            )
            print(found.sentence, *found.notes())
            verdict, guides = first_verdict(found.guides)
            yield Figure(f"{candidate} is found {expected}, after {guides} guides", verdict == expected, at_least=1)
            by_probability.append(resampled(found.guides))
            by_answer.append(resampled(list(map(without_probabilities, found.guides))))
            yield Figure(f"{candidate}, resampled, guides by probability", by_probability[-1])
            yield Figure(f"{candidate}, resampled, guides by right or wrong", by_answer[-1])
        found, _ = compare_deployments(MODEL, MODEL, Compare(spec_of("compare")), Path(scratch, "2"), None)
        print(found.sentence, *found.notes())
        yield Figure(f"{MODEL} passes against itself", found.change.verdict == "no worse", at_least=1)
    ratio = sum(by_probability) / sum(by_answer)
    yield Figure("guides by probability over guides by right or wrong", ratio, at_most=1 / 3)


def without_probabilities(guide: PairedGuide) -> PairedGuide:
    return replace(guide, pairs=[(replace(old, chance=None), replace(new, chance=None)) for old, new in guide.pairs])


def first_verdict(guides: Sequence[PairedGuide]) -> tuple[str, int]:
    """What `compare` would have stopped with, and after how many of these guides."""
    for count in range(1, len(guides) + 1):
        if (change := change_of(guides[:count], RunSpec.margin)).is_settled:
            break
    return change.verdict, count


def resampled(guides: Sequence[PairedGuide]) -> float:
    """The guides that a verdict takes on average, when the real ones are drawn again with replacement."""
    draws = np.random.default_rng(0).integers(len(guides), size=(RESAMPLES, MOST_GUIDES))
    return fmean(first_verdict([guides[place] for place in drawn])[1] for drawn in draws)
