"""Advertised against loaded against effective context."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from lcbench.report.document import number
from lcbench.report.figures.lines import Line
from lcbench.report.figures.style import panels, thousands
from lcbench.report.sections.overview import confirmed_tokens, loaded_window

ARROW_POINTS = 34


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
        found, words = line.curve.assessment, confirmed_tokens(line.curve)
        never_failed = found.cause == "untested" and found.confirmed == found.estimate
        if found.estimate != found.confirmed:
            words += f", estimated {number(found.tokens(found.estimate))}"
        words += ", never failed" * never_failed
        bars.append(
            Bar(f"confirmed, {line.curve.subject}", found.tokens(found.confirmed), words, line.colour, never_failed)
        )
    return bars
