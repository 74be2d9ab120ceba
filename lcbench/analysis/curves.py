"""Accuracy against size, for each task and strategy of a run."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from lcbench import stats
from lcbench.analysis.depth import Dip, middle_dip
from lcbench.analysis.effective import FEWEST_ANSWERS, BySize, Effective, effective_of, resolve, samples_of
from lcbench.analysis.grading import Graded
from lcbench.analysis.points import Point, point_of
from lcbench.ledger.records import CONVERSATION_TASK, Manifest
from lcbench.models.prices import Price
from lcbench.settings import Target
from lcbench.strategies import strategy_in_words
from lcbench.truncation.delivery import DAMAGED, INTACT


@dataclass(frozen=True)
class CrossingInCards:
    cards: int
    low: int
    high: int


@dataclass(frozen=True)
class Curve:
    run: str
    label: str | None
    model: str
    task: str
    strategy: str
    series: Literal["intact", "damaged"]
    advertised_tokens: int | None
    points: list[Point]
    gaps: list[Point]  # sizes with requests that got no reply
    simulated: bool = False
    target: float | None = None
    relative_target: float | None = None
    effective: Effective | None = None
    crossing: CrossingInCards | None = None
    confident_wrong_share: float | None = None  # of misses, where abstaining was offered
    middle_dip: Dip | None = None

    @property
    def subject(self) -> str:
        return self.task if self.strategy == "full" else f"{self.task} with {strategy_in_words(self.strategy)}"

    @property
    def target_in_words(self) -> str:
        if self.relative_target:
            goal = f", so {self.target:.0%} right" if self.target is not None else ""
            return f"{100 * self.relative_target:g}% of its short-guide score{goal}"
        return f"{100 * (self.target or 0):g}%"

    @property
    def is_thin(self) -> bool:
        """Whether it is a count on few guides. That has a verdict, but seldom enough answers to confirm a size."""
        return self.task == "count" and all(point.trials < FEWEST_ANSWERS for point in self.points)


def curves_of(run: str, manifest: Manifest, graded: Sequence[Graded], target: Target) -> Iterator[Curve]:
    grouped: dict[tuple[str, str], dict[int, list[Graded]]] = defaultdict(lambda: defaultdict(list))
    for request in graded:
        cell = request.record.cell
        grouped[cell.task, cell.strategy][cell.size].append(request)

    price = manifest.prices.get(manifest.key)
    for (task, strategy), by_size in grouped.items():
        plain = Curve(
            run=run,
            label=manifest.label,
            model=manifest.model,
            task=task,
            strategy=strategy,
            series="intact",
            simulated=manifest.deployment.simulated,
            advertised_tokens=manifest.deployment.advertised_tokens,
            points=_points(by_size, INTACT, price),
            gaps=_points(by_size, ("too_long", "not_sent", "failed"), price),
        )
        # Whether a strategy keeps facts has no target, and so no effective context.
        yield plain if task == CONVERSATION_TASK else _judged(plain, by_size, target, manifest.stopped == "budget")
        if damaged := _points(by_size, DAMAGED, price):
            yield replace(plain, series="damaged", points=damaged, gaps=[])


def _judged(curve: Curve, by_size: BySize, target: Target, over_budget: bool) -> Curve:
    samples = samples_of(by_size)
    goal = resolve(target, samples)
    effective = effective_of(by_size, curve.points, target, over_budget=over_budget)
    falls = effective and effective.limited_by in ("recall", "unknown")
    fitted = stats.crossing(samples, goal) if goal and falls else None
    intact = [request for requests in by_size.values() for request in requests if request.delivery in INTACT]
    offered = all(request.record.questions[0].may_abstain for request in intact)
    misses = sum(point.scored - point.correct for point in curve.points) if offered else 0
    return replace(
        curve,
        target=goal,
        relative_target=target.value if target.relative else None,
        effective=effective,
        crossing=CrossingInCards(round(fitted.size), round(fitted.low), round(fitted.high)) if fitted else None,
        confident_wrong_share=sum(point.wrong for point in curve.points) / misses if misses else None,
        middle_dip=middle_dip(intact) if curve.strategy == "full" else None,
    )


def _points(by_size: BySize, deliveries: Collection[str], price: Price | None) -> list[Point]:
    chosen = ([request for request in by_size[cards] if request.delivery in deliveries] for cards in sorted(by_size))
    return [point_of(requests, price) for requests in chosen if requests]
