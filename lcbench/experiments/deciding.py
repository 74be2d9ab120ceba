"""The sizes at which more answers would settle a verdict. They follow from the answers so far and nothing else."""

import math
from collections.abc import Callable, Iterator, Sequence

from lcbench import stats
from lcbench.analysis.assessment import CLEAR_MISS, REFUTED, Assessment

# Accuracy is too close to the target to be confirmed near the crossing. These are powers of --precision (1.5): the
# size to confirm is 1.5 times under the crossing, and one that is surely within 2 times will do.
AIM, NEAR_ENOUGH = 1, 1.71
# The share of the crossing's probability that may lie beyond the precision, on each side.
SEARCH_TAIL = 0.1
SAME_ACCURACY = 0.003
# More guides than this won't tell a score from guessing, or mend a size that fails between two that pass.
MOST_GUIDES_IF_FUTILE = 4
# A size passes when it is about this many standard errors over the target, and a guide brings this many answers' worth.
STANDARD_ERRORS, ANSWERS_A_GUIDE = 2.2, 20


def is_open(found: Assessment, cards: int) -> bool:
    """Whether further answers could still confirm or refute this size."""
    if not found.goal or found.status(cards) in ("confirmed", "unreadable", *REFUTED):
        return False
    if cards >= (found.wall or math.inf):
        return False
    is_futile = found.goal == 1 or found.is_guessing or cards >= (found.dip or math.inf)
    return not (is_futile and cards in found.sizes and found.sizes[cards].trials >= MOST_GUIDES_IF_FUTILE)


def deciding_sizes(
    found: Assessment, sizes: Sequence[int], precision: float, guides_left: Callable[[int], float]
) -> Iterator[int]:
    """Out of `sizes`: one to confirm, one to refute, and one to place the crossing, for as long as each is needed."""
    shortest = found.reference.size if found.reference else 0
    sizes = [cards for cards in sizes if shortest < cards < (found.wall or math.inf)]
    if not (sizes and found.fit and found.goal):
        return
    low, middle, high = found.fit.reach(found.goal, [SEARCH_TAIL, 0.5, 1 - SEARCH_TAIL])
    passing = [cards for cards in sizes if cards < (found.dip or math.inf)] or sizes
    aim = _to_confirm(found.fit, passing, middle, precision)
    is_flawless = aim in found.sizes and found.sizes[aim].sample.correct == found.sizes[aim].sample.scored
    if is_open(found, aim) and (is_flawless or (found.confirmed or 0) * precision**NEAR_ENOUGH < high):
        within_budget = (cards for cards in passing if cards <= aim and _is_affordable(found, cards, guides_left))
        yield max((cards for cards in within_budget if is_open(found, cards)), default=aim)
    if found.dip and is_open(found, found.dip):
        yield found.dip
    if not found.fails_at and (failing := _to_refute(found)) and is_open(found, failing):
        yield failing
    if found.estimate and found.fails_at and min(high, sizes[-1]) > max(low, sizes[0]) * precision**2:
        nearest = min(sizes, key=lambda cards: abs(math.log(cards / middle)))
        if max(nearest / middle, middle / nearest) < math.sqrt(precision):
            yield nearest


def _to_confirm(fit: stats.Fit, sizes: Sequence[int], crossing: float, precision: float) -> int:
    if crossing >= sizes[-1] and not fit.falls:
        return sizes[-1]
    # Where the curve is flat, as before a cliff, a larger size is as easy to confirm.
    needed = fit.accuracy(min(crossing, 1e9) / precision**AIM).value - SAME_ACCURACY
    under = [cards for cards in sizes if cards <= crossing] or sizes[:1]
    near = next((cards for cards in under if cards * precision**NEAR_ENOUGH >= crossing), under[-1])
    return next(cards for cards in reversed(under) if cards == near or fit.accuracy(cards).value >= needed)


def _to_refute(found: Assessment) -> int | None:
    """The first size that clearly misses the goal, or else the largest, if it misses at all."""
    larger = [sample.size for sample in found.samples if sample.size > (found.estimate or 0)]
    short = {cards: (found.goal or 0) - found.fit.accuracy(cards).value for cards in larger if found.fit}
    largest = larger[-1] if larger and short[larger[-1]] > 0 and found.estimate else None
    return next((cards for cards in larger if short[cards] >= CLEAR_MISS), largest)


def _is_affordable(found: Assessment, cards: int, guides_left: Callable[[int], float]) -> bool:
    assert found.fit and found.goal
    room = max(1e-6, found.fit.accuracy(cards).value - found.goal)
    answers = found.goal * (1 - found.goal) * (STANDARD_ERRORS / room) ** 2
    return answers / ANSWERS_A_GUIDE <= guides_left(cards) + (found.sizes[cards].trials if cards in found.sizes else 0)
