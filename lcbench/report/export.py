"""The files that are worked out from a ledger, and can be at any time."""

import json
from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import TYPE_CHECKING

from lcbench.analysis.findings import Findings
from lcbench.analysis.points import Point
from lcbench.files import write_atomically
from lcbench.report.summary import answers_of, summary_of
from lcbench.terminal import printable

if TYPE_CHECKING:
    import pandas as pd


def write_derived(run: Findings, answers: bytes) -> None:
    write_atomically(run.folder.path / "answers.csv", answers)
    summary = json.dumps(summary_of([run]), indent=2, allow_nan=False)
    write_atomically(run.folder.path / "summary.json", f"{summary}\n".encode())


def answers_csv(run: Findings) -> bytes:
    return csv_of(answers_of([run]))


def points_csv(runs: Sequence[Findings]) -> bytes:
    """The numbers behind the curves, gaps included."""
    import pandas as pd

    of_curve = ("run", "label", "model", "task", "strategy", "series")
    rows = [
        {name: getattr(curve, name) for name in of_curve}
        | asdict(point)
        | {"delivery": " ".join(point.delivery), "source": "SIMULATED" if curve.simulated else "measured"}
        for run in runs
        for curve in run.curves
        for point in (*curve.points, *curve.gaps)
    ]
    columns = [*of_curve, *(field.name for field in fields(Point)), "source"]
    return csv_of(pd.DataFrame(rows, columns=columns, dtype="object"))


def joined(tables: Sequence[bytes]) -> bytes:
    """Several CSV files under the header of the first."""
    return b"".join([tables[0], *(table.partition(b"\n")[2] for table in tables[1:])])


def csv_of(table: "pd.DataFrame") -> bytes:
    safe = table.copy()
    for name in safe.columns[safe.dtypes == "object"]:
        inert = {value: _inert(value) for value in safe[name].dropna().unique()}
        if any(value != cell for value, cell in inert.items()):
            safe[name] = safe[name].map(inert)
    return safe.to_csv(index=False, lineterminator="\n").encode()


def _inert(value: object) -> object:
    """Keep a spreadsheet from running a cell as a formula."""
    if not isinstance(value, str):
        return value
    is_number = value.removeprefix("-").replace(".", "", 1).isdigit()
    runs = value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith(("\t", "\r"))
    return printable(f"'{value}" if runs and not is_number else value)
