"""How each way of carrying a conversation scored, what it cost, and what its store lost."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from lcbench.analysis.attribution import holds
from lcbench.analysis.delivery import DAMAGED, INTACT, delivery_of, tokens_sent
from lcbench.analysis.findings import Findings
from lcbench.analysis.grading import SCORED, Graded
from lcbench.ledger.records import Carried, Record, StatedFact
from lcbench.models.base import Usage


@dataclass(frozen=True)
class Payback:
    """The questions after which carrying a history this way has cost less than sending all of it."""

    tokens: int | None  # None: never
    usd: int | None = None  # None: never, or no price


@dataclass(frozen=True)
class Score:
    """One strategy at one length of history. Requests that lost text are counted apart."""

    strategy: str
    messages: int
    passed: int
    scored: int
    passed_without_lucky: int
    scored_without_lucky: int
    out_of_tokens: int
    not_delivered: int
    fact_in_context: int
    fact_questions: int
    causes: dict[str, int]
    judge_passed: int
    judge_scored: int
    mean_input_tokens: float | None
    question_usd: float | None
    # Extraction, summaries and embeddings, for one history.
    upkeep_tokens: float
    upkeep_usd: float | None
    damaged_calls: int  # of those, the ones that lost text or got no whole reply
    growth: list[tuple[int, int]]  # turn, and its input tokens as estimated from its characters
    payback: Payback | None = None


def scores_of(run: Findings) -> list[Score]:
    grouped: dict[tuple[int, str], list[Graded]] = defaultdict(list)
    for request in run.graded:
        grouped[request.record.cell.size, request.record.cell.strategy].append(request)
    ratio = _tokens_per_character(run)
    scores = {place: _score(run, requests, ratio) for place, requests in grouped.items()}
    return [
        replace(score, payback=_payback(score, scores.get((size, "full"))))
        for (size, _), score in sorted(scores.items(), key=lambda entry: entry[0][0])
    ]


def _score(run: Findings, requests: Sequence[Graded], ratio: float) -> Score:
    cell = requests[0].record.cell
    answers = [request.answers[0] for request in requests if request.delivery in INTACT]
    scored = [answer for answer in answers if answer.outcome in SCORED]
    fair = [answer for answer in scored if not answer.lucky]
    facts = [r.answers[0].question.retrieved for r in requests if r.answers[0].question.retrieved is not None]
    answered = [request.record for request in requests if request.record.reply]
    carried = [run.carried[cell] for cell in dict.fromkeys(r.record.cell for r in requests) if cell in run.carried]
    calls = [[run.helpers[name] for name in dict.fromkeys(one.calls) if name in run.helpers] for one in carried]
    upkeep = [_upkeep(run, one, records) for one, records in zip(carried, calls, strict=True)]
    costs = [cost for _, cost in upkeep if cost is not None]
    question_costs = [cost for record in answered if (cost := _uncached_cost(run, record)) is not None]
    return Score(
        strategy=cell.strategy,
        messages=cell.size,
        passed=sum(answer.outcome == "correct" for answer in scored),
        scored=len(scored),
        passed_without_lucky=sum(answer.outcome == "correct" for answer in fair),
        scored_without_lucky=len(fair),
        out_of_tokens=sum(answer.outcome == "out_of_tokens" for answer in answers),
        not_delivered=len(requests) - len(answers),
        fact_in_context=sum(facts),
        fact_questions=len(facts),
        causes=dict(Counter(cause for request in requests if (cause := request.answers[0].cause))),
        judge_passed=sum(answer.judge == "pass" for answer in answers),
        judge_scored=sum(answer.judge in ("pass", "fail") for answer in answers),
        mean_input_tokens=fmean(map(tokens_sent, answered)) if answered else None,
        question_usd=fmean(question_costs) if question_costs else None,
        upkeep_tokens=fmean(tokens for tokens, _ in upkeep) if upkeep else 0,
        upkeep_usd=fmean(costs) if costs and len(costs) == len(upkeep) else None,
        damaged_calls=sum(map(_is_damaged, (record for records in calls for record in records))),
        growth=[(turn, round(length * ratio)) for one in carried[:1] for turn, length in one.growth],
    )


def _is_damaged(record: Record) -> bool:
    return record.reply is None or record.reply.finish != "stop" or delivery_of(record) in DAMAGED


def _uncached_cost(run: Findings, record: Record) -> float | None:
    """Each question opens a fresh conversation, which in real use would find no cache."""
    price = run.manifest.prices.get(record.model or run.manifest.model)
    usage = record.reply.usage if record.reply else Usage()
    return price.cost(Usage(usage.input, usage.output, usage.thinking)) if price else None


def _upkeep(run: Findings, carried: Carried, calls: Sequence[Record]) -> tuple[int, float | None]:
    tokens = carried.embedding_tokens + sum(tokens_sent(r) + (r.reply.usage.output or 0) for r in calls if r.reply)
    if run.spending.usd is None or not run.manifest.prices:
        return tokens, None
    embedder = run.manifest.prices.get(run.manifest.settings.get("embedder") or "")
    embedding = embedder.cost(Usage(carried.embedding_tokens)) if embedder else 0.0
    return tokens, embedding + sum(_uncached_cost(run, record) or 0.0 for record in calls)


def _tokens_per_character(run: Findings) -> float:
    """One figure for all strategies, so that the same prompt has the same estimate under each."""
    records = [request.record for request in run.graded if request.record.cell in run.carried]
    characters = sum(run.carried[cell].asked_characters for cell in {record.cell for record in records})
    return sum(map(tokens_sent, records)) / max(1, characters)


def _payback(score: Score, full: Score | None) -> Payback | None:
    if not (full and score.upkeep_tokens and score.mean_input_tokens and full.mean_input_tokens):
        return None

    def questions(upkeep: float, saved: float) -> int | None:
        return max(1, math.ceil(upkeep / saved)) if saved > 0 else None

    tokens = questions(score.upkeep_tokens, full.mean_input_tokens - score.mean_input_tokens)
    if score.upkeep_usd is None or score.question_usd is None or full.question_usd is None:
        return Payback(tokens)
    return Payback(tokens, questions(score.upkeep_usd, full.question_usd - score.question_usd))


@dataclass(frozen=True)
class Finding:
    """Something wrong with a store after the first conversation."""

    statement: str
    user: str
    problem: str  # missing, overwritten, expired early, or still there
    detail: str
    asked: bool  # whether any question would have shown it
    stores: int  # in how many of the run's stores


def audit_of(run: Findings) -> list[Finding]:
    checks = (request.answers[0].question.check for request in run.graded)
    asked = {(check.user, check.fact) for check in checks if check}
    found: dict[tuple[StatedFact, str], list[str]] = defaultdict(list)
    for carried in run.carried.values():
        for stated, problem, detail in _problems(carried):
            found[stated, problem].append(detail)
    return [
        Finding(stated.id, stated.user, problem, details[0], (stated.user, stated.pattern) in asked, len(details))
        for (stated, problem), details in found.items()
    ]


def _problems(carried: Carried) -> Iterator[tuple[StatedFact, str, str]]:
    for stated in carried.stated:
        matches = [fact for fact in carried.stored if fact.user == stated.user and holds(stated.pattern, [fact.text])]
        live = [fact for fact in matches if fact.is_live]
        replaced = [fact for fact in matches if fact.replaced_by is not None]
        if not stated.current:
            if live:
                yield stated, "still there", live[0].text
        elif not matches:
            yield stated, "missing", ""
        elif not live and replaced:
            yield stated, "overwritten", f"by: {replaced[-1].replaced_by}"
        elif not live:
            yield stated, "expired early", matches[-1].text


def conversation_verdict(run: Findings, scores: Sequence[Score]) -> str:
    """About the longest history."""
    longest = max((score.messages for score in scores), default=0)
    rivals = [score for score in scores if score.messages == longest and score.scored and score.mean_input_tokens]
    if not rivals:
        return "Not enough data: no answer could be scored."
    # Answers that ran out of tokens or lost text are no passes.
    best = max(
        rivals, key=lambda s: (s.passed / (s.scored + s.out_of_tokens + s.not_delivered), -(s.mean_input_tokens or 0))
    )

    def figures(score: Score) -> str:
        asked = score.scored + score.out_of_tokens + score.not_delivered
        return f"{score.passed} of {asked}, at {score.mean_input_tokens:,.0f} input tokens a question"

    others = "; ".join(f"{score.strategy} {figures(score)}" for score in rivals if score is not best)
    scenarios = len({request.answers[0].question.key for request in run.graded})
    words = f"With {longest:,} messages of padding, {best.strategy} passes the most: {figures(best)}"
    words += f" ({others}). With {scenarios} scenarios, a gap of two or three can be chance." if others else "."
    for score in rivals:
        if score.payback and score.strategy == "memory":
            priced = score.upkeep_usd is not None and score.question_usd is not None
            after, unit = (score.payback.usd, "dollars") if priced else (score.payback.tokens, "tokens")
            when = f"pays for its upkeep after {after:,} questions" if after else "never pays for its upkeep"
            words += f" Against full, memory {when}, counted in {unit}."
    return words
