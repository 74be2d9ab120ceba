"""Advertised against loaded against effective context."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator

from lcbench.report.document import number
from lcbench.report.figures.lines import Line
from lcbench.report.figures.style import panels, thousands
from lcbench.report.sections.overview import effective_tokens, loaded_window


def context_plot(lines: Sequence[Line]) -> Figure | None:
    by_run: dict[str, list[Line]] = {}
    for line in lines:
        if line.curve.series == "intact":
            by_run.setdefault(line.run_name, []).append(line)
    groups = {name: _bars(drawn) for name, drawn in by_run.items()}
    sizes = [tokens for bars in groups.values() for _, tokens, _, _ in bars if tokens]
    if not sizes:
        return None
    rows = sum(len(bars) + 1.4 for bars in groups.values())
    figure, (axes,) = panels(1, "Advertised, loaded and effective context", lines, (8.4, 0.25 * rows + 0.3))
    left, row, ticks = min(sizes) / 3, 0.0, {}
    for name, bars in groups.items():
        axes.text(left * 1.05, row, name, va="center", weight="bold")
        for label, tokens, words, colour in bars:
            row += 1
            ticks[row] = label
            if tokens:
                axes.barh(row, tokens - left, left=left, height=0.74, color=colour)
            axes.annotate(words, (tokens or left, row), (4, 0), textcoords="offset points", va="center", fontsize=10)
        row += 1.4
    right = max(sizes) * (max(sizes) / left) ** 0.2
    axes.set(xscale="log", xlim=(left, right), ylim=(row - 0.7, -0.7), xlabel="Tokens (log scale)")
    axes.set_yticks(list(ticks), list(ticks.values()), fontsize=10)
    axes.xaxis.set_major_formatter(FuncFormatter(thousands))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.grid(visible=False, axis="y")
    return figure


def _bars(lines: Sequence[Line]) -> list[tuple[str, int | None, str, str]]:
    """The label, length, words and colour of each bar of one run."""
    advertised, loaded = lines[0].curve.advertised_tokens, loaded_window(lines[0].run)
    bars = [
        (label, tokens, number(tokens) if tokens else "unknown", colour)
        for label, tokens, colour in (("advertised", advertised, "#d4d4d4"), ("loaded", loaded, "#969696"))
    ]
    for line in lines:
        found = line.curve.effective
        tokens = found.tokens if found else None
        doubt = ", not confirmed" if found and tokens and not found.confirmed else ""
        bars.append((f"effective, {line.curve.subject}", tokens, effective_tokens(line.curve) + doubt, line.colour))
    return bars
