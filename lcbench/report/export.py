"""The files that are worked out from a ledger, and can be at any time."""

import csv
import io
import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields
from functools import lru_cache

from lcbench.analysis.points import Point
from lcbench.analysis.run import GradedRun
from lcbench.common.terminal import printable
from lcbench.ledger.records import RUN_FORMAT
from lcbench.report.summary import COLUMNS, answer_rows, summary_of


def write_derived(run: GradedRun, answers: bytes) -> None:
    if run.manifest.format < RUN_FORMAT:
        return
    summary = json.dumps(summary_of([run]), indent=2, allow_nan=False)
    run.folder.tables.replace({"answers.csv": answers, "summary.json": f"{summary}\n".encode()})


def answers_csv(run: GradedRun) -> bytes:
    return csv_of(list(COLUMNS), answer_rows(run))


def points_csv(runs: Sequence[GradedRun]) -> bytes:
    """The numbers behind the curves, gaps included."""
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
    return csv_of(columns, ([row[name] for name in columns] for row in rows))


def joined(tables: Sequence[bytes]) -> bytes:
    """Several CSV files under the header of the first."""
    return b"".join([tables[0], *(table.partition(b"\n")[2] for table in tables[1:])])


def csv_of(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows([_inert(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    return text.getvalue().encode()


@lru_cache(maxsize=4096)  # Most cells repeat.
def _inert(value: str) -> str:
    """Keep a spreadsheet from running a cell as a formula."""
    is_number = value.removeprefix("-").replace(".", "", 1).isdigit()
    runs = value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith(("\t", "\r"))
    return printable(f"'{value}" if runs and not is_number else value)
