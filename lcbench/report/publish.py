"""Writes what follows from finished requests: the derived files and the figures."""

from collections.abc import Sequence
from pathlib import Path

from lcbench.analysis.findings import Findings
from lcbench.errors import InputError
from lcbench.ledger.claim import slug
from lcbench.report.derived import write_derived
from lcbench.terminal import warn

PLOTS = Path("plots")


def publish(runs: Sequence[Findings], out: Path | None = None) -> Path:
    """Returns the folder of the figures."""
    from lcbench.report.plots import write_plots

    for run in runs:
        try:
            write_derived([run], run.folder.path)
        except OSError as error:
            warn(f"Can't update the tables in {run.folder.path}: {error.strerror}.")
    folder = out or PLOTS / (runs[0].name if len(runs) == 1 else slug("-vs-".join(run.name for run in runs)))
    try:
        write_plots(runs, folder)
    except OSError as error:
        raise InputError(
            f"Can't write to {folder}: {error.strerror}. The run is safe: use `lcbench report RUN --out DIR`."
        ) from None
    return folder
