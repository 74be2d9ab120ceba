"""Results on standard output."""

import json
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator

from rich.cells import cell_len

from lcbench.common.terminal import printable
from lcbench.report.document import Block, Bullets, Code, Paragraph, Table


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
    header, *rows = aligned(table)
    say(table.title)
    print(header, "  ".join("-" * width for width in _widths(table)), *rows, sep="\n", end="\n\n")


def aligned(table: Table) -> Iterator[str]:
    """The header and the rows. No cell is ever shortened to fit: a clipped number is a wrong one."""
    widths = _widths(table)
    for row in (table.header, *table.rows):
        cells = []
        for name, cell, width in zip(table.header, map(_cell, row), widths, strict=True):
            padding = " " * (width - cell_len(cell))
            cells.append(cell + padding if name in table.text_columns else padding + cell)
        yield "  ".join(cells).rstrip()


def _widths(table: Table) -> list[int]:
    return [max(cell_len(_cell(cell)) for cell in column) for column in zip(table.header, *table.rows, strict=True)]


def _cell(text: str) -> str:
    return printable(" ".join(text.split()))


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
