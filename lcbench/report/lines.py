"""Which colour, marker and name each run and strategy has, the same in every figure."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lcbench.analysis.curves import Curve
from lcbench.analysis.findings import Findings
from lcbench.report.style import COLOURS, MARKERS
from lcbench.terminal import one_line


@dataclass(frozen=True)
class Line:
    run: Findings
    curve: Curve
    name: str
    place: int  # among the runs and strategies that are drawn
    of: int

    @property
    def colour(self) -> str:
        return COLOURS[self.place % len(COLOURS)]

    @property
    def nudge(self) -> float:
        """From -0.5 to 0.5: lines are set slightly apart, so that equal scores don't hide each other."""
        return (self.place + 0.5) / self.of - 0.5

    @property
    def look(self) -> dict[str, Any]:
        intact = self.curve.series == "intact"
        return {
            "color": self.colour,
            "marker": MARKERS[self.place % len(MARKERS)] if intact else "X",
            "markersize": 6 if intact else 9,
            "markerfacecolor": self.colour if intact else "white",
            "linestyle": "-" if intact else "--",
            # Earlier lines are wider, so that they show from under later ones.
            "linewidth": 1.8 - 1.6 * self.nudge,
        }


def names_of(runs: Sequence[Findings]) -> list[str]:
    """A name for each run that tells it from the others."""
    titles = Counter(run.title for run in runs)
    folders = Counter((run.title, run.name) for run in runs)
    names = []
    for number, run in enumerate(runs, 1):
        which = run.name if folders[run.title, run.name] == 1 else f"run {number}"
        names.append(one_line(run.title, 60) + (f" [{one_line(which, 40)}]" if titles[run.title] > 1 else ""))
    return names


def lines_of(runs: Sequence[Findings]) -> list[Line]:
    pairs = list(dict.fromkeys((index, curve.strategy) for index, run in enumerate(runs) for curve in run.curves))
    several = len({strategy for _, strategy in pairs}) > 1
    lines = []
    for index, (run, name) in enumerate(zip(runs, names_of(runs), strict=True)):
        for curve in run.curves:
            parts = [
                name,
                curve.strategy if several else "",
                "text lost" if curve.series == "damaged" else "",
            ]
            place = pairs.index((index, curve.strategy))
            lines.append(Line(run, curve, ", ".join(filter(None, parts)), place, len(pairs)))
    return lines


def by_task(lines: Sequence[Line]) -> dict[str, list[Line]]:
    grouped: dict[str, list[Line]] = {}
    for line in lines:
        grouped.setdefault(line.curve.task, []).append(line)
    return grouped
