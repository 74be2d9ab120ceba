"""Which model and strategy to use, for prompts of one size at one rate of requests."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from lcbench.analysis.assessment import REFUTED
from lcbench.analysis.comparison import share_guides
from lcbench.analysis.delivery import tokens_sent
from lcbench.analysis.points import Point
from lcbench.analysis.run import GradedRun
from lcbench.analysis.spending import DAYS_A_MONTH, traffic_cost
from lcbench.analysis.wording import ways_used
from lcbench.common.errors import InputError
from lcbench.common.terminal import dollars
from lcbench.ledger.records import Record
from lcbench.models.base import Usage
from lcbench.tasks.strategies import can_serve, strategy_in_words

_FAILING = ("misses", "loses text", "doesn't fit", "can't be served", "too much memory", "window too small")
NEAR = 1.25  # A size in tokens is seldom tested exactly, so a guide up to this much longer stands for it.


@dataclass(frozen=True)
class Result:
    task: str
    status: str  # "confirmed", one of `_FAILING`, or why it is undecided
    point: Point | None = None  # of the size in question, or else of the shorter one that the status rests on
    is_left_out: bool = False  # it has too few answers to pass, and so can only rule a candidate out

    @property
    def passes(self) -> bool:
        is_harmless = self.status == "can't be served" or self.status not in ("unreadable", *_FAILING)
        return self.status == "confirmed" or (self.is_left_out and is_harmless)


@dataclass(frozen=True)
class Candidate:
    run: str | None
    name: str
    label: str  # its own, or else the deployment as it was written
    model: str
    strategy: str
    results: list[Result]
    local: bool = False
    target: float | None = None
    num_ctx: int | None = None
    memory_bytes: int | None = None
    least_memory_bytes: int | None = None  # of a model that was never loaded
    seconds: float | None = None  # a request, on average
    cold_seconds: float | None = None
    warm_seconds: float | None = None
    per_request_usd: float | None = None  # without caching
    per_month_usd: float | None = None
    per_month_cached_usd: float | None = None

    @property
    def cheapest(self) -> float | None:
        """A month where the traffic is known, and else a request."""
        costs = [cost for cost in (self.per_month_usd, self.per_month_cached_usd) if cost is not None]
        return 0.0 if self.local else min(costs, default=self.per_request_usd)

    @property
    def passes(self) -> bool:
        return all(result.passes for result in self.results)

    @property
    def has_failed(self) -> bool:
        return any(result.status in _FAILING and not result.passes for result in self.results)


@dataclass(frozen=True)
class Decision:
    cards: int | None
    tokens: int | None  # in place of cards
    requests_per_day: float | None  # None where nothing is paid for
    options: list[Candidate]
    choice: dict[str, str | None] | None = None  # its run and strategy
    sentence: str = ""

    @property
    def size(self) -> str:
        return f"{self.tokens:,} tokens" if self.tokens else f"{self.cards:,} cards"


def ranked(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Those that pass, the undecided, and those that fail. Among each, the cheapest and then the fastest."""

    def rank(one: Candidate) -> tuple[float, ...]:
        cost = math.inf if one.cheapest is None else one.cheapest
        return not one.passes, one.has_failed, cost, one.cold_seconds or one.seconds or math.inf

    return sorted(candidates, key=rank)


def best_of(candidates: Iterable[Candidate]) -> Candidate | None:
    return next((one for one in ranked(candidates) if one.passes), None)


