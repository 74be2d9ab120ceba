"""Time and cost against size. A first read and a cached one are far apart, so they are never averaged."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean, median

from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from lcbench.analysis.grading import Graded
from lcbench.models.prices import cost_of
from lcbench.report.figures.lines import Line
from lcbench.report.figures.style import legend, mark_size, panels, size_axis

Measure = Callable[[Line, Graded], float | None]
Values = dict[str, dict[int, list[float]]]  # by the line's name and by size, all tasks together


def latency_plot(lines: Sequence[Line]) -> Figure | None:
    return _plot(lines, _seconds, median, "Time against size", "Seconds a request (median)")


def cost_plot(lines: Sequence[Line]) -> Figure | None:
    return _plot(lines, _dollars, fmean, "Cost against size", "US dollars a request (mean)")


def _seconds(line: Line, request: Graded) -> float | None:
    earlier = request.earlier_seconds
    return request.seconds + earlier if request.record.reply and earlier is not None else None


def _dollars(line: Line, request: Graded) -> float | None:
    if not (reply := request.record.reply):
        return None
    # A guide that grew was partly cached, which a first reading in an application would not be.
    is_grown = request.first_read and request.record.reused
    uncached = replace(reply.usage, cache_read=None, cache_write=None, usd=None)
    return cost_of(uncached if is_grown else reply.usage, line.run.price)


def _plot(
    lines: Sequence[Line], measure: Measure, average: Callable[[list[float]], float], title: str, label: str
) -> Figure | None:
    reads: dict[bool, Values] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    drawn: dict[str, Line] = {}
    for line in lines:
        for request in line.run.behind(line.curve):
            if (value := measure(line, request)) is not None:
                reads[request.first_read][line.name][request.record.cell.size].append(value)
                drawn[line.name] = line
    if not drawn:
        return None
    figure, all_axes = panels(len(reads), title, list(drawn.values()))
    entries: dict[str, Artist] = {}
    marks: dict[str, Artist] = {}
    for axes, first_read in zip(all_axes, sorted(reads, reverse=True), strict=True):
        for name, by_size in reads[first_read].items():
            sizes = sorted(by_size)
            entries[name] = axes.plot(sizes, [average(by_size[size]) for size in sizes], **drawn[name].look)[0]
        first = drawn[next(iter(reads[first_read]))]
        tested = [size for by_size in reads[first_read].values() for size in by_size]
        size_axis(axes, tested, first.run.axis, first.mark)
        marks |= mark_size(axes, first.mark)
        axes.set(title="first read" if first_read else "cached", ylabel=label)
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,g}"))
    # One scale for both, since the gap between them is the point.
    top = 1.08 * max(axes.dataLim.ymax for axes in all_axes)
    for axes in all_axes:
        axes.set_ylim(0, top or 1)
    legend(figure, entries | marks)
    return figure
