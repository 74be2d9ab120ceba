"""Which model and strategy to use, for a guide of one size at one rate of requests."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

from lcbench.analysis.asking import ways_used
from lcbench.analysis.curves import Curve
from lcbench.analysis.effective import FEWEST_ANSWERS
from lcbench.analysis.findings import Findings
from lcbench.analysis.grading import Graded
from lcbench.analysis.points import Point
from lcbench.analysis.spending import dollars
from lcbench.analysis.traffic import DAYS_A_MONTH, traffic_cost
from lcbench.errors import InputError
from lcbench.models.base import Usage
from lcbench.strategies import can_serve, strategy_in_words
from lcbench.truncation.delivery import tokens_sent

Status = Literal[
    "confirmed",
    "meets",
    "misses, within noise",
    "misses",
    "loses text",
    "doesn't fit",
    "can't be served",
    "too few",
    "not tested",
]
_PASSES = ("confirmed", "meets")
_UNKNOWN = ("too few", "not tested")


@dataclass(frozen=True)
class Result:
    task: str
    status: Status
    point: Point | None = None


@dataclass(frozen=True)
class Option:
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
    options: list[Option]
    choice: dict[str, str] | None  # its run and strategy
    sentence: str


def decide(runs: Sequence[Findings], cards: int, requests_per_day: float | None, tasks: Collection[str]) -> Decision:
    """`tasks` are those that matter; if empty, all that were run. Only the exact size counts as tested."""
    runs = [run for run in runs if not run.is_conversation]
    if requests_per_day is None and (paid := next((run for run in runs if run.manifest.prices), None)):
        raise InputError(f"{paid.title} has a price, so a decision needs your traffic. Add --requests-per-day R.")
    wanted = list(tasks) or list(dict.fromkeys(curve.task for run in runs for curve in run.curves))
    options = [
        _option(run, strategy, wanted, cards, requests_per_day or 0)
        for run in runs
        for strategy in dict.fromkeys(curve.strategy for curve in run.curves)
    ]
    # A task that nobody has enough answers for, as `count` by default, decides nothing unless it was named.
    measured = {r.task for option in options for r in option.results if r.status not in (*_UNKNOWN, "can't be served")}
    curves = [curve for run in runs for curve in run.curves if curve.points]
    measured = measured & {curve.task for curve in curves if not curve.is_thin} or measured
    deciding = set(wanted if tasks or not measured else measured)
    best, sentence = _conclude(options, deciding, cards)
    if reason := unlike(runs):
        best, sentence = None, f"There is no decision, because {reason}. Report on runs that are alike."
    elif best:
        if left_out := [task for task in wanted if task not in deciding]:
            sentence += f" That leaves out {' and '.join(left_out)}, for too few answers; --tasks makes it count."
        if len({way for run in runs for way in ways_used(run)}) > 1:
            sentence += " The options were asked in different ways, which can itself change a score."
    choice = {"run": best.run, "strategy": best.strategy} if best else None
    return Decision(cards, requests_per_day, options, choice, sentence)


def unlike(runs: Sequence[Findings]) -> str | None:
    """Why these runs can't be set against each other."""
    if len({run.manifest.guide_fingerprint for run in runs}) > 1:
        return "the runs were asked about different guides"
    return (
        "only some of the runs are simulated" if len({run.manifest.deployment.simulated for run in runs}) > 1 else None
    )


def _option(run: Findings, strategy: str, tasks: Sequence[str], cards: int, rate: float) -> Option:
    curves = [curve for curve in run.curves if curve.strategy == strategy]
    results = [_result(task, strategy, [curve for curve in curves if curve.task == task], cards) for task in tasks]
    price = run.price
    local = price is None and run.manifest.deployment.billing == "free"
    option = Option(run.name, run.title, run.manifest.model, strategy, results, local)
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
    embedder = run.manifest.identity.get("--embedder") if strategy != "full" else None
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
        whole_guide = round(guide_tokens * cards / min(cards, run.manifest.identity["--top-k"]))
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


def _result(task: str, strategy: str, curves: Sequence[Curve], cards: int) -> Result:
    if not can_serve(strategy, task):
        return Result(task, "can't be served")
    points = {curve.series: (curve, point) for curve in curves for point in curve.points if point.cards == cards}
    if "damaged" in points:
        return Result(task, "loses text", points["damaged"][1])
    if any(gap.cards == cards and gap.limit for curve in curves for gap in curve.gaps):
        return Result(task, "doesn't fit")
    if "intact" not in points:
        return Result(task, "not tested")
    curve, point = points["intact"]
    attempted = point.scored + point.out_of_tokens
    if not (curve.effective and curve.target) or attempted < max(FEWEST_ANSWERS, point.unscored):
        return Result(task, "too few", point)
    if (curve.effective.confirmed_cards or 0) >= cards:
        return Result(task, "confirmed", point)
    meets = (curve.effective.cards or 0) >= cards and point.correct >= curve.target * attempted - 1e-9
    within_noise = (point.high or 0) >= curve.target and not point.out_of_tokens
    return Result(task, "meets" if meets else "misses, within noise" if within_noise else "misses", point)


def _conclude(options: Sequence[Option], deciding: set[str], cards: int) -> tuple[Option | None, str]:
    passing, missing = [], []
    for option in options:
        statuses = {result.status for result in option.results if result.task in deciding}
        if statuses and statuses <= set(_PASSES):
            passing.append(option)
        elif statuses <= {*_PASSES, *_UNKNOWN}:
            missing.append(option)
    gap = _missing_runs(missing, deciding, cards)
    if not passing:
        if len(missing) == len(options):
            return None, f"There is no decision yet at {cards:,} cards{gap or ': no request has finished'}."
        return None, f"No tested option meets the target at {cards:,} cards{gap}."

    priced = [option for option in passing if option.cheapest is not None]
    unpriced = [option for option in passing if option.cheapest is None]
    best = min(priced or passing, key=lambda option: (option.cheapest or 0, option.seconds or 0))
    sure = all(result.status == "confirmed" for result in best.results if result.task in deciding)
    sentence = (
        f"At {cards:,} cards, {'the cheapest' if priced else 'the fastest'} option that meets the target is "
        f"{_named(best)}, {_cost(best)} "
        f"({'and the sample confirms it' if sure else 'but more --trials are needed to confirm it'})"
    )
    if priced and unpriced:
        sentence += f"; {' and '.join(map(_named, unpriced))} also meets it, at an unknown price"
    return best, f"{sentence}{gap}."


def _named(option: Option) -> str:
    return f"{option.name} with {strategy_in_words(option.strategy)}"


def _cost(option: Option) -> str:
    if option.local:
        return f"on your own hardware at {option.seconds or 0:.1f} s a request"
    if option.cheapest is None:
        return "at an unknown price"
    cached = option.cheapest < (option.per_month_usd or 0)
    return f"at {dollars(option.cheapest)} a month{' with caching' * cached}"


def _missing_runs(missing: Sequence[Option], deciding: set[str], cards: int) -> str:
    if not missing:
        return ""
    results = [result for option in missing for result in option.results if result.task in deciding]
    tasks = dict.fromkeys(result.task for result in results if result.status in _UNKNOWN)
    trials = " --trials 10" * any(result.status == "too few" for result in results)
    strategies = ",".join(dict.fromkeys(option.strategy for option in missing))
    return (
        f"; a run is missing for {' and '.join(map(_named, missing))}, so repeat the sweep with "
        f"--cards {cards} --strategy {strategies} --tasks {','.join(tasks)}{trials}"
    )
