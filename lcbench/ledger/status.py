"""Whether the last command that worked on a run got to its end. A ledger can't show what was never sent."""

from pathlib import Path

STATUS_FILE = "run.status"


def mark(folder: Path, *, finished: bool) -> None:
    """A run is marked unfinished before its first request, so that a kill, even in this write, leaves the truth."""
    (folder / STATUS_FILE).write_bytes(b"finished\n" if finished else b"unfinished\n")


def is_finished(folder: Path) -> bool | None:
    """None for a run that was made before this was recorded."""
    path = folder / STATUS_FILE
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return file.read(16).strip() == b"finished"
