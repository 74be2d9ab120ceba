"""How each way of carrying a conversation scored, and what it cost."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import get_args

from lcbench.analysis.delivery import DAMAGED, delivery_of, tokens_sent
from lcbench.analysis.grading import Graded, Outcome
from lcbench.analysis.points import marks_of
from lcbench.conversation.records import HistoryState
from lcbench.conversation.run import ConversationRun
from lcbench.conversation.strategies import is_plugin
from lcbench.ledger.records import Record
from lcbench.models.base import Usage
from lcbench.stats import interval, tallied


@dataclass(frozen=True)
class Payback:
    """The questions after which carrying a history this way has cost less than sending all of it."""

    tokens: int | None  # None: never
    usd: int | None = None  # None: never, or no price


@dataclass(frozen=True)
class StrategyScore:
    """One strategy at one length of history. Every question that was asked counts, as it would for a user."""

    strategy: str
    messages: int
    passed: int
    asked: int
    low: float
    high: float
    passed_without_lucky: int
    asked_without_lucky: int
    out_of_tokens: int
    lost_text: int
    unscored: int
    complete: bool  # every scenario was scored, in as many trials as under any other strategy
    fact_in_context: int
    fact_questions: int
    causes: dict[str, int]
    judge_passed: int
    judge_scored: int
    mean_input_tokens: float | None
    question_usd: float | None
    # Extraction, summaries and embeddings, for one history.
    upkeep_tokens: float | None  # None for the user's own class, whose calls can't be observed
    upkeep_usd: float | None
    damaged_calls: int  # of those, the ones that lost text or got no whole reply
    growth: list[tuple[int, int]]  # turn, and its input tokens as estimated from its characters
    compactions: int  # the fewest in any of its histories
    payback: Payback | None = None


def scores_of(run: ConversationRun) -> list[StrategyScore]:
    grouped: dict[tuple[int, str], list[Graded]] = defaultdict(list)
    for request in run.graded:
        grouped[request.record.cell.size, request.record.cell.strategy].append(request)
    ratio = _tokens_per_character(run)
    scores = {place: _score(run, requests, ratio) for place, requests in grouped.items()}
    return [
        replace(score, payback=_payback(score, scores.get((size, "full"))))
        for (size, _), score in sorted(scores.items(), key=lambda entry: entry[0][0])
    ]


def _score(run: ConversationRun, requests: Sequence[Graded], ratio: float) -> StrategyScore:
    cell = requests[0].record.cell
    answers = [request.answers[0] for request in requests]
    fair = [answer for answer in answers if not answer.lucky]
    outcomes = Counter(answer.outcome for answer in answers)
    low, high = interval(list(tallied((m.guide, m.correct) for m in marks_of(requests, get_args(Outcome))).values()))
    trials = {request.record.cell.trial for request in run.graded if request.record.cell.size == cell.size}
    scenarios = max((one.questions for one in run.carried.values()), default=0)
    facts = [answer.question.retrieved for answer in answers if answer.question.retrieved is not None]
    answered = [request.record for request in requests if request.record.reply]
    carried = [run.carried[cell] for cell in dict.fromkeys(r.record.cell for r in requests) if cell in run.carried]
    calls = [[run.records[name] for name in dict.fromkeys(one.calls) if name in run.records] for one in carried]
    upkeep = [_upkeep(run, one, records) for one, records in zip(carried, calls, strict=True)]
    costs = [cost for _, cost in upkeep if cost is not None]
    question_costs = [cost for record in answered if (cost := _uncached_cost(run, record)) is not None]
    return StrategyScore(
        strategy=cell.strategy,
        messages=cell.size,
        passed=outcomes["correct"],
        asked=len(answers),
        low=low,
        high=high,
        passed_without_lucky=sum(answer.outcome == "correct" for answer in fair),
        asked_without_lucky=len(fair),
        out_of_tokens=outcomes["out_of_tokens"],
        lost_text=sum(request.delivery in DAMAGED for request in requests),
        unscored=outcomes["unscored"],
        complete=len(answers) - outcomes["unscored"] == len(trials) * scenarios,
        fact_in_context=sum(facts),
        fact_questions=len(facts),
        causes=dict(Counter(answer.cause for answer in answers if answer.cause)),
        judge_passed=sum(answer.judge == "pass" for answer in answers),
        judge_scored=sum(answer.judge in ("pass", "fail") for answer in answers),
        mean_input_tokens=fmean(map(tokens_sent, answered)) if answered else None,
        question_usd=fmean(question_costs) if question_costs else None,
        upkeep_tokens=None if is_plugin(cell.strategy) else fmean(tokens for tokens, _ in upkeep) if upkeep else 0,
        upkeep_usd=fmean(costs) if costs and len(costs) == len(upkeep) and not is_plugin(cell.strategy) else None,
        damaged_calls=sum(map(_is_damaged, (record for records in calls for record in records))),
        growth=[(turn, round(length * ratio)) for one in carried[:1] for turn, length in one.growth],
        compactions=min((one.compactions for one in carried), default=0),
    )


def _is_damaged(record: Record) -> bool:
    return record.reply is None or record.reply.finish != "stop" or delivery_of(record) in DAMAGED


def _uncached_cost(run: ConversationRun, record: Record) -> float | None:
    """Each question opens a fresh conversation, which in real use would find no cache."""
    price = run.manifest.prices.get(record.model or run.manifest.name)
    usage = record.reply.usage if record.reply else Usage()
    return price.cost(Usage(usage.input, usage.output, usage.thinking)) if price else None


def _upkeep(run: ConversationRun, carried: HistoryState, calls: Sequence[Record]) -> tuple[int, float | None]:
    tokens = carried.embedding_tokens + sum(tokens_sent(r) + (r.reply.usage.output or 0) for r in calls if r.reply)
    if run.spending.usd is None or not run.manifest.prices:
        return tokens, None
    embedder = run.manifest.prices.get(run.manifest.spec.embedder or "")
    embedding = embedder.cost(Usage(carried.embedding_tokens)) if embedder else 0.0
    return tokens, embedding + sum(_uncached_cost(run, record) or 0.0 for record in calls)


def _tokens_per_character(run: ConversationRun) -> float:
    """One figure for all strategies, so that the same prompt has the same estimate under each."""
    records = [request.record for request in run.graded if request.record.cell in run.carried]
    characters = sum(run.carried[cell].asked_characters for cell in {record.cell for record in records})
    return sum(map(tokens_sent, records)) / max(1, characters)


def _payback(score: StrategyScore, full: StrategyScore | None) -> Payback | None:
    if not (full and score.upkeep_tokens and score.mean_input_tokens and full.mean_input_tokens):
        return None

    def questions(upkeep: float, saved: float) -> int | None:
        return max(1, math.ceil(upkeep / saved)) if saved > 0 else None

    tokens = questions(score.upkeep_tokens, full.mean_input_tokens - score.mean_input_tokens)
    if score.upkeep_usd is None or score.question_usd is None or full.question_usd is None:
        return Payback(tokens)
    return Payback(tokens, questions(score.upkeep_usd, full.question_usd - score.question_usd))


def conversation_verdict(scores: Sequence[StrategyScore]) -> str:
    """About the longest history. Lucky passes and unfinished strategies win nothing."""
    longest = max((score.messages for score in scores), default=0)
    tried = [score for score in scores if score.messages == longest]
    rivals = sorted((score for score in tried if score.complete), key=lambda score: -score.passed_without_lucky)
    if not rivals:
        return "Not enough data: no strategy has a score for every question."
    best = [score for score in rivals if score.passed_without_lucky == rivals[0].passed_without_lucky]

    def figures(listed: Sequence[StrategyScore]) -> str:
        return "; ".join(
            f"{score.strategy} {score.passed} of {score.asked} at {score.mean_input_tokens or 0:,.0f} input tokens"
            + (f", with text lost from {score.lost_text}" if score.lost_text else "")
            for score in listed
        )

    result = "the only score is" if len(rivals) == 1 else "there is a tie" if len(best) > 1 else "the most passes go to"
    words = f"With {longest:,} messages of padding, {result}{':' * (len(best) > 1)} {figures(best)}."
    if others := rivals[len(best) :]:
        noise = " The gap to the next is within noise." if others[0].high >= best[0].low else ""
        words += f" The others: {figures(others)}.{noise}"
    if unfinished := [score.strategy for score in tried if not score.complete]:
        words += f" Not ranked, for lack of answers: {', '.join(unfinished)}."
    for score in rivals:
        if score.payback and score.strategy == "memory":
            priced = score.upkeep_usd is not None and score.question_usd is not None
            after, unit = (score.payback.usd, "dollars") if priced else (score.payback.tokens, "tokens")
            when = (
                f"pays for its upkeep after {after:,} question{'s' * (after != 1)}"
                if after
                else "never pays for its upkeep"
            )
            words += f" Against full, memory {when}, counted in {unit}."
    return words
