"""What all figures share: size, colours, axes, and the way they are saved."""

import io
import math
import textwrap
import threading
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import matplotlib as mpl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import FuncFormatter, NullLocator, PercentFormatter

from lcbench.report.figures.fonts import families_for
from lcbench.report.figures.lines import Line
from lcbench.report.naming import stamped

GREY = "#666666"
PANEL_INCHES = (6.4, 3.9)
# matplotlib's settings are global, so two threads that drew at once would restore each other's.
_DRAWING = threading.RLock()
DPI = 150


@contextmanager
def house_style() -> Iterator[None]:
    with _DRAWING, mpl.rc_context(), warnings.catch_warnings():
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
                "axes.titley": 1.0,  # Nothing stands above a panel, so no draw needs to search for room.
                "grid.color": "#e8e8e8",
                "legend.frameon": False,
                "legend.fontsize": 10,
                "text.parse_math": False,  # a name with two dollar signs is not a formula
                "svg.hashsalt": "lcbench",
                "svg.fonttype": "none",  # Text stays text, which a browser can draw in any script.
                "pdf.fonttype": 42,
            }
        )
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def panels(
    count: int, title: str, lines: Sequence[Line], inches: tuple[float, float] = PANEL_INCHES
) -> tuple[Figure, list[Axes]]:
    columns = min(count, 2)
    rows = math.ceil(count / columns)
    figure = Figure((inches[0] * columns, inches[1] * rows + 0.8), layout="constrained")
    title = stamped(title, (line.run for line in lines))
    figure.suptitle(textwrap.fill(title, int(8.4 * figure.get_figwidth())), x=0.01, ha="left", weight="bold")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def legend(figure: Figure, entries: dict[str, Artist]) -> None:
    width = figure.get_figwidth() * 12  # in characters
    labels = [textwrap.fill(label, int(width) - 12) for label in entries]
    columns = max(1, int(width // (max(map(len, entries), default=0) + 8)))
    figure.set_figheight(figure.get_figheight() + 0.22 * (len(entries) // columns))
    figure.legend(list(entries.values()), labels, loc="outside lower center", ncols=columns)


def size_axis(axes: Axes, sizes: Iterable[int], label: str, mark: int | None = None) -> None:
    """A log axis with a tick at each tested size, as far as they fit."""
    tested = set(sizes)
    ordered = sorted({*tested, mark} if mark else tested)
    low, high = ordered[0] / 1.3, ordered[-1] * 1.3
    ticks: list[int] = []
    for size in sorted(tested):
        if not ticks or size / ticks[-1] >= (high / low) ** ((len(f"{ticks[-1]:,}{size:,}") + 2) / 100):
            ticks.append(size)
    axes.set_xscale("log")
    axes.set_xlim(low, high)
    axes.set_xticks(ticks)
    axes.xaxis.set_major_formatter(FuncFormatter(thousands))
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xlabel(f"{label} (log scale)")


def mark_size(axes: Axes, size: int | None) -> dict[str, Artist]:
    """Returns its entry for the legend."""
    return {f"your size ({size:,})": axes.axvline(size, color="black", linestyle="-.", linewidth=1)} if size else {}


def share_axis(axes: Axes, label: str) -> None:
    axes.set_ylim(-0.04, 1.05)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set_ylabel(label)


def thousands(value: float, position: object = None) -> str:
    return f"{value:,.0f}" if value >= 1 or not value else f"{value:g}"


def set_fonts(figure: Figure) -> None:
    texts = figure.findobj(Text)
    families = families_for(frozenset("".join(text.get_text() for text in texts)))
    for text in texts:
        text.set_fontfamily(families)


def render(figure: Figure, kind: str) -> bytes:
    """Without a date, so that the same run gives the same file."""
    if layout := figure.get_layout_engine():
        set_fonts(figure)
        # Left to itself, every save would work out the layout again, and draw the figure twice.
        figure.set_dpi(DPI)
        FigureCanvasAgg(figure)
        layout.execute(figure)
        figure.set_layout_engine(None)
    metadata = {
        "png": {"Software": None},
        "svg": {"Date": None, "Creator": None},
        "pdf": {"CreationDate": None},
    }
    data = io.BytesIO()
    figure.savefig(data, format=kind, dpi=DPI, metadata=metadata[kind])
    return data.getvalue()
