"""Accuracy by depth and size."""

import textwrap
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from lcbench.analysis.depth import BANDS, band_of, by_depth
from lcbench.analysis.grading import Graded
from lcbench.report.figures.lines import Line
from lcbench.report.figures.style import panels

MOST_TICKS = 10
Columns = dict[tuple[int, bool], list[float]]  # by size, and whether text was lost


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
    scale = {"shrink": 1 / -(-len(grids) // 2), "format": PercentFormatter(1), "label": "Correct answers"}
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
    places = range(0, len(keys), -(-len(keys) // MOST_TICKS))
    axes.set_xticks(places, [f"{keys[place][0]:,}" for place in places], fontsize=9)
    axes.set(ylim=(1, 0), ylabel="Depth (0% is the start)", title=textwrap.fill(line.run_name, 46))
    axes.set_xlabel(line.run.axis + (" (crosses: text lost)" if lost else ""))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(visible=False)
    return mesh
