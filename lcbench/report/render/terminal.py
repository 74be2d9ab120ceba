"""Results on standard output."""

import json
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence

from rich.cells import cell_len

from lcbench.analysis.comparison import comparisons
from lcbench.analysis.run import GradedRun
from lcbench.common.terminal import printable
from lcbench.report.document import Block, Bullets, Code, Paragraph, Section, Table
from lcbench.report.naming import names_of
from lcbench.report.sections.contents import tables_of, verdict_blocks
from lcbench.report.sections.differences import difference_blocks
from lcbench.report.sections.remarks import remarks


def say(paragraph: str = "", indent: str = "") -> None:
    """Wrapped on a terminal, and one line in a pipe, where people search for it."""
    text = printable(paragraph)
    if sys.stdout.isatty():
        width = min(100, shutil.get_terminal_size().columns)
        text = textwrap.fill(text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    print(text)


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, allow_nan=False))


def print_table(table: Table) -> None:
    """No cell is ever shortened to fit: a clipped number is a wrong one."""
    rows = [[printable(" ".join(cell.split())) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    say(table.title)
    for row in rows:
        padding = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [
            cell + pad if name in table.text_columns else pad + cell
            for name, cell, pad in zip(table.header, row, padding, strict=True)
        ]
        print("  ".join(cells).rstrip())
    print()


def print_blocks(blocks: Iterable[Block]) -> None:
    """Figures have no form here, and are passed over."""
    for block in blocks:
        match block:
            case Table():
                print_table(block)
            case Paragraph(text, lead):
                say(" ".join((f"{lead}: {text}" if lead else text).split()))
                say()
            case Bullets(lead, items):
                say(" ".join(lead.split()))
                for item in items:
                    say(f"  - {' '.join(item.split())}", indent="    ")
                say()
            case Code(text):
                print(textwrap.indent(printable(text), "    "), end="\n\n")


def print_section(section: Section) -> None:
    print_blocks([Paragraph(section.title), *section.blocks])


def print_results(runs: Sequence[GradedRun]) -> None:
    named = list(zip(runs, names_of(runs), strict=True))
    for run, name in named:
        print_blocks(tables_of(run, name))
    print_blocks(difference_blocks(runs, comparisons(runs)))
    # On a terminal, the last lines are the ones that are read first.
    for run, name in named:
        print_blocks(Paragraph(remark, name if len(runs) > 1 else "") for remark in remarks(run))
        print_blocks(verdict_blocks(run, name))
