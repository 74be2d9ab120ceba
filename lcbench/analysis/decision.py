"""Which model and strategy to use, for a guide of one size at one rate of requests."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from lcbench.analysis.comparison import share_guides
from lcbench.analysis.delivery import tokens_sent
from lcbench.analysis.grading import Graded
from lcbench.analysis.points import Point
from lcbench.analysis.run import GradedRun
from lcbench.analysis.spending import DAYS_A_MONTH, dollars, traffic_cost
from lcbench.analysis.wording import ways_used
from lcbench.common.errors import InputError
from lcbench.models.base import Usage
from lcbench.tasks.strategies import can_serve, strategy_in_words

_FAILING = ("misses", "loses text", "doesn't fit", "can't be served")


@dataclass(frozen=True)
class Result:
    task: str
    status: str  # "confirmed", one of `_FAILING`, or an undecided status of the assessment
    point: Point | None = None


@dataclass(frozen=True)
class Candidate:
    run: str
    name: str
    model: str
    strategy: str
    results: list[Result]
    local: bool
    seconds: float | None = None
    per_month_usd: float | None = None
    per_month_cached_usd: float | None = None

    @property
    def cheapest(self) -> float | None:
        costs = [cost for cost in (self.per_month_usd, self.per_month_cached_usd) if cost is not None]
        return 0.0 if self.local else min(costs, default=None)


@dataclass(frozen=True)
class Decision:
    cards: int
    requests_per_day: float | None  # None where nothing is paid for
    options: list[Candidate]
    choice: dict[str, str] | None  # its run and strategy
    sentence: str


def decide(runs: Sequence[GradedRun], cards: int, requests_per_day: float | None, tasks: Collection[str]) -> Decision:
    """`tasks` are those that matter; if empty, all that were run. Only the exact size counts as tested."""
    runs = [run for run in runs if run.has_target]
    if requests_per_day is None and (paid := next((run for run in runs if run.manifest.prices), None)):
        raise InputError(f"{paid.title} has a price, so a decision needs your traffic. Add --requests-per-day R.")
    wanted = list(tasks) or list(dict.fromkeys(curve.task for run in runs for curve in run.curves))
    options = [
        _option(run, strategy, wanted, cards, requests_per_day or 0)
        for run in runs
        for strategy in dict.fromkeys(curve.strategy for curve in run.curves)
    ]
    # Unless it was named, a task that is thin everywhere, as `count` by default, can only rule an option out.
    curves = [curve for run in runs for curve in run.intact]
    left_out = [task for task in wanted if not tasks and all(c.is_thin for c in curves if c.task == task)]
    left_out = [] if left_out == wanted else left_out
    best, sentence = _conclude(options, left_out, cards)
    if reason := unlike(runs):
        best, sentence = None, f"There is no decision, because {reason}. Report on runs that are alike."
    elif best:
        if left_out:
            sentence += f" That leaves out {' and '.join(left_out)}, for too few answers; --tasks makes it count."
        if len({way for run in runs for way in ways_used(run)}) > 1:
            sentence += " The options were asked in different ways, which can itself change a score."
    choice = {"run": best.run, "strategy": best.strategy} if best else None
    return Decision(cards, requests_per_day, options, choice, sentence)


def unlike(runs: Sequence[GradedRun]) -> str | None:
    """Why these runs can't be set against each other."""
    if not share_guides(runs):
        return "the runs were asked about different guides"
    return (
        "only some of the runs are simulated" if len({run.manifest.deployment.simulated for run in runs}) > 1 else None
    )


def _option(run: GradedRun, strategy: str, tasks: Sequence[str], cards: int, rate: float) -> Candidate:
    results = [_result(run, task, strategy, cards) for task in tasks]
    price = run.price
    local = price is None and run.manifest.deployment.billing == "free"
    option = Candidate(run.name, run.title, run.manifest.model, strategy, results, local)
    requests = [
        request
        for request in run.graded
        if request.record.reply
        and (request.record.cell.strategy, request.record.cell.size) == (strategy, cards)
        and request.record.cell.task in tasks
    ]
    if not requests:
        return option
    option = replace(option, seconds=fmean(request.seconds for request in requests))
    embedder = run.manifest.spec.embedder if strategy != "full" else None
    embedding_price = run.manifest.prices.get(embedder or "")
    if embedding_price or any(charge.model == embedder for charge in run.folder.spend.read()):
        option = replace(option, local=False)
        if embedding_price is None:
            return option
    if price is None and not (local and embedding_price):
        return option
    usage, guide_tokens = _typical_usage(requests)
    embedding = 0.0
    if embedding_price:
        # Every question is embedded, and the whole guide once a month.
        whole_guide = round(guide_tokens * cards / min(cards, run.manifest.spec.top_k))
        embedding = embedding_price.cost(Usage(whole_guide))
        embedding += rate * DAYS_A_MONTH * embedding_price.cost(Usage((usage.input or 0) - guide_tokens))
    cost = price and traffic_cost(price, usage, guide_tokens if strategy == "full" else 0, rate)
    plain, cached = (cost.per_month_usd, cost.per_month_cached_usd) if cost else (0.0, 0.0)
    return replace(option, per_month_usd=plain + embedding, per_month_cached_usd=cached + embedding)


