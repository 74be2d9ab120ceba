"""What became of every question."""

from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from lcbench.report.figures.lines import Line, by_task
from lcbench.report.figures.style import legend, panels
from lcbench.report.sections.overview import OUTCOMES, outcomes_of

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


def outcomes_plot(lines: Sequence[Line]) -> Figure | None:
    tasks = by_task([line for line in lines if line.curve.series == "intact"])
    if not tasks:
        return None
    rows = max(map(len, tasks.values()))
    figure, all_axes = panels(len(tasks), "Outcomes by cause, all sizes together", lines, (6.4, 0.55 * rows + 0.8))
    entries: dict[str, Artist] = {}
    for axes, (task, drawn) in zip(all_axes, tasks.items(), strict=True):
        for row, line in enumerate(drawn):
            causes, left = outcomes_of(line.run, task, line.curve.strategy), 0.0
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
