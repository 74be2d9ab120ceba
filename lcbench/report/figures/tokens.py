"""Figures of what the server did."""

from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from lcbench.report.figures.lines import Line
from lcbench.report.figures.style import GREY, legend, panels, thousands


def tokens_plot(lines: Sequence[Line]) -> Figure | None:
    """Sent is our own estimate, made before the reply, so that the two axes are independent."""
    pairs: dict[str, tuple[Line, set[tuple[int, int]]]] = {}
    for line in lines:
        for request in line.run.behind(line.curve):
            if request.record.reply and (count := request.record.reply.usage.input):
                pairs.setdefault(line.name, (line, set()))[1].add((request.record.evidence.sent.tokens, count))
    if not pairs:
        return None
    figure, (axes,) = panels(1, "Tokens sent against tokens read", [line for line, _ in pairs.values()])
    entries: dict[str, Artist] = {}
    for name, (line, found) in pairs.items():
        sent, read = zip(*sorted(found), strict=True)
        entries[name] = axes.plot(sent, read, **line.look)[0]
        # Earlier runs have larger markers, so that equal counts stay visible.
        entries[name].set(linestyle="none", markersize=line.look["markersize"] - 7 * line.nudge)
    counts = [count for _, found in pairs.values() for pair in found for count in pair]
    ends = (min(counts) / 1.5, max(counts) * 1.5)
    entries["nothing lost"] = axes.plot(ends, ends, color=GREY, linewidth=1, zorder=1)[0]
    axes.set(xscale="log", yscale="log", xlim=ends, ylim=ends)
    axes.set(xlabel="Tokens sent (estimated before sending)", ylabel="Tokens that the server reports")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if ends[1] / ends[0] < 300 else (1,)))
        axis.set_minor_locator(NullLocator())
        axis.set_major_formatter(FuncFormatter(thousands))
    legend(figure, entries)
    return figure
