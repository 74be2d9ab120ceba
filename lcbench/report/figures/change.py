"""How the difference between two deployments came into focus, guide by guide."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lcbench.analysis.change import PairedGuide, Scoring, gains_of
from lcbench.report.figures.lines import COLOURS
from lcbench.report.figures.style import GREY, house_style, legend, panels, render
from lcbench.report.sections.differences import SCORES


def change_png(guides: Sequence[PairedGuide], margin: float, scoring: Scoring, title: str) -> bytes:
    """Empty if there is nothing to draw."""
    with house_style():
        return render(change_plot(guides, margin, scoring, title), "png") if any(g.pairs for g in guides) else b""


def change_plot(guides: Sequence[PairedGuide], margin: float, scoring: Scoring, title: str) -> Figure:
    gains = gains_of([guide.pairs for guide in guides if guide.pairs], scoring)
    counts, (means, lows, highs) = gains.guides, (100 * looks for looks in (gains.difference, *gains.interval))
    figure, (axes,) = panels(1, title, [])
    entries = {
        "difference so far": axes.plot(counts, means, color=COLOURS[0], marker="o", markersize=3)[0],
        "95% interval": axes.fill_between(counts, lows, highs, color=COLOURS[0], alpha=0.15, linewidth=0),
        "no change": axes.axhline(0, color=GREY, linewidth=1),
        "margin": axes.axhline(-100 * margin, color=COLOURS[1], linestyle="--", linewidth=1.2),
    }
    # The first intervals span everything, and would flatten the part that decided.
    reach = max(100 * margin, (highs[-1] - lows[-1]) / 2)
    axes.set_ylim(min(*means, -100 * margin) - 1.5 * reach, max(*means, 0) + 1.5 * reach)
    axes.set(xlabel="Guides", ylabel=f"Change in {SCORES[scoring]}, points".replace(" of the", "\nof the"))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(figure, entries)
    return figure
