"""Accuracy by where in the guide the answer stands."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean

from lcbench.analysis.grading import SCORED, Graded
from lcbench.analysis.points import marks_of
from lcbench.stats import Counts, Mark, Score

BANDS = 10
_ONE_SIDED_5_PERCENT = 1.645
# Strict, because some fifty stretches are tried at each size.
_BLOCK_CHANCE = 0.0005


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
    banded: dict[int, list[Mark]] = defaultdict(list)
    for request in requests:
        scored = (answer.question.depth for answer in request.answers if answer.outcome in SCORED)
        for depth, mark in zip(scored, marks_of([request]), strict=True):
            if depth is not None:
                banded[band_of(depth)].append(mark)
    scores = {band: Score.of(Counts(0, banded[band], 0)) for band in sorted(banded)}
    return [Band((band + 0.5) / BANDS, len(banded[band]), s.value, s.low, s.high) for band, s in scores.items()]


@dataclass(frozen=True)
class Dip:
    """Accuracy in each third of the guide."""

    start: float
    middle: float
    end: float


def middle_dip(requests: Iterable[Graded]) -> Dip | None:
    """Only when the middle is worse than both ends by more than noise. A steady slope is no dip."""
    guides: dict[tuple[int, int], list[list[bool]]] = defaultdict(lambda: [[], [], []])
    seen = set()
    for request in requests:
        cell = request.record.cell
        for answer in request.answers:
            # A card that is asked again at another size is no new evidence.
            depth, card = answer.question.depth, (cell.guide, answer.question.key)
            if depth is not None and answer.outcome in SCORED and card not in seen:
                seen.add(card)
                guides[cell.size, cell.trial][min(2, int(3 * depth))].append(answer.outcome == "correct")
    thirds = [[guide[third] for guide in guides.values()] for third in range(3)]
    if not all(_is_worse(thirds[1], edge) for edge in (thirds[0], thirds[2])):
        return None
    return Dip(*(fmean(mark for guide in third for mark in guide) for third in thirds))


def _is_worse(middle: Sequence[Sequence[bool]], edge: Sequence[Sequence[bool]]) -> bool:
    """The Mantel-Haenszel test. It compares within each guide, so an easy or a hard guide can't pose as a dip."""
    excess = variance = 0.0
    for inner, outer in zip(middle, edge, strict=True):
        answers, correct = len(inner) + len(outer), sum(inner) + sum(outer)
        if inner and outer:
            excess += sum(inner) - len(inner) * correct / answers
            variance += len(inner) * len(outer) * correct * (answers - correct) / (answers**2 * (answers - 1))
    return excess + 0.5 < -_ONE_SIDED_5_PERCENT * math.sqrt(variance)


@dataclass(frozen=True)
class Block:
    cards: int
    start: float
    end: float


def lost_block(requests: Sequence[Graded]) -> Block | None:
    """The smallest size at which one stretch of the guide nearly always fails while the rest nearly never does."""
    by_size: dict[int, list[tuple[int, bool]]] = defaultdict(list)
    for request in requests:
        by_size[request.record.cell.size] += [(band_of(depth), correct) for depth, correct in _marks(request)]
    for cards, marks in sorted(by_size.items()):
        candidates = []
        for first, stop in combinations(range(BANDS + 1), 2):
            inside = [correct for band, correct in marks if first <= band < stop]
            outside = [correct for band, correct in marks if not first <= band < stop]
            if inside and outside and fmean(inside) <= 0.3 and fmean(outside) >= 0.7:
                # Fisher's exact test: the chance of so few right answers in this stretch, if depth played no part.
                chance = _at_most(sum(inside), len(inside), sum(inside) + sum(outside), len(marks))
                candidates.append((chance, first, stop))
        if candidates and (best := min(candidates))[0] < _BLOCK_CHANCE / len(by_size):
            return Block(cards, best[1] / BANDS, best[2] / BANDS)
    return None


def _at_most(found: int, drawn: int, right: int, total: int) -> float:
    ways = sum(math.comb(right, hits) * math.comb(total - right, drawn - hits) for hits in range(found + 1))
    return ways / math.comb(total, drawn)


def _marks(request: Graded) -> list[tuple[float, bool]]:
    return [
        (answer.question.depth, answer.outcome == "correct")
        for answer in request.answers
        if answer.question.depth is not None and answer.outcome in SCORED
    ]
