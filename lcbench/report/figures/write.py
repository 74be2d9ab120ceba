"""Draws the figures of some runs."""

from collections.abc import Callable, Collection, Sequence
from functools import partial

from matplotlib.figure import Figure

from lcbench.analysis.run import GradedRun
from lcbench.report.figures.accuracy import accuracy_plot, depth_plot, heatmap
from lcbench.report.figures.brief import brief_plot
from lcbench.report.figures.conversation import evidence_plot, growth_plot, strategies_plot
from lcbench.report.figures.delivery import context_plot, outcomes_plot, tokens_plot
from lcbench.report.figures.lines import Line, lines_of
from lcbench.report.figures.style import house_style, render
from lcbench.report.figures.time_and_cost import cost_plot, latency_plot
from lcbench.report.sections.brief import Focus
from lcbench.spec import FIGURE_FORMATS
from lcbench.tasks import TASKS

CONVERSATION_PLOTS = {"strategies": strategies_plot, "growth": growth_plot}
PLOTS: dict[str, Callable[[Sequence[Line]], Figure | None]] = {
    "context": context_plot,
    "accuracy": accuracy_plot,
    "accuracy-tokens": partial(accuracy_plot, by_tokens=True),
    "depth": depth_plot,
    **{f"heatmap-{task}": partial(heatmap, task=task) for task in TASKS},
    "outcomes": outcomes_plot,
    "tokens": tokens_plot,
    "latency": latency_plot,
    "cost": cost_plot,
    **CONVERSATION_PLOTS,
}
AFTER_A_SWEEP = ("accuracy", "depth", "tokens", *CONVERSATION_PLOTS)
BRIEF_FIGURE = "brief-figure"
FIGURE_FILES = [f"{name}.{kind}" for name in (*PLOTS, "evidence", BRIEF_FIGURE) for kind in FIGURE_FORMATS]


def figure_files(
    runs: Sequence[GradedRun],
    *,
    kinds: Collection[str],
    everything: bool = False,
    mark_cards: int | None = None,
    focus: Focus | None = None,
) -> dict[str, bytes]:
    """The files of each figure that has something to show, by name."""
    guides = lines_of([run for run in runs if run.has_target], mark_cards)
    conversations = lines_of([run for run in runs if not run.has_target])
    plots = PLOTS | {BRIEF_FIGURE: lambda lines: brief_plot(lines, focus) if focus else None}
    files: dict[str, bytes] = {}

    def add(name: str, figure: Figure | None) -> None:
        if figure:
            files.update({f"{name}.{kind}": render(figure, kind) for kind in kinds})

    with house_style():
        for name, draw in plots.items():
            lines = conversations if name in CONVERSATION_PLOTS else guides
            if (everything or name in AFTER_A_SWEEP) and lines:
                add(name, draw(lines))
        add("evidence", evidence_plot(runs))
    return files
