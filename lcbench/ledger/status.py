"""Whether the last command that worked on a run got to its end. A ledger can't show what was never sent."""

from pathlib import Path

from lcbench.output import write_atomically

STATUS_FILE = "run.status"
STATUSES = (b"unfinished\n", b"finished\n")


def mark(folder: Path, *, finished: bool) -> None:
    """A run is marked unfinished before its first request, so that a kill leaves the truth."""
    write_atomically(folder / STATUS_FILE, STATUSES[finished])


def is_finished(folder: Path) -> bool | None:
    """None for a run that was made before this was recorded."""
    path = folder / STATUS_FILE
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return file.read(16).strip() == b"finished"
