"""The files that are worked out from a ledger, and can be at any time."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lcbench.analysis.findings import Findings
from lcbench.analysis.summary import answers_of, summary_of
from lcbench.files import write_atomically
from lcbench.terminal import printable

if TYPE_CHECKING:
    import pandas as pd


def write_derived(runs: Sequence[Findings], folder: Path) -> None:
    write_csv(answers_of(runs), folder / "answers.csv")
    summary = json.dumps(summary_of(runs), indent=2, allow_nan=False)
    write_atomically(folder / "summary.json", f"{summary}\n".encode())


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    safe = table.copy()
    for name in safe.columns[safe.dtypes == "object"]:
        inert = {value: _inert(value) for value in safe[name].dropna().unique()}
        safe[name] = safe[name].map(inert)
    write_atomically(path, safe.to_csv(index=False, lineterminator="\n").encode())


def _inert(value: object) -> object:
    """Keep a spreadsheet from running a cell as a formula."""
    if not isinstance(value, str):
        return value
    is_number = value.removeprefix("-").replace(".", "", 1).isdigit()
    runs = value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith(("\t", "\r"))
    return printable(f"'{value}" if runs and not is_number else value)
