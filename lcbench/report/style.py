"""What all figures share: size, colours, axes, and the way they are saved."""

import io
import textwrap
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator, PercentFormatter

from lcbench.terminal import one_line

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vP<>"
GREY = "#666666"
PANEL_INCHES = (6.4, 3.9)


@contextmanager
def house_style() -> Iterator[None]:
    with mpl.rc_context(), warnings.catch_warnings():
        mpl.rcdefaults()
        mpl.rcParams.update(
            {
                "font.size": 11,
                "axes.spines.top": False,
                "axes.spines.right": False,
                "axes.grid": True,
                "axes.axisbelow": True,
                "axes.titlesize": 12,
                "axes.titlelocation": "left",
                "grid.color": "#e8e8e8",
                "legend.frameon": False,
                "legend.fontsize": 10,
                "text.parse_math": False,  # a name with two dollar signs is not a formula
                "svg.hashsalt": "lcbench",
                "pdf.fonttype": 42,
            }
        )
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def panels(count: int, title: str) -> tuple[Figure, list[Axes]]:
    columns = min(count, 2)
    rows = -(-count // columns)
    figure = Figure((PANEL_INCHES[0] * columns, PANEL_INCHES[1] * rows + 0.8), layout="constrained")
    figure.suptitle(textwrap.fill(one_line(title), 58 * columns), x=0.01, ha="left", weight="bold")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def legend(figure: Figure, entries: dict[str, Artist]) -> None:
    columns = max(1, int(figure.get_figwidth() * 10 // (max(map(len, entries), default=0) + 8)))
    figure.set_figheight(figure.get_figheight() + 0.22 * (len(entries) // columns))
    figure.legend(list(entries.values()), list(entries), loc="outside lower center", ncols=columns)


def size_axis(axes: Axes, sizes: Iterable[int], label: str) -> None:
    """A log axis with a tick at each tested size, as far as they fit."""
    ordered: Sequence[int] = sorted(set(sizes))
    low, high = ordered[0] / 1.3, ordered[-1] * 1.3
    ticks: list[int] = []
    for size in ordered:
        if not ticks or size / ticks[-1] >= (high / low) ** (len(f"{size:,}") / 55):
            ticks.append(size)
    axes.set_xscale("log")
    axes.set_xlim(low, high)
    axes.set_xticks(ticks)
    axes.xaxis.set_major_formatter(FuncFormatter(thousands))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel(label)


def share_axis(axes: Axes, label: str) -> None:
    axes.set_ylim(-0.04, 1.05)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_ylabel(label)


def thousands(value: float, position: object = None) -> str:
    return f"{value:,.0f}" if value >= 1 or not value else f"{value:g}"


def render(figure: Figure, kind: str) -> bytes:
    """Without a date, so that the same run gives the same file."""
    metadata = {
        "png": {"Software": None},
        "svg": {"Date": None, "Creator": None},
        "pdf": {"CreationDate": None},
    }
    data = io.BytesIO()
    figure.savefig(data, format=kind, dpi=150, metadata=metadata[kind])
    # The layout is settled now, and working it out again is half of the time that a save takes.
    figure.set_layout_engine("none")
    return data.getvalue()
