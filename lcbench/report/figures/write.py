"""Draws the figures of some runs into a folder."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

from lcbench.analysis.findings import Findings
from lcbench.output import write_atomically
from lcbench.report.figures.accuracy import accuracy_plot, depth_plot
from lcbench.report.figures.brief import brief_plot
from lcbench.report.figures.context import context_plot
from lcbench.report.figures.conversation import growth_plot, strategies_plot
from lcbench.report.figures.heatmap import heatmap
from lcbench.report.figures.lines import Line, lines_of
from lcbench.report.figures.outcomes import outcomes_plot
from lcbench.report.figures.style import house_style, render
from lcbench.report.figures.time_and_cost import cost_plot, latency_plot
from lcbench.report.figures.tokens import tokens_plot
from lcbench.report.sections.brief import Focus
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


def write_plots(
    runs: Sequence[Findings],
    folder: Path,
    *,
    everything: bool = False,
    mark_cards: int | None = None,
    focus: Focus | None = None,
) -> dict[str, bytes]:
    """Returns the SVG of each figure that had something to show."""
    folder.mkdir(parents=True, exist_ok=True)
    guides = lines_of([run for run in runs if not run.is_conversation], mark_cards)
    conversations = lines_of([run for run in runs if run.is_conversation])
    kinds = ("png", "svg", "pdf") if everything else ("png", "svg")
    svgs = {}
    plots = PLOTS | {"brief-figure": lambda lines: focus and brief_plot(lines, focus)}
    with house_style():
        for name, draw in plots.items():
            if not everything and name not in AFTER_A_SWEEP:
                continue
            lines = conversations if name in CONVERSATION_PLOTS else guides
            if lines and (figure := draw(lines)):
                files = {kind: render(figure, kind) for kind in kinds}
                svgs[name] = files["svg"]
                for kind, data in files.items():
                    write_atomically(folder / f"{name}.{kind}", data)
            else:
                for kind in kinds:  # an earlier run's figure would pass for this one's
                    (folder / f"{name}.{kind}").unlink(missing_ok=True)
    return svgs
