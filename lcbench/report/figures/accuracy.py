"""Figures of accuracy: against size, and against depth."""

import math
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import astuple
from operator import attrgetter

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from lcbench.analysis.depth import BANDS, band_of, by_depth
from lcbench.analysis.grading import Graded
from lcbench.analysis.points import Point
from lcbench.report.figures.lines import Line, by_task
from lcbench.report.figures.style import GREY, legend, mark_size, panels, share_axis, size_axis

Size = Callable[[Point], int]
MOST_TICKS = 10
FITTED_STEPS = 48
Columns = dict[tuple[int, bool], list[float]]  # by size, and whether text was lost


def accuracy_plot(lines: Sequence[Line], *, by_tokens: bool = False) -> Figure | None:
    tasks = by_task(lines)
    if not any(line.curve.points for line in lines):
        return None
    figure, all_axes = panels(
        len(tasks), f"Accuracy against {'tokens' if by_tokens else 'size'}, with 95% intervals", lines
    )
    entries: dict[str, Artist] = {}
    references: dict[str, Artist] = {}
    for axes, (task, drawn) in zip(all_axes, tasks.items(), strict=True):
        curves, marks = draw_accuracy(axes, drawn, by_tokens=by_tokens)
        entries |= curves
        references |= marks
        axes.set_title(task)
    legend(figure, entries | references)
    return figure


def draw_accuracy(axes: Axes, lines: Sequence[Line], *, by_tokens: bool) -> tuple[dict[str, Artist], dict[str, Artist]]:
    """The lines of one task. Returns the legend's entries for the curves, and for the marks that go with them."""
    size: Size = attrgetter("tokens" if by_tokens else "cards")
    sizes = [size(point) for line in lines for point in (*line.curve.points, *line.curve.gaps)]
    curves = {line.name: _draw_curve(axes, line, size, max(sizes) / min(sizes)) for line in lines if line.curve.points}
    mark = None if by_tokens else lines[0].mark
    references = _draw_references(axes, lines, size) | mark_size(axes, mark)
    _label_gaps(axes, lines, size)
    size_axis(axes, sizes, "Tokens in the prompt" if by_tokens else lines[0].run.axis, mark)
    share_axis(axes, "Correct answers")
    return curves, references


def _draw_curve(axes: Axes, line: Line, size: Size, span: float) -> Artist:
    curve = line.curve
    measured = {point.cards: point for point in curve.points}
    # A size without a score breaks the line, and is never drawn as 0%.
    points = sorted(({point.cards: point for point in curve.gaps} | measured).values(), key=lambda point: point.cards)
    shift = max(span, 2) ** (min(0.06, 0.012 * line.of) * line.nudge)
    sizes = [size(point) * shift for point in points]
    scores, lows, highs = ([_or_gap(point, name) for point in points] for name in ("accuracy", "low", "high"))
    look = line.look
    if fit := curve.fit:
        # The band is the result. The points and their bars show what it rests on.
        cards = np.geomspace(fit.samples[0].size, fit.samples[-1].size, FITTED_STEPS)
        places = shift * np.interp(cards, [point.cards for point in curve.points], list(map(size, curve.points)))
        middle, low, high = np.array([astuple(fit.accuracy(one)) for one in cards]).T
        axes.fill_between(places, low, high, color=line.colour, alpha=0.18, linewidth=0)
        axes.plot(places, middle, color=line.colour, linewidth=look["linewidth"])
        look |= {"linestyle": "none", "markersize": 5}
    axes.vlines(sizes, lows, highs, color=line.colour, alpha=0.25 if fit else 0.45, linewidth=0.8 if fit else 1.4)
    if passed := curve.point_at(curve.assessment.confirmed):
        ring = {"s": 190, "facecolors": "none", "edgecolors": line.colour, "linewidths": 1.3}
        axes.scatter([size(passed) * shift], [_or_gap(passed, "accuracy")], **ring)  # type: ignore[arg-type]
    return axes.plot(sizes, scores, **look)[0]


def _draw_references(axes: Axes, lines: Sequence[Line], size: Size) -> dict[str, Artist]:
    entries: dict[str, Artist] = {}
    if any(line.curve.assessment.confirmed for line in lines):
        entries["confirmed limit"] = axes.scatter([], [], s=120, facecolors="none", edgecolors=GREY)
    if any(line.curve.fit for line in lines):
        entries["fitted curve, 95% band"] = axes.fill_between([], [], [], color=GREY, alpha=0.25, linewidth=0)
    targets = {line.curve.target: line.colour for line in lines if line.curve.target is not None}
    for target, colour in targets.items():
        entries["target"] = axes.axhline(
            target, color=colour if len(targets) > 1 else GREY, linestyle=(0, (6, 3)), linewidth=1
        )
    # One point a size: runs differ in their tokens, and share the floor.
    by_cards = {point.cards: point for line in lines for point in line.curve.points}
    floors = sorted((size(point), point.floor) for point in by_cards.values())
    if floors:
        sizes = [floors[0][0] / 1.3, *(cards for cards, _ in floors), floors[-1][0] * 1.3]
        heights = [floors[0][1], *(floor for _, floor in floors), floors[-1][1]]
        entries["guessing floor"] = axes.plot(sizes, heights, color=GREY, linestyle=":", linewidth=1.5)[0]
    return entries