def _typical_usage(requests: Sequence[Graded]) -> tuple[Usage, int]:
    """The mean request, and how many of its tokens are the guide's."""
    records = [request.record for request in requests]
    usages = [record.reply.usage for record in records if record.reply]
    prompt = fmean(map(tokens_sent, records))
    share = fmean(r.prompt.context_characters / (r.prompt.context_characters + len(r.prompt.question)) for r in records)
    output, thinking = (round(fmean(getattr(usage, kind) or 0 for usage in usages)) for kind in ("output", "thinking"))
    return Usage(round(prompt), output, thinking), round(prompt * share)


def _result(run: GradedRun, task: str, strategy: str, cards: int) -> Result:
    if not can_serve(strategy, task):
        return Result(task, "can't be served")
    curves = {curve.series: curve for curve in run.curves if (curve.task, curve.strategy) == (task, strategy)}
    if "damaged" in curves and (point := curves["damaged"].point_at(cards)):
        return Result(task, "loses text", point)
    if not curves or cards not in curves["intact"].assessment.sizes:
        return Result(task, "not tested")
    status = curves["intact"].assessment.status(cards)
    point = next((point for point in curves["intact"].points if point.cards == cards), None)
    return Result(task, {"fails": "misses", "blocked": "doesn't fit"}.get(status, status), point)


def _conclude(options: Sequence[Candidate], left_out: Collection[str], cards: int) -> tuple[Candidate | None, str]:
    passing, undecided = [], []
    tasks: dict[str, str] = {}
    for option in options:
        doubts = {
            result.task: result.status
            for result in option.results
            if result.status != "confirmed"
            and (result.task not in left_out or result.status in ("misses", "loses text", "doesn't fit", "unreadable"))
        }
        if not doubts:
            passing.append(option)
        elif set(doubts.values()).isdisjoint(_FAILING):
            undecided.append(option)
            tasks |= doubts
    gap = ""
    if undecided:
        strategies = ",".join(dict.fromkeys(option.strategy for option in undecided))
        gap = (
            f"; {' and '.join(map(_named, undecided))} {'is' if len(undecided) == 1 else 'are'} undecided, so repeat "
            f"the sweep with --cards {cards} --strategy {strategies} --tasks {','.join(tasks)}"
            f"{f' --require-cards {cards}' * any(status != 'not tested' for status in tasks.values())}"
        )
    if not passing:
        if undecided or not options:
            return None, f"There is no decision yet at {cards:,} cards{gap or ': no request has finished'}."
        return None, f"Every tested option fails at {cards:,} cards."

    priced = [option for option in passing if option.cheapest is not None]
    unpriced = [option for option in passing if option.cheapest is None]
    best = min(priced or passing, key=lambda option: (option.cheapest or 0, option.seconds or 0))
    sentence = (
        f"At {cards:,} cards, {'the cheapest' if priced else 'the fastest'} option that meets the target is "
        f"{_named(best)}, {_cost(best)} (and the sample confirms it)"
    )
    if priced and unpriced:
        sentence += f"; {' and '.join(map(_named, unpriced))} also meets it, at an unknown price"
    return best, f"{sentence}{gap}."


def _named(option: Candidate) -> str:
    return f"{option.name} with {strategy_in_words(option.strategy)}"


def _cost(option: Candidate) -> str:
    if option.local:
        return f"on your own hardware at {option.seconds or 0:.1f} s a request"
    if option.cheapest is None:
        return "at an unknown price"
    cached = option.cheapest < (option.per_month_usd or 0)
    return f"at {dollars(option.cheapest)} a month{' with caching' * cached}"
