"""Figures of what the server did: its windows, what became of each question, and the tokens that it counted."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator, PercentFormatter

from lcbench.report.document import number
from lcbench.report.figures.lines import Line, by_task
from lcbench.report.figures.style import GREY, legend, panels, thousands
from lcbench.report.sections.overview import OUTCOMES, effective_context, loaded_window, outcomes_of

ARROW_POINTS = 34
# Paul Tol's muted colours, so that a cause is not taken for a run. Hatching marks what is not a miss of the model's.
_LOOKS = (
    ("#DDDDDD", ""),
    ("#882255", ""),
    ("#DDCC77", ""),
    ("#332288", ""),
    ("#44AA99", ".."),
    ("#CC6677", "xx"),
    ("#777777", "//"),
)


class Bar(NamedTuple):
    label: str
    tokens: int | None
    words: str
    colour: str
    open_ended: bool = False


def context_plot(lines: Sequence[Line]) -> Figure | None:
    """The scale is linear and starts at zero, so that a bar's length is its share."""
    by_run: dict[str, list[Line]] = {}
    for line in lines:
        # With retrieval the prompt holds only a part of the guide, so its tokens say nothing of reach.
        if line.curve.series == "intact" and line.curve.strategy == "full":
            by_run.setdefault(line.run_name, []).append(line)
    groups = {name: _bars(drawn) for name, drawn in by_run.items()}
    sizes = [bar.tokens for bars in groups.values() for bar in bars if bar.tokens]
    if not sizes:
        return None
    names = {name: textwrap.wrap(name, 60) for name in groups}
    rows = sum(len(bars) + len(names[name]) + 0.4 for name, bars in groups.items())
    figure, (axes,) = panels(1, "Advertised, loaded and effective context", lines, (8.4, 0.25 * rows + 0.3))
    row, ticks = -1.0, {}
    for name, bars in groups.items():
        for part in names[name]:
            row += 1
            axes.annotate(part, (0, row), (4, 0), textcoords="offset points", va="center", weight="bold")
        for bar in bars:
            row += 1
            ticks[row] = bar.label
            if bar.tokens:
                axes.barh(row, bar.tokens, height=0.74, color=bar.colour)
            end, gap = (bar.tokens or 0, row), ARROW_POINTS * bar.open_ended
            if bar.open_ended:
                arrow = {"arrowstyle": "<|-", "color": bar.colour, "linewidth": 2, "shrinkA": 0, "shrinkB": 0}
                axes.annotate("", end, (gap, 0), textcoords="offset points", arrowprops=arrow)
            axes.annotate(bar.words, end, (gap + 4, 0), textcoords="offset points", va="center", fontsize=10)
        row += 0.4
    axes.set(xlim=(0, 1.2 * max(sizes)), ylim=(row + 0.3, -0.7), xlabel="Tokens")
    axes.set_yticks(list(ticks), list(ticks.values()), fontsize=10)
    axes.xaxis.set_major_formatter(FuncFormatter(thousands))
    axes.locator_params(axis="x", nbins=6)
    axes.grid(visible=False, axis="y")
    return figure


def _bars(lines: Sequence[Line]) -> list[Bar]:
    advertised, loaded = lines[0].curve.advertised_tokens, loaded_window(lines[0].run)
    bars = [
        Bar(label, tokens, number(tokens) if tokens else "unknown", colour)
        for label, tokens, colour in (("advertised", advertised, "#d4d4d4"), ("loaded", loaded, "#969696"))
    ]
    for line in lines:
        found, words = line.curve.assessment, effective_context(line.curve)
        never_failed = found.cause == "untested" and found.confirmed == found.estimate
        if found.confirmed and found.estimate != found.confirmed:
            words += f", estimated {number(found.tokens(found.estimate))}"
        words += ", never failed" * never_failed
        bars.append(
            Bar(f"confirmed, {line.curve.subject}", found.tokens(found.confirmed), words, line.colour, never_failed)
        )
    return bars


def outcomes_plot(lines: Sequence[Line]) -> Figure | None:
    tasks = by_task([line for line in lines if line.curve.series == "intact"])
    if not tasks:
        return None
    rows = max(map(len, tasks.values()))
    figure, all_axes = panels(len(tasks), "Outcomes by cause, all sizes together", lines, (6.4, 0.55 * rows + 0.8))
    entries: dict[str, Artist] = {}
    for axes, (task, drawn) in zip(all_axes, tasks.items(), strict=True):
        for row, line in enumerate(drawn):
            causes, left = outcomes_of(line.run, line.curve.task, line.curve.strategy), 0.0
            axes.text(0, row - 0.26, line.name, fontsize=10, in_layout=False, clip_on=True)
            for cause, (colour, hatch) in zip(OUTCOMES, _LOOKS, strict=True):
                if causes[cause]:
                    share = causes[cause] / causes.total()
                    bars = axes.barh(row, share, 0.42, left, color=colour, hatch=hatch, edgecolor="white")
                    entries[cause], left = bars[0], left + share
        axes.set(xlim=(0, 1), ylim=(rows - 0.6, -0.7), yticks=[], xlabel="Share of questions", title=task)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.spines["left"].set_visible(False)
        axes.grid(visible=False)
    legend(figure, {cause: entries[cause] for cause in OUTCOMES if cause in entries})
    return figure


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
