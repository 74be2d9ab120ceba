"""The one figure of the brief: accuracy against size, and against monthly cost where prices are known."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from lcbench.report.figures.accuracy import draw_accuracy
from lcbench.report.figures.lines import Line
from lcbench.report.figures.style import legend, panels, share_axis
from lcbench.report.sections.brief import Focus


def brief_plot(lines: Sequence[Line], focus: Focus) -> Figure | None:
    lines = [line for line in lines if line.curve.task == focus.task]
    if not any(line.curve.points for line in lines):
        return None
    count, inches = (2, (4.6, 2.7)) if focus.priced else (1, (8.0, 2.7))
    figure, all_axes = panels(count, f"Right answers to {focus.task} questions", lines, inches)
    curves, references = draw_accuracy(all_axes[0], lines)
    if focus.priced:
        _draw_costs(all_axes[1], lines, focus)
    legend(figure, curves | references)
    return figure


def _draw_costs(axes: Axes, lines: Sequence[Line], focus: Focus) -> None:
    for option in focus.priced:
        point, usd = option.results[0].point, option.cheapest or 0.0
        # Two runs may have the same name, so the line is found by the point itself.
        line = next(line for line in lines if any(own is point for own in line.curve.points))
        assert point
        axes.vlines(usd, point.low or 0.0, point.high or 0.0, color=line.colour, alpha=0.45, linewidth=1.4)
        axes.plot([usd], [point.accuracy or 0.0], **line.look)
    dearest = max(option.cheapest or 0.0 for option in focus.priced)
    axes.set(xlim=(-0.04 * dearest, 1.1 * dearest), xlabel=f"Cost a month at {focus.cards:,} cards")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda usd, _: f"${usd:,.10g}"))
    axes.locator_params(axis="x", nbins=5)
    share_axis(axes, "")