def decide(
    runs: Sequence[GradedRun], cards: int | None, rate: float | None, tasks: Collection[str], tokens: int | None = None
) -> Decision:
    """`rate` is in requests a day. `tasks` are those that matter; if empty, all that were run."""
    runs = [run for run in runs if run.has_target]
    if rate is None and (paid := next((run for run in runs if run.manifest.prices), None)):
        raise InputError(f"{paid.title} has a price, so a decision needs your traffic. Add --requests-per-day R.")
    curves = [curve for run in runs for curve in run.intact]
    wanted = list(tasks) or list(dict.fromkeys(curve.task for curve in curves))
    # Unless it was named, a task that is thin everywhere, as `count` by default, can only rule an option out.
    left_out = [task for task in wanted if not tasks and all(c.is_thin for c in curves if c.task == task)]
    left_out = [] if left_out == wanted else left_out
    options = [
        candidate_of(run, strategy, wanted, cards=cards, tokens=tokens, rate=rate, left_out=left_out)
        for run in runs
        for strategy in dict.fromkeys(curve.strategy for curve in run.curves)
    ]
    decision = Decision(cards, tokens, rate, options)
    if reason := unlike(runs):
        return replace(decision, sentence=f"There is no decision, because {reason}. Report on runs that are alike.")
    sentence, best = _conclusion(decision), best_of(options)
    if best and left_out:
        sentence += f" That leaves out {' and '.join(left_out)}, for too few answers; --tasks makes it count."
    if best and len({way for run in runs for way in ways_used(run)}) > 1:
        sentence += " The options were asked in different ways, which can itself change a score."
    return replace(decision, choice={"run": best.run, "strategy": best.strategy} if best else None, sentence=sentence)


def unlike(runs: Sequence[GradedRun]) -> str | None:
    """Why these runs can't be set against each other."""
    if not share_guides(runs):
        return "the runs were asked about different guides"
    is_mixed = len({run.manifest.deployment.simulated for run in runs}) > 1
    return "only some of the runs are simulated" if is_mixed else None


def candidate_of(
    run: GradedRun,
    strategy: str,
    tasks: Sequence[str],
    *,
    cards: int | None = None,
    tokens: int | None = None,
    rate: float | None = None,
    left_out: Collection[str] = (),
) -> Candidate:
    manifest, info = run.manifest, run.manifest.deployment
    sizes = {task: _cards_for(run, task, strategy, tokens) if tokens else cards for task in tasks}
    results = [replace(_result(run, task, strategy, sizes[task]), is_left_out=task in left_out) for task in tasks]
    points = {result.task: result.point for result in results if result.point}
    # A shorter guide says nothing of the time that this size takes.
    timed = next((point for task, point in points.items() if point.cards == sizes[task]), None)
    found = Candidate(
        *(run.name, run.title, manifest.label or manifest.name, manifest.model, strategy, results),
        local=run.price is None and info.billing == "free",
        target=next((curve.target for curve in run.assessed), None),
        num_ctx=manifest.spec.num_ctx if isinstance(manifest.spec.num_ctx, int) else None,
        memory_bytes=timed.memory_bytes if timed else None if info.sizes_window else info.loaded.memory_bytes,
    )
    if timed:
        found = replace(found, seconds=timed.seconds, cold_seconds=timed.cold_seconds, warm_seconds=timed.warm_seconds)
    # What is left out of the verdict is left out of the cost. A price in tokens can be scaled from any size.
    cells = {(t, strategy, p.cards) for t, p in points.items() if t not in left_out and (tokens or p.cards == cards)}
    records = (request.record for request in run.graded if request.record.reply)
    billed = [record for record in records if (record.cell.task, record.cell.strategy, record.cell.size) in cells]
    return _with_cost(found, run, billed, tokens if strategy == "full" else None, rate) if billed else found


def _cards_for(run: GradedRun, task: str, strategy: str, tokens: int) -> int | None:
    """The size at which the whole guide makes prompts of this many tokens, or a tested one that can stand for it."""
    assessments = {curve.strategy: curve.assessment for curve in run.assessed if curve.task == task}
    if "full" not in assessments:
        return None
    cards = assessments["full"].cards_for(tokens, run.manifest.cards_for_tokens, task)
    found = assessments.get(strategy, assessments["full"])
    tested = min((size for size in found.sizes if size >= cards), default=cards)
    # A failure on a longer guide says nothing of this size, unless they are a card apart.
    longest = cards + 1 if found.status(tested) in REFUTED else NEAR * cards
    return tested if tested <= longest or found.status(tested) == "confirmed" else cards


