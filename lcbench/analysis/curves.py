"""Accuracy against size, for each task and strategy of a run."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from lcbench.analysis.assessment import REFUTED, Assessment, assess
from lcbench.analysis.delivery import DAMAGED, INTACT
from lcbench.analysis.depth import Dip, middle_dip
from lcbench.analysis.grading import Graded
from lcbench.analysis.points import Point, point_of
from lcbench.analysis.sizes import FEWEST_ANSWERS
from lcbench.ledger.records import Manifest
from lcbench.models.prices import Price
from lcbench.spec import Target
from lcbench.stats import Fit
from lcbench.tasks.strategies import strategy_in_words

FEWEST_SIZES_TO_FIT = 3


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
    simulated: bool
    assessment: Assessment  # empty for the damaged series and for conversations, which have no target
    confident_wrong_share: float | None = None  # of misses, where abstaining was offered
    middle_dip: Dip | None = None
    settled: bool | None = None  # False if the search ran out of its budget, and None with a fixed number of trials

    @property
    def subject(self) -> str:
        return self.task if self.strategy == "full" else f"{self.task} with {strategy_in_words(self.strategy)}"

    @property
    def target(self) -> float | None:
        return self.assessment.goal if self.assessment.sizes else None

    @property
    def is_thin(self) -> bool:
        """Whether it is a count on few guides. That can fail clearly, but seldom has the answers to confirm a size."""
        sizes = self.assessment.sizes.values()
        return self.task == "count" and self.settled is None and all(size.trials < FEWEST_ANSWERS for size in sizes)

    @property
    def fit(self) -> Fit | None:
        """The fitted curve, where it describes the points: they leave out the unanswered, and it can't dip."""
        found = self.assessment
        is_answered = all(size.answered == size.sample.scored for size in found.sizes.values())
        return found.fit if len(found.samples) >= FEWEST_SIZES_TO_FIT and is_answered and not found.dip else None

    def may_be_left_out(self, cards: int) -> bool:
        """Whether a gate or a decision may pass without it. They then name it."""
        found = self.assessment
        return self.is_thin and found.is_complete and found.status(cards) not in ("unreadable", *REFUTED)

    def point_at(self, cards: int | None) -> Point | None:
        return next((point for point in (*self.points, *self.gaps) if point.cards == cards), None)


def curves_of(
    run: str, manifest: Manifest, graded: Sequence[Graded], target: Target, finished: bool, has_target: bool
) -> Iterator[Curve]:
    grouped = defaultdict(list)
    for request in graded:
        grouped[request.record.cell.task, request.record.cell.strategy].append(request)

    price = manifest.prices.get(manifest.name)
    for (task, strategy), requests in grouped.items():
        plain = Curve(
            run=run,
            label=manifest.label,
            model=manifest.model,
            task=task,
            strategy=strategy,
            series="intact",
            simulated=manifest.deployment.simulated,
            advertised_tokens=manifest.deployment.advertised_tokens,
            points=_points(requests, INTACT, price),
            gaps=_points(requests, ("too_long", "not_sent", "failed"), price),
            assessment=assess([], target),
        )
        intact = [request for request in requests if request.delivery in INTACT]
        offered = all(request.record.questions[0].may_abstain for request in intact)
        misses = sum(point.scored - point.correct for point in plain.points) if offered else 0
        if not has_target:
            yield plain
        else:
            yield replace(
                plain,
                assessment=assess(requests, target, finished=finished, over_budget=manifest.stopped == "budget"),
                confident_wrong_share=sum(point.wrong for point in plain.points) / misses if misses else None,
                settled=manifest.settled.get(f"{task} {strategy}"),
                middle_dip=middle_dip(intact) if strategy == "full" else None,
            )
        if damaged := _points(requests, DAMAGED, price):
            yield replace(plain, series="damaged", points=damaged, gaps=[])


def _points(requests: Sequence[Graded], deliveries: Collection[str], price: Price | None) -> list[Point]:
    by_size = defaultdict(list)
    for request in requests:
        if request.delivery in deliveries:
            by_size[request.record.cell.size].append(request)
    return [point_of(by_size[cards], price) for cards in sorted(by_size)]
