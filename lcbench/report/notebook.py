"""How results look in a notebook."""

import io
from collections.abc import Iterable
from functools import partial
from html import escape
from typing import TYPE_CHECKING

from lcbench.analysis.run import GradedRun
from lcbench.common.errors import InputError
from lcbench.common.terminal import printable
from lcbench.report.document import Block, Bullets, Code, Paragraph, Table
from lcbench.report.sections.contents import tables_of, verdict_blocks
from lcbench.report.sections.remarks import remarks

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def view_of(run: GradedRun) -> str:
    tables = tables_of(run, run.title)
    return fragment_of([*verdict_blocks(run, run.title), *map(Paragraph, remarks(run)), *tables])


def fragment_of(blocks: Iterable[Block]) -> str:
    """Not a whole page, whose styles would spread to the notebook. The classes keep two prices from being a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(map(_element, blocks))}</div>'


def _element(block: Block) -> str:
    if isinstance(block, Paragraph):
        lead = _tag("strong", f"{block.lead}: ") if block.lead else ""
        return f"<p>{lead}{escape(printable(block.text))}</p>"
    if isinstance(block, Bullets):
        return f"<p>{_tag('strong', block.lead)}</p><ul>{''.join(_tag('li', item) for item in block.items)}</ul>"
    if isinstance(block, Code):
        return _tag("pre", block.text)
    if isinstance(block, Table) and block.rows:
        head = "".join(_tag("th", name) for name in block.header)
        body = "".join(f"<tr>{''.join(_tag('td', cell) for cell in row)}</tr>" for row in block.rows)
        return f"<table>{_tag('caption', block.title)}<thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"
    return ""


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(printable(text))}</{name}>"


def figure_of(run: GradedRun) -> "Figure":
    from lcbench.report.figures.accuracy import accuracy_plot
    from lcbench.report.figures.conversation import evidence_plot, strategies_plot
    from lcbench.report.figures.lines import lines_of
    from lcbench.report.figures.style import house_style, set_fonts

    draw = accuracy_plot if run.has_target else strategies_plot
    with house_style():
        lines = lines_of([run])
        figure = evidence_plot([run]) or (draw(lines) if lines else None)
    if figure is None:
        raise InputError(f"{run.folder.path} has no answers to draw. Resume it, or see `lcbench show` for the cause.")
    set_fonts(figure)
    # A notebook can show a bare figure only once pyplot has chosen a backend, and that is the user's to do.
    vars(figure)["_repr_png_"] = partial(_png, figure)
    return figure


def _png(figure: "Figure") -> bytes:
    from lcbench.report.figures.style import house_style

    data = io.BytesIO()
    with house_style():
        figure.savefig(data, format="png")
    return data.getvalue()
