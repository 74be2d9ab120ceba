"""The one figure of the brief: accuracy against size, and against monthly cost where prices are known."""

from collections.abc import Sequence
from dataclasses import replace

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from lcbench.report.figures.accuracy import draw_accuracy
from lcbench.report.figures.lines import Line, by_task
from lcbench.report.figures.style import legend, panels, share_axis
from lcbench.report.naming import names_of, plain_name
from lcbench.report.sections.brief import Focus

_PLAIN = {
    "confirmed limit": "shown to hold up to here",
    "fitted curve, 95% band": "trend",
    "target": "the bar to meet",
    "guessing floor": "guessing",
}


def brief_plot(lines: Sequence[Line], focus: Focus) -> Figure | None:
    runs = list({id(line.run): line.run for line in lines}.values())
    names = dict(zip(map(id, runs), names_of(runs, with_wording=False), strict=True))

    def name_of(line: Line) -> str:
        return plain_name(names[id(line.run)], line.curve.strategy) + ", text lost" * (line.curve.series == "damaged")

    lines = [replace(line, name=name_of(line), mark=None) for line in lines if line.curve.task == focus.task]
    if not any(line.curve.points for line in lines):
        return None
    count, inches = (2, (4.6, 2.7)) if focus.priced else (1, (8.0, 2.7))
    figure, all_axes = panels(count, "Right answers as the text grows", lines, inches)
    drawn = next(iter(by_task(lines).values()))
    by_tokens = focus.in_tokens and all(line.curve.strategy == "full" for line in drawn)
    curves, references = draw_accuracy(all_axes[0], drawn, by_tokens=by_tokens)
    all_axes[0].set_xlabel(f"Length of the text, in {'tokens' if by_tokens else 'entries'}")
    if focus.priced:
        curves |= _draw_costs(all_axes[1], lines, focus)
    legend(figure, curves | {_PLAIN[name]: mark for name, mark in references.items()})
    return figure


def _draw_costs(axes: Axes, lines: Sequence[Line], focus: Focus) -> dict[str, Artist]:
    entries: dict[str, Artist] = {}
    for option in focus.priced:
        # Two runs may have the same name, so the line is found by the point itself.
        points, usd = {id(result.point) for result in option.results}, option.cheapest or 0.0
        line, point = next((line, own) for line in lines for own in line.curve.points if id(own) in points)
        axes.vlines(usd, point.low or 0.0, point.high or 0.0, color=line.colour, alpha=0.45, linewidth=1.4)
        entries[line.name] = axes.plot([usd], [point.accuracy or 0.0], **line.look)[0]
    dearest = max(option.cheapest or 0.0 for option in focus.priced)
    axes.set(xlim=(-0.04 * dearest, 1.1 * dearest), xlabel=f"Cost a month for {focus.size}")
    axes.xaxis.set_major_formatter(FuncFormatter(lambda usd, _: f"${usd:,.10g}"))
    axes.locator_params(axis="x", nbins=5)
    share_axis(axes, "")
    return entries
