"""`lcbench runs`."""

from dataclasses import asdict
from datetime import datetime
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING

import click

from lcbench.cli import flags
from lcbench.terminal import printable

if TYPE_CHECKING:
    from lcbench.listing import Entry

_HEADER = ("date (UTC)", "run", "deployment", "status", "cost", "finding")
_STATUS = {True: "finished", False: "not finished", None: "not recorded"}


@flags.command("runs", "runs archive/ --json", takes_a_spec=False)
@click.argument("folder", metavar="[DIR]", default="runs", type=click.Path(path_type=Path))
@flags.as_json
def runs(folder: Path, json: bool) -> None:
    """List the runs in a folder, with what each found and cost.

    DIR is runs by default, and the folders in it are searched too. The newest run comes last.
    """
    from lcbench.listing import list_runs

    entries = list_runs(folder)
    if json:
        print(dumps({"runs": list(map(asdict, entries))}, indent=2, allow_nan=False))
    else:
        _print_rows([_HEADER, *map(_row, entries)])


def _row(entry: "Entry") -> tuple[str, ...]:
    date = f"{datetime.fromisoformat(entry.created):%Y-%m-%d %H:%M}" if entry.created else "-"
    name = f"{entry.model} ({entry.label})" if entry.label else entry.deployment or "-"
    about = (date, entry.path, f"SIMULATED {name}" if entry.simulated else name)
    if entry.error:
        return (*about, "unreadable", "unknown", entry.error)
    status = _STATUS[entry.finished] + (f" ({entry.stopped})" if entry.stopped else "")
    return (*about, status, _cost(entry), entry.finding or "-")


def _cost(entry: "Entry") -> str:
    from lcbench.analysis.spending import dollars

    unsettled = f" + up to {dollars(entry.unsettled_usd)}" if entry.cost_usd and entry.unsettled_usd else ""
    return dollars(entry.cost_usd) + unsettled


def _print_rows(rows: list[tuple[str, ...]]) -> None:
    """No cell is shortened. The tables of `report.render` would do this too, but importing them loads NumPy."""
    from rich.cells import cell_len

    cells = [[printable(" ".join(cell.split())) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        print("  ".join(padded).rstrip())
