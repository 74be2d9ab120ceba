"""Results on standard output."""

import json
import shutil
import sys
import textwrap
from collections.abc import Sequence

from rich.cells import cell_len

from lcbench.analysis.findings import Findings
from lcbench.analysis.remarks import remarks
from lcbench.analysis.verdict import verdict
from lcbench.report.tables import Table, size_tables, window_table
from lcbench.terminal import printable


def say(paragraph: str = "") -> None:
    """Wrapped on a terminal, and one line in a pipe, where people search for it."""
    text = printable(paragraph)
    if sys.stdout.isatty():
        width = min(100, shutil.get_terminal_size().columns)
        text = textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False)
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


def print_results(runs: Sequence[Findings]) -> None:
    for run in runs:
        for table in (*size_tables(run), window_table(run)):
            if table:
                print_table(table)
    # On a terminal, the last lines are the ones that are read first.
    for run in runs:
        for line in remarks(run):
            say(line)
            say()
        for curve in run.curves:
            if curve.series == "intact":
                say(f"{run.title}: {verdict(curve)}")
                say()
        if not run.curves:
            say(f"{run.title}: Not enough data: no request has finished.")
