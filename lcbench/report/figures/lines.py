"""Which colour, marker and name each run and strategy has, the same in every figure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lcbench.analysis.curves import Curve
from lcbench.analysis.run import GradedRun
from lcbench.report.naming import names_of
from lcbench.tasks.strategies import strategy_in_words

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vP<>"


@dataclass(frozen=True)
class Line:
    run: GradedRun
    curve: Curve
    run_name: str
    name: str
    place: int  # among the runs and strategies that are drawn
    of: int
    hue: int  # Several runs have a colour each. The strategies of a single run have theirs.
    mark: int | None = None  # the size that the user cares about

    @property
    def colour(self) -> str:
        return COLOURS[self.hue % len(COLOURS)]

    @property
    def nudge(self) -> float:
        """From -0.5 to 0.5: lines are set slightly apart, so that equal scores don't hide each other."""
        return (self.place + 0.5) / self.of - 0.5

    @property
    def look(self) -> dict[str, Any]:
        intact = self.curve.series == "intact"
        return {
            "color": self.colour,
            "marker": MARKERS[self.place % len(MARKERS)] if intact else "x",
            "markersize": 6 if intact else 8,
            "markeredgewidth": 1 if intact else 2,
            "linestyle": "-" if intact else "--",
            # Earlier lines are wider, so that they show from under later ones.
            "linewidth": 1.8 - 1.6 * self.nudge,
        }


def lines_of(runs: Sequence[GradedRun], mark: int | None = None) -> list[Line]:
    pairs = list(dict.fromkeys((index, curve.strategy) for index, run in enumerate(runs) for curve in run.curves))
    several = len({strategy for _, strategy in pairs}) > 1
    lines = []
    for index, (run, name) in enumerate(zip(runs, names_of(runs), strict=True)):
        for curve in run.curves:
            strategy = strategy_in_words(curve.strategy) if run.has_target else curve.strategy
            parts = [name, strategy if several else "", "text lost" if curve.series == "damaged" else ""]
            place = pairs.index((index, curve.strategy))
            hue = index if len(runs) > 1 else place
            lines.append(Line(run, curve, name, ", ".join(filter(None, parts)), place, len(pairs), hue, mark))
    return lines


def by_task(lines: Sequence[Line]) -> dict[str, list[Line]]:
    """Several runs are set against each other under one strategy at a time."""
    grouped: dict[str, list[Line]] = {}
    for line in lines:
        is_alone = lines[0].run is lines[-1].run
        grouped.setdefault(line.curve.task if is_alone else line.curve.subject, []).append(line)
    return grouped
