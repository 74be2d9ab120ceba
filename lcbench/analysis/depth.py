"""Accuracy by where in the guide the answer stands."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from lcbench.analysis.grading import SCORED, Answer, Graded
from lcbench.analysis.points import tallies
from lcbench.stats import interval

BANDS = 10


@dataclass(frozen=True)
class Band:
    depth: float  # the middle of the band
    scored: int
    accuracy: float
    low: float
    high: float


def band_of(depth: float) -> int:
    return min(BANDS - 1, int(depth * BANDS + 1e-9))


def by_depth(requests: Iterable[Graded]) -> list[Band]:
    banded: dict[int, list[tuple[int, Answer]]] = defaultdict(list)
    guides: dict[tuple[int, int], int] = {}
    for request in requests:
        guide = guides.setdefault((request.record.cell.size, request.record.cell.trial), len(guides))
        for answer in request.answers:
            if answer.question.depth is not None and answer.outcome in SCORED:
                banded[band_of(answer.question.depth)].append((guide, answer))
    bands = []
    for band, answers in sorted(banded.items()):
        counted = tallies(answers)
        accuracy = sum(correct for correct, _ in counted) / len(answers)
        bands.append(Band((band + 0.5) / BANDS, len(answers), accuracy, *interval(counted)))
    return bands