def _result(run: GradedRun, task: str, strategy: str, cards: int | None) -> Result:
    if not can_serve(strategy, task):
        return Result(task, "can't be served")
    curves = {curve.series: curve for curve in run.curves if (curve.task, curve.strategy) == (task, strategy)}
    if not (curves and cards):
        return Result(task, "not tested")
    found = curves["intact"].assessment
    status = found.status(cards)
    if cards not in found.sizes:
        # A shorter guide can refute a size, but only the size itself is recommended.
        shorter = [size for size in found.sizes if size < cards]
        status = status if status in (*REFUTED, "unreadable") else "not tested"
        cards = next((size for size in shorter if found.status(size) == status), max(shorter, default=0))
    if "damaged" in curves and (point := curves["damaged"].point_at(cards)):
        return Result(task, "loses text", point)
    point = next((point for point in curves["intact"].points if point.cards == cards), None)
    return Result(task, {"fails": "misses", "blocked": "doesn't fit"}.get(status, status), point)


def _with_cost(
    found: Candidate, run: GradedRun, records: Sequence[Record], tokens: int | None, rate: float | None
) -> Candidate:
    """Of the mean of these requests, with a prompt of `tokens` if those are given."""
    price, embedder = run.price, run.manifest.spec.embedder if found.strategy != "full" else None
    embedding = run.manifest.prices.get(embedder or "")
    if not embedding and embedder and any(charge.model == embedder for charge in run.folder.spend.read()):
        return replace(found, local=False)
    if price is None and not (found.local and embedding):
        return found
    usages = [record.reply.usage for record in records if record.reply]
    output, thinking = (round(fmean(getattr(usage, kind) or 0 for usage in usages)) for kind in ("output", "thinking"))
    sent = fmean(map(tokens_sent, records))
    share = fmean(len(r.prompt.question) / (r.prompt.context_characters + len(r.prompt.question)) for r in records)
    usage, question = Usage(tokens or round(sent), output, thinking), round(sent * share)
    guide = (usage.input or 0) - question
    # Every question is embedded, and the whole guide once a month.
    times = max(1, records[0].cell.size / run.manifest.spec.top_k)
    each, once = (embedding.cost(Usage(size)) if embedding else 0.0 for size in (question, round(guide * times)))
    found = replace(found, local=False, per_request_usd=(price.cost(usage) if price else 0.0) + each)
    if not rate:
        return found
    cost = price and traffic_cost(price, usage, guide if found.strategy == "full" else 0, rate)
    plain, cached = (cost.per_month_usd, cost.per_month_cached_usd) if cost else (0.0, 0.0)
    embeddings = once + rate * DAYS_A_MONTH * each
    return replace(found, per_month_usd=plain + embeddings, per_month_cached_usd=cached + embeddings)


def _conclusion(decision: Decision) -> str:
    options, size, gap = decision.options, decision.size, ""
    if undecided := [one for one in options if not (one.passes or one.has_failed)]:
        doubts = {result.task: result.status for one in undecided for result in one.results if not result.passes}
        strategies = {*(one.strategy for one in undecided), *(["full"] if decision.tokens else [])}
        option = f"tokens {decision.tokens}" if decision.tokens else f"cards {decision.cards}"
        gap = (
            f"; {' and '.join(map(_named, undecided))} {'is' if len(undecided) == 1 else 'are'} undecided, so repeat "
            f"the sweep with --{option} --strategy {','.join(sorted(strategies))} --tasks {','.join(doubts)}"
            f"{f' --require-{option}' * any(status != 'not tested' for status in doubts.values())}"
        )
    if not (best := best_of(options)):
        if undecided or not options:
            return f"There is no decision yet at {size}{gap or ': no request has finished'}."
        return f"Every tested option fails at {size}."
    sentence = (
        f"At {size}, {'the fastest' if best.cheapest is None else 'the cheapest'} option that meets the target is "
        f"{_named(best)}, {_cost(best)} (and the sample confirms it)"
    )
    if best.cheapest is not None and (unpriced := [one for one in options if one.passes and one.cheapest is None]):
        sentence += f"; {' and '.join(map(_named, unpriced))} also meets it, at an unknown price"
    return f"{sentence}{gap}."


def _named(option: Candidate) -> str:
    return f"{option.name} with {strategy_in_words(option.strategy)}"


def _cost(option: Candidate) -> str:
    if option.local:
        return f"on your own hardware at {option.cold_seconds or option.seconds or 0:.1f} s a request"
    if option.cheapest is None:
        return "at an unknown price"
    cached = option.cheapest < (option.per_month_usd or 0)
    return f"at {dollars(option.cheapest)} a month{' with caching' * cached}"
