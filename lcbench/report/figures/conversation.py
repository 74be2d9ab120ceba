"""Figures of the conversation benchmark: a row of panels for each run, and a colour for each strategy."""

import math
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from lcbench.analysis.run import GradedRun
from lcbench.conversation.evidence import ALL, evidence_scores
from lcbench.conversation.run import ConversationRun
from lcbench.conversation.scores import StrategyScore, scores_of
from lcbench.conversation.strategies import HISTORY_STRATEGIES
from lcbench.report.figures.lines import COLOURS, MARKERS, Line
from lcbench.report.figures.style import GREY, legend, panels, share_axis, thousands
from lcbench.report.naming import names_of, plain_words, stamped


def _runs(lines: Sequence[Line]) -> Iterator[tuple[str, dict[str, list[StrategyScore]]]]:
    for name, run in {line.run_name: line.run for line in lines}.items():
        assert isinstance(run, ConversationRun)
        scores = scores_of(run)
        yield name, {way: [s for s in scores if s.strategy == way] for way in dict.fromkeys(s.strategy for s in scores)}


def _look(strategy: str) -> dict[str, Any]:
    built_in = list(HISTORY_STRATEGIES)
    place = built_in.index(strategy) if strategy in built_in else len(built_in) + zlib.crc32(strategy.encode()) % 2
    return {
        "color": COLOURS[place % len(COLOURS)],
        "marker": MARKERS[place % len(MARKERS)],
        "linewidth": 2.4 - 0.3 * place,
    }


def strategies_plot(lines: Sequence[Line]) -> Figure | None:
    # Answers in words have no pass without a judge, and the evidence has a figure of its own.
    if not (runs := list(_runs([line for line in lines if not line.run.graded[0].answers[0].question.rubric]))):
        return None
    figure, all_axes = panels(2 * len(runs), "Ways to carry a conversation", lines)
    entries: dict[str, Artist] = {}
    for (name, strategies), quality, tokens in zip(runs, all_axes[::2], all_axes[1::2], strict=True):
        sizes = sorted({score.messages for scores in strategies.values() for score in scores})
        for number, (strategy, scores) in enumerate(strategies.items()):
            # One length of history gives a column to each strategy; several give a line.
            nudge = 0.2 * ((number + 0.5) / len(strategies) - 0.5)
            places = [sizes.index(score.messages) + nudge if len(sizes) > 1 else number for score in scores]
            entries |= _draw_scores(quality, places, scores)
            tokens.plot(places, [score.mean_input_tokens or math.nan for score in scores], **_look(strategy))
        ticks = [f"{size:,}" for size in sizes] if len(sizes) > 1 else [""] * len(strategies)
        for axes in (quality, tokens):
            axes.set_xticks(range(len(ticks)), ticks)
            label = "Other messages in the history" if len(sizes) > 1 else f"With {sizes[0]:,} other messages"
            axes.set(xlim=(-0.5, len(ticks) - 0.5), xlabel=label, title=name)
        share_axis(quality, "Passed, with 95% intervals")
        _token_axis(tokens, "Mean input tokens a question")
    legend(figure, entries)
    return figure


def _draw_scores(axes: Axes, places: Sequence[float], scores: Sequence[StrategyScore]) -> dict[str, Artist]:
    """A score that lacks some of the questions is a gap, since the easy ones may be all that is left."""
    strategy = scores[0].strategy
    shares = [score.passed / score.asked if score.complete else math.nan for score in scores]
    entries: dict[str, Artist] = {plain_words(strategy): axes.plot(places, shares, **_look(strategy))[0]}
    for place, share, score in zip(places, shares, scores, strict=True):
        if score.complete:
            axes.vlines(place, score.low, score.high, color=_look(strategy)["color"], alpha=0.45, linewidth=1.4)
            if score.lost_text:
                entries["text lost"] = axes.scatter([place], [share], s=170, marker="x", color=GREY, zorder=3)
    return entries


def evidence_plot(runs: Sequence[GradedRun]) -> Figure | None:
    named = zip(runs, names_of(runs), strict=True)
    found = [(name, one) for run, name in named if isinstance(run, ConversationRun) and (one := evidence_scores(run))]
    if not found:
        return None
    figure, all_axes = panels(len(found), stamped("How much of what an answer needs is sent", runs), [])
    entries: dict[str, Artist] = {}
    for (name, scores), axes in zip(found, all_axes, strict=True):
        for score in scores:
            if score.tokens and score.messages == scores[-1].messages:
                label = plain_words(score.strategy) + " (at least)" * bool(score.untraced)
                entries[label] = axes.plot([score.tokens], [score.recall[ALL]], ls="", ms=9, **_look(score.strategy))[0]
        axes.set(xscale="log", xlabel="Input tokens a question (log scale)", title=name)
        axes.xaxis.set_major_formatter(FuncFormatter(thousands))
        axes.xaxis.set_minor_formatter(NullFormatter())
        share_axis(axes, "Facts sent")
    legend(figure, entries)
    return figure


def growth_plot(lines: Sequence[Line]) -> Figure | None:
    runs = list(_runs(lines))
    figure, all_axes = panels(len(runs), "Input tokens turn by turn, in the longest history", lines)
    entries: dict[str, Artist] = {}
    for (name, strategies), axes in zip(runs, all_axes, strict=True):
        for strategy, scores in strategies.items():
            if growth := scores[-1].growth:
                entries[plain_words(strategy)] = axes.plot(
                    *zip(*growth, strict=True), markevery=0.2, **_look(strategy)
                )[0]
        axes.set(xlabel="Turn of the user", title=name)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        _token_axis(axes, "Input tokens (estimated)")
    if not entries:
        return None
    legend(figure, entries)
    return figure


def _token_axis(axes: Axes, label: str) -> None:
    axes.set(ylabel=label, ylim=(0, None))
    axes.yaxis.set_major_formatter(FuncFormatter(thousands))
