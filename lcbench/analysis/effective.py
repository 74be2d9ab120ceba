"""The effective context of one task and strategy, and what limits it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from statistics import fmean
from typing import Literal

from lcbench import stats
from lcbench.analysis.grading import REPETITION, SCORED, Graded
from lcbench.analysis.points import Point, asked_apart, clustered, tallies
from lcbench.settings import Target
from lcbench.truncation.delivery import DAMAGED, INTACT, window_ended_reply

Limit = Literal["recall", "window", "output", "memory", "budget", "baseline", "untested", "unknown", "unreadable"]
BySize = Mapping[int, Sequence[Graded]]

FEWEST_ANSWERS = 10
SHORT_GUIDE = 10  # cards; only a failure up to here says more about the task or the set-up than about length
LARGEST_BASELINE = 100  # cards; a relative target is a share of the score on a guide no larger than this
# A size can't pass on the few answers that got through, so those that ran out of tokens count against it.
ATTEMPTED = (*SCORED, "out_of_tokens")


@dataclass(frozen=True)
class Effective:
    cards: int | None
    tokens: int | None
    confirmed: bool
    limited_by: Limit
    confirmed_cards: int | None = None  # the largest size whose lower bound meets the target
    confirmed_tokens: int | None = None
    more_trials: int | None = None  # about how many would confirm `cards`
    next_cards: int | None = None  # the size at which the limit showed
    within_noise: bool = False  # accuracy fell short, but at no size by more than chance would explain

    @property
    def is_the_limit(self) -> bool:
        """Accuracy clearly fails past `cards`. Otherwise the model might reach further."""
        return self.limited_by == "recall" and not self.within_noise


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


def effective_of(by_size: BySize, points: Sequence[Point], target: Target, *, over_budget: bool) -> Effective | None:
    """None when there are too few answers to say."""
    samples = samples_of(by_size)
    goal = resolve(target, samples)
    if not samples or goal is None:
        smallest = min(by_size)
        limit = _blocked_by(by_size[smallest])
        return Effective(None, None, False, limit, next_cards=smallest) if limit else None
    if only_guesses(target, samples):
        return Effective(None, None, False, "baseline", next_cards=samples[0].size)

    found = stats.effective(samples, goal)
    limit, next_cards = _limit(by_size, samples, found.size, goal)
    tokens: dict[int | None, int] = {point.cards: point.tokens for point in points}
    return Effective(
        cards=found.size,
        tokens=tokens.get(found.size),
        confirmed=found.confirmed,
        limited_by=limit or ("budget" if over_budget else "untested"),
        confirmed_cards=found.confirmed_size,
        confirmed_tokens=tokens.get(found.confirmed_size),
        more_trials=found.more_trials,
        next_cards=next_cards,
        within_noise=limit in ("recall", "baseline") and not any(stats.refutes(samples, goal, s.size) for s in samples),
    )


def _limit(
    by_size: BySize, samples: Sequence[stats.Sample], passed: int | None, goal: float
) -> tuple[Limit | None, int | None]:
    """What went wrong at the first size past the effective one."""
    measured, unscored = {sample.size for sample in samples}, None
    for cards in sorted(size for size in by_size if size > (passed or 0)):
        requests = by_size[cards]
        if blocked := _blocked_by(requests):
            return blocked, cards
        if cards not in measured:
            unscored = unscored or cards
            continue
        outcomes = [(answer.outcome, request.delivery) for request in requests for answer in request.answers]
        correct = sum(outcome == "correct" for outcome, _ in outcomes)
        misses = [delivery for outcome, delivery in outcomes if outcome in SCORED and outcome != "correct"]
        ran_out = sum(outcome == "out_of_tokens" for outcome, _ in outcomes)
        if ran_out and (correct >= goal * (correct + len(misses)) or ran_out > correct + len(misses)):
            ended = [window_ended_reply(r.record) for r in requests for a in r.answers if a.outcome == "out_of_tokens"]
            return "window" if 2 * sum(ended) > len(ended) else "output", cards
        unread = sum(a.outcome == "unreadable" and a.reason != REPETITION for r in requests for a in r.answers)
        if 2 * unread > len(misses):
            return "unreadable", cards
        if 2 * misses.count("unverified") > len(misses) and requests[0].record.evidence.observable:
            return "unknown", cards
        return "baseline" if passed is None and cards <= SHORT_GUIDE else "recall", cards
    return None, unscored


def _blocked_by(requests: Sequence[Graded]) -> Limit | None:
    """A size that the server cut or refused, even once, can't be relied on."""
    for request in requests:
        if request.record.limit:
            return request.record.limit
        if request.delivery in (*DAMAGED, "too_long"):
            return "window"
    return None
