"""Draws every figure of some runs into a folder."""

from collections.abc import Sequence
from pathlib import Path

from lcbench.analysis.findings import Findings
from lcbench.files import write_atomically
from lcbench.report.lines import lines_of
from lcbench.report.recall_plots import accuracy_plot, depth_plot
from lcbench.report.server_plots import tokens_plot
from lcbench.report.style import house_style, render

PLOTS = {"accuracy": accuracy_plot, "depth": depth_plot, "tokens": tokens_plot}


def write_plots(runs: Sequence[Findings], folder: Path, kinds: Sequence[str] = ("png", "svg")) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    lines = lines_of(runs)
    with house_style():
        for name, draw in PLOTS.items():
            figure = draw(lines)
            for kind in kinds:
                path = folder / f"{name}.{kind}"
                if figure:
                    write_atomically(path, render(figure, kind))
                else:
                    path.unlink(missing_ok=True)  # an earlier run's figure would pass for this one's
