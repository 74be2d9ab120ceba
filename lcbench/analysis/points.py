"""The figures of one size."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, median

from lcbench.analysis.delivery import tokens_sent
from lcbench.analysis.grading import SCORED, Answer, Graded
from lcbench.models.prices import Price, cost_of
from lcbench.stats import Tally, interval


@dataclass(frozen=True)
class Point:
    cards: int
    tokens: int  # as sent
    scored: int
    accuracy: float | None  # None where nothing was scored: a gap, not 0%
    low: float | None
    high: float | None
    floor: float
    correct: int
    wrong: int
    abstained: int
    unreadable: int
    out_of_tokens: int
    unscored: int
    mean_error: float | None  # of counts: how far the number given is from the truth
    retrieved: float | None  # the share of questions for which retrieval sent the right cards
    accuracy_when_retrieved: float | None
    trials: int
    delivery: dict[str, int]  # requests of each kind
    tokens_read: int | None  # as the server reported
    window: int | None
    memory_bytes: int | None
    gpu_share: float | None
    seconds: float | None  # a request, on average, loading the model aside
    # A cold request is the first to read its guide, and a warm one can find it in the server's cache. Medians.
    cold_seconds: float | None
    warm_seconds: float | None
    cold_first_token_seconds: float | None
    warm_first_token_seconds: float | None
    tokens_per_second: float | None  # of prompts that were read for the first time
    cost_usd: float | None  # a request, on average; None for local models and unknown prices
    limit: str | None  # "window" or "memory", where one kept requests from being answered
    reason: str | None  # why some answers are unscored


def tallies(answers: Iterable[tuple[Hashable, Answer]], outcomes: Sequence[str] = SCORED) -> list[Tally]:
    """Correct and counted answers of each cluster."""
    marks: dict[Hashable, list[bool]] = defaultdict(list)
    for cluster, answer in answers:
        if answer.outcome in outcomes:
            marks[cluster].append(answer.outcome == "correct")
    return [(sum(found), len(found)) for found in marks.values()]


def clustered(requests: Iterable[Graded]) -> list[tuple[Hashable, Answer]]:
    """Answers that are not independent: those about one guide, or those to one scenario in its several trials."""
    return [
        (answer.question.key if answer.question.check else request.record.cell.trial, answer)
        for request in requests
        for answer in request.answers
    ]


def asked_separately(requests: Iterable[Graded]) -> bool:
    """Only lookups were measured on real models, so only they get the narrower intervals."""
    return all(len(request.answers) == 1 and request.record.cell.task == "lookup" for request in requests)


def point_of(requests: Sequence[Graded], price: Price | None = None) -> Point:
    records = [request.record for request in requests]
    replies = [record.reply for record in records if record.reply]
    answers = [answer for request in requests for answer in request.answers]
    outcomes = Counter(answer.outcome for answer in answers)
    scored = sum(count for outcome, count in outcomes.items() if outcome in SCORED)
    low, high = interval(tallies(clustered(requests)), asked_separately(requests)) if scored else (None, None)
    errors = [error for answer in answers if (error := answer.error) is not None]
    counts = [reply.usage.input for reply in replies if reply.usage.input]
    seconds = [request.seconds for request in requests if request.record.reply]
    cold, warm = ([r for r in requests if r.record.reply and r.first_read is first] for first in (True, False))
    shares = [reply.loaded.gpu_share for reply in replies if reply.loaded.gpu_share is not None]
    costs = [usd for reply in replies if (usd := cost_of(reply.usage, price)) is not None]
    found = [answer.question.retrieved for answer in answers if answer.question.retrieved is not None]
    after = [
        answer.outcome == "correct" for answer in answers if answer.question.retrieved and answer.outcome in SCORED
    ]
    return Point(
        cards=records[0].cell.size,
        tokens=round(median(map(tokens_sent, records))),
        scored=scored,
        accuracy=outcomes["correct"] / scored if scored else None,
        low=low,
        high=high,
        floor=fmean(answer.question.floor for answer in answers),
        correct=outcomes["correct"],
        wrong=outcomes["wrong"],
        abstained=outcomes["abstained"],
        unreadable=outcomes["unreadable"],
        out_of_tokens=outcomes["out_of_tokens"],
        unscored=outcomes["unscored"],
        mean_error=fmean(map(abs, errors)) if errors else None,
        retrieved=fmean(found) if found else None,
        accuracy_when_retrieved=fmean(after) if after else None,
        trials=len({record.cell.trial for record in records}),
        delivery=dict(Counter(request.delivery for request in requests)),
        tokens_read=round(median(counts)) if counts else None,
        window=max((record.evidence.window or 0 for record in records), default=0) or None,
        memory_bytes=max((reply.loaded.memory_bytes or 0 for reply in replies), default=0) or None,
        gpu_share=min(shares, default=None),
        seconds=fmean(seconds) if seconds else None,
        cold_seconds=_median(request.seconds for request in cold),
        warm_seconds=_median(request.seconds for request in warm),
        cold_first_token_seconds=_median(request.first_token_seconds for request in cold),
        warm_first_token_seconds=_median(request.first_token_seconds for request in warm),
        tokens_per_second=_reading_speed(requests),
        cost_usd=fmean(costs) if costs else None,
        limit=next((record.limit for record in records if record.limit), None),
        reason=next((answer.reason for answer in answers if answer.outcome == "unscored"), None),
    )


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None


def _reading_speed(requests: Sequence[Graded]) -> float | None:
    timed = [
        (reply.usage.input, reply.read_seconds)
        for request in requests
        if request.first_read and (reply := request.record.reply) and reply.usage.input and reply.read_seconds
    ]
    return sum(tokens for tokens, _ in timed) / sum(seconds for _, seconds in timed) if timed else None
