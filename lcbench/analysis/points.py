"""The figures of one size."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, median

from lcbench import stats
from lcbench.analysis.calls import Part
from lcbench.analysis.delivery import tokens_sent
from lcbench.analysis.grading import SCORED, Answer, Graded
from lcbench.models.prices import Price, cost_of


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
    # Cold is with the reading of the whole guide, and warm where the server can find it in its cache. Medians.
    cold_seconds: float | None
    warm_seconds: float | None
    cold_first_token_seconds: float | None
    warm_first_token_seconds: float | None
    tokens_per_second: float | None  # of prompts that were read for the first time
    cost_usd: float | None  # a request, on average; None for local models and unknown prices
    limit: str | None  # "window" or "memory", where one kept requests from being answered
    reason: str | None  # why some answers are unscored
    # Of the tool calls that show each part, the share that had it right.
    right_tool: float | None = None
    right_argument: float | None = None
    right_rule: float | None = None


def marks_of(requests: Iterable[Graded], outcomes: Sequence[str] = SCORED) -> list[stats.Mark]:
    """The answers with these outcomes. Those to one scenario, in its several trials, may all fail together."""
    marks = []
    for request in requests:
        record = request.record
        for answer in request.answers:
            question, correct = answer.question, answer.outcome == "correct"
            if answer.outcome in outcomes and question.check:
                marks.append(stats.Mark(question.key, question.key, record.request, correct))
            elif answer.outcome in outcomes:
                marks.append(stats.Mark(record.cell.guide, record.request, (question.key, question.text), correct))
    return marks


def point_of(requests: Sequence[Graded], price: Price | None = None) -> Point:
    records = [request.record for request in requests]
    replies = [record.reply for record in records if record.reply]
    answers = [answer for request in requests for answer in request.answers]
    outcomes = Counter(answer.outcome for answer in answers)
    scored = sum(count for outcome, count in outcomes.items() if outcome in SCORED)
    score = stats.Score.of(stats.Counts(records[0].cell.size, marks_of(requests), 0)) if scored else None
    errors = [error for answer in answers if (error := answer.error) is not None]
    counts = [reply.usage.input for reply in replies if reply.usage.input]
    seconds = [request.seconds for request in requests if request.record.reply]
    cold = [
        (r, r.earlier_seconds) for r in requests if r.record.reply and r.first_read and r.earlier_seconds is not None
    ]
    warm = [r for r in requests if r.record.reply and not r.first_read]
    # A later guide keeps the window of the longest size, so the smallest one shows what this size takes.
    smallest = min((record.evidence.window for record in records if record.evidence.window), default=None)
    loaded = [record.reply.loaded for record in records if record.reply and record.evidence.window == smallest]
    shares = [one.gpu_share for one in loaded if one.gpu_share is not None]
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
        low=score.low if score else None,
        high=score.high if score else None,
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
        window=smallest,
        memory_bytes=max((one.memory_bytes or 0 for one in loaded), default=0) or None,
        gpu_share=min(shares, default=None),
        seconds=fmean(seconds) if seconds else None,
        cold_seconds=_median(request.seconds + earlier for request, earlier in cold),
        warm_seconds=_median(request.seconds for request in warm),
        cold_first_token_seconds=_median(
            r.first_token_seconds and r.first_token_seconds + earlier for r, earlier in cold
        ),
        warm_first_token_seconds=_median(request.first_token_seconds for request in warm),
        tokens_per_second=_reading_speed(cold),
        cost_usd=fmean(costs) if costs else None,
        limit=next((record.limit for record in records if record.limit), None),
        reason=next((answer.reason for answer in answers if answer.outcome == "unscored"), None),
        right_tool=_share_right(answers, "tool"),
        right_argument=_share_right(answers, "argument"),
        right_rule=_share_right(answers, "rule"),
    )


def _share_right(answers: Sequence[Answer], part: Part) -> float | None:
    judged = [answer.parts[part] for answer in answers if answer.parts and part in answer.parts]
    return fmean(judged) if judged else None


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None


def _reading_speed(cold: Sequence[tuple[Graded, float]]) -> float | None:
    timed = [
        (reply.usage.input, reply.read_seconds + earlier)
        for request, earlier in cold
        if (reply := request.record.reply) and reply.usage.input and reply.read_seconds
    ]
    return sum(tokens for tokens, _ in timed) / sum(seconds for _, seconds in timed) if timed else None
