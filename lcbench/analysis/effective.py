"""The effective context of one task and strategy, and what limits it."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from statistics import fmean
from typing import Literal

from lcbench import stats
from lcbench.analysis.grading import SCORED, Graded
from lcbench.analysis.points import asked_apart, clustered, tallies
from lcbench.settings import Target
from lcbench.truncation.delivery import DAMAGED, INTACT

Limit = Literal["recall", "window", "output", "memory", "budget", "baseline", "untested", "unknown", "unreadable"]
BySize = Mapping[int, Sequence[Graded]]

FEWEST_ANSWERS = 10
SHORT_GUIDE = 10  # cards; only a failure up to here says more about the task or the set-up than about length
LARGEST_BASELINE = 100  # cards; a relative target is a share of the score on a guide no larger than this
# A size can't pass on the few answers that got through, so those that ran out of tokens count against it.
ATTEMPTED = (*SCORED, "out_of_tokens")


def sample_of(cards: int, requests: Sequence[Graded]) -> stats.Sample | None:
    """The evidence of one size, if there is enough of it to pass or fail on."""
    intact = clustered(request for request in requests if request.delivery in INTACT)
    counted = tallies(intact, ATTEMPTED)
    answers = sum(count for _, count in counted)
    refused = len(intact) - answers
    if answers < max(FEWEST_ANSWERS, refused):
        return None
    return stats.Sample(cards, counted, fmean(answer.question.floor for _, answer in intact), asked_apart(requests))


def samples_of(by_size: BySize) -> list[stats.Sample]:
    """Up to the first size that the server cut or refused. A larger guide can't vouch for that one."""
    sizes = takewhile(lambda cards: not _blocked_by(by_size[cards]), sorted(by_size))
    return [sample for cards in sizes if (sample := sample_of(cards, by_size[cards]))]


def resolve(target: Target, samples: Sequence[stats.Sample]) -> float | None:
    """The accuracy to meet. A relative target has none until a short guide is measured."""
    if not target.relative:
        return target.value
    # A guide can't be shorter than its questions.
    if not samples or samples[0].size > max(LARGEST_BASELINE, *(asked for _, asked in samples[0].tallies)):
        return None
    return target.value * stats.baseline(samples)


def only_guesses(target: Target, samples: Sequence[stats.Sample]) -> bool:
    """A share of a score that guessing would reach is met at any length, and means nothing."""
    first = samples[0]
    return target.relative and (
        stats.interval(first.tallies, first.apart)[0] <= first.floor
        or target.value * stats.baseline(samples) <= first.floor
    )


def _blocked_by(requests: Sequence[Graded]) -> Limit | None:
    """A size that the server cut or refused, even once, can't be relied on."""
    for request in requests:
        if request.record.limit:
            return request.record.limit
        if request.delivery in (*DAMAGED, "too_long"):
            return "window"
    return None
