"""Figures of the conversation benchmark."""

from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from lcbench.analysis.conversation import Score, scores_of
from lcbench.report.lines import Line
from lcbench.report.style import legend, panels, share_axis, thousands

MOST_NAMES = 6  # that fit side by side under an axis


def _scores(lines: Sequence[Line]) -> list[tuple[Line, list[Score]]]:
    by_run = {id(run): scores_of(run) for run in {id(line.run): line.run for line in lines}.values()}
    return [
        (line, [s for s in by_run[id(line.run)] if s.strategy == line.curve.strategy and s.mean_input_tokens])
        for line in lines
        if line.curve.series == "intact"
    ]


def strategies_plot(lines: Sequence[Line]) -> Figure | None:
    sizes = sorted({point.cards for line in lines for point in line.curve.points})
    if not sizes:
        return None
    figure, (quality, tokens) = panels(2, "Ways to carry a conversation", lines)
    entries: dict[str, Artist] = {}

    def place(line: Line, size: int) -> float:
        return sizes.index(size) + (0.8 if len(sizes) == 1 else 0.2) * line.nudge

    for line in lines:
        if points := [point for point in line.curve.points if point.accuracy is not None]:
            places = [place(line, point.cards) for point in points]
            lows, highs = [point.low or 0 for point in points], [point.high or 0 for point in points]
            quality.vlines(places, lows, highs, color=line.colour, alpha=0.45, linewidth=1.4)
            entries[line.name] = quality.plot(places, [point.accuracy or 0 for point in points], **line.look)[0]
    for line, scores in _scores(lines):
        tokens.plot([place(line, s.messages) for s in scores], [s.mean_input_tokens or 0 for s in scores], **line.look)
    for axes in (quality, tokens):
        axes.set_xticks(range(len(sizes)), [f"{size:,}" for size in sizes])
        axes.set(xlim=(-0.5, len(sizes) - 0.5), xlabel="Messages of padding")
        if len(sizes) == 1 and lines[0].of <= MOST_NAMES:
            names = {place(line, sizes[0]): line.curve.strategy for line in lines}
            axes.set_xticks(list(names), list(names.values()))
            axes.set_xlabel(f"With {sizes[0]:,} messages of padding")
    share_axis(quality, "Passed, with 95% intervals")
    tokens.set(ylabel="Mean input tokens a question", ylim=(0, None))
    tokens.yaxis.set_major_formatter(FuncFormatter(thousands))
    legend(figure, entries)
    return figure


def growth_plot(lines: Sequence[Line]) -> Figure | None:
    drawn = [(line, scores[-1].growth) for line, scores in _scores(lines) if scores and scores[-1].growth]
    if not drawn:
        return None
    figure, (axes,) = panels(1, "Input tokens turn by turn, in the longest history", lines)
    entries: dict[str, Artist] = {}
    for line, growth in drawn:
        entries[line.name] = axes.plot(*zip(*growth, strict=True), markevery=0.2, **line.look)[0]
    axes.set(xlabel="Turn of the user", ylabel="Input tokens (estimated)", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(FuncFormatter(thousands))
    legend(figure, entries)
    return figure