def _label_gaps(axes: Axes, lines: Sequence[Line], size: Size) -> None:
    scored = {(line.place, point.cards) for line in lines for point in line.curve.points if point.scored}
    labels: Counter[int] = Counter()
    for line in lines:
        for point in (*line.curve.points, *line.curve.gaps):
            if (line.place, point.cards) not in scored:
                scored.add((line.place, point.cards))
                beside = (12 + 11 * labels[point.cards], 0)
                labels[point.cards] += 1
                text = axes.annotate(_why_unscored(point), (size(point), 0.3), beside, textcoords="offset points")
                text.set(color=line.colour, rotation=90, ha="center", va="center", fontsize=9, weight="bold")


def _why_unscored(point: Point) -> str:
    if point.out_of_tokens:
        return "out of tokens"
    return "doesn't fit" if set(point.delivery) <= {"too_long", "not_sent"} else "no answer"


def _or_gap(point: Point, name: str) -> float:
    value: float | None = getattr(point, name)
    return math.nan if value is None else value


def depth_plot(lines: Sequence[Line]) -> Figure | None:
    bands = {id(line): by_depth(line.run.behind(line.curve)) for line in lines if line.curve.strategy == "full"}
    tasks = by_task([line for line in lines if bands.get(id(line))])
    if not tasks:
        return None
    figure, all_axes = panels(
        len(tasks), "Accuracy by depth, all sizes together", [line for drawn in tasks.values() for line in drawn]
    )
    entries: dict[str, Artist] = {}
    for axes, (task, drawn) in zip(all_axes, tasks.items(), strict=True):
        for line in drawn:
            found = bands[id(line)]
            depths = [band.depth + 0.03 * line.nudge + 0.01 * (line.curve.series == "damaged") for band in found]
            lows, highs = [band.low for band in found], [band.high for band in found]
            axes.vlines(depths, lows, highs, color=line.colour, alpha=0.45, linewidth=1.4)
            entries[line.name] = axes.plot(depths, [band.accuracy for band in found], **line.look)[0]
        axes.set(xlim=(0, 1), xlabel="Position of the card (0% is the start of the guide)", title=task)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        share_axis(axes, "Correct answers")
    legend(figure, entries)
    return figure


def heatmap(lines: Sequence[Line], task: str) -> Figure | None:
    # Other strategies move the cards, so depth in their prompts means something else.
    drawn = [line for line in lines if (line.curve.task, line.curve.strategy) == (task, "full")]
    grids: dict[str, tuple[Line, Columns]] = {}
    for line in drawn:
        if columns := _columns(line):
            grids.setdefault(line.run_name, (line, {}))[1].update(columns)
    if not grids:
        return None
    title = f"Accuracy by depth and size: {task}"
    figure, all_axes = panels(len(grids), title, [line for line, _ in grids.values()], (6.4, 3.2))
    for axes, (line, columns) in zip(all_axes, grids.values(), strict=True):
        mesh = _draw(axes, line, columns)
    scale = {"shrink": 1 / math.ceil(len(grids) / 2), "format": PercentFormatter(1), "label": "Correct answers"}
    figure.colorbar(mesh, ax=all_axes, **scale)  # type: ignore[arg-type]
    return figure


def _columns(line: Line) -> Columns:
    by_size: dict[int, list[Graded]] = defaultdict(list)
    for request in line.run.behind(line.curve):
        by_size[request.record.cell.size].append(request)
    columns = {}
    for size, requests in by_size.items():
        if scores := {band_of(band.depth): band.accuracy for band in by_depth(requests)}:
            columns[size, line.curve.series == "damaged"] = [scores.get(band, np.nan) for band in range(BANDS)]
    return columns


def _draw(axes: Axes, line: Line, columns: Columns) -> QuadMesh:
    keys = sorted(columns)
    grid = np.array([columns[key] for key in keys]).T
    axes.patch.set(hatch="////", edgecolor="#cccccc")
    edges = np.arange(len(keys) + 1) - 0.5, np.linspace(0, 1, BANDS + 1)
    mesh = axes.pcolormesh(*edges, grid, cmap="cividis", vmin=0, vmax=1, edgecolors="white", linewidth=0.5)
    lost = [(place, (band + 0.5) / BANDS) for place, key in enumerate(keys) if key[1] for band in range(BANDS)]
    if lost:
        axes.plot(*zip(*lost, strict=True), "x", color="#CC6677", markeredgewidth=1.8)
    places = range(0, len(keys), math.ceil(len(keys) / MOST_TICKS))
    axes.set_xticks(places, [f"{keys[place][0]:,}" for place in places], fontsize=9)
    axes.set(ylim=(1, 0), ylabel="Depth (0% is the start)", title=textwrap.fill(line.run_name, 46))
    axes.set_xlabel(line.run.axis + (" (crosses: text lost)" if lost else ""))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(visible=False)
    return mesh
