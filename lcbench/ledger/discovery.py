"""Finds the runs in a folder and whether they are finished, without reading their ledgers."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from lcbench.common.errors import InputError
from lcbench.common.output import write_atomically

# A folder that has lost its run.json is still a run, though a damaged one.
MARKS = ("run.json", "requests.jsonl")
STATUS_FILE = "run.status"
STATUSES = (b"unfinished\n", b"finished\n")


def find_runs(folder: Path) -> list[Path]:
    """The folder itself if it is a run, and the runs under it, in the order of their names."""
    if folder.name in MARKS and not folder.is_dir():
        return [folder.parent]
    if runs := list(_walk(folder, set())):
        return runs
    if folder.is_dir():
        cause = "it has no run.json, and no folder in it has one"
    else:
        cause = "it is a file" if folder.exists() else "there is no such folder"
    raise InputError(
        f"{folder} is not a run and holds none: {cause}. "
        "Give a folder such as runs/<name>, or make a run with `lcbench sweep`."
    )


def is_set_aside(path: Path) -> bool:
    """Whether --fresh has replaced this run with a newer one."""
    return re.search(r"\.old\d+$", path.name) is not None


def _walk(folder: Path, seen: set[str]) -> Iterator[Path]:
    # Links are followed, since large runs get moved to other disks. Each folder counts once, so a loop ends.
    if (real := os.path.realpath(folder)) in seen:
        return
    seen.add(real)
    inside = _folders_in(folder)
    if _is_run(folder):
        yield folder
        # Models that join a run's --out get folders directly in it. Whatever lies deeper is the user's.
        inside = list(filter(_is_run, inside))
    for path in inside:
        yield from _walk(path, seen)


def _is_run(folder: Path) -> bool:
    return any(os.path.lexists(folder / name) for name in MARKS)


def _folders_in(folder: Path) -> list[Path]:
    try:
        names = sorted(path.name for path in folder.iterdir())
    except OSError:
        return []
    # Unlike Path.is_dir, this never raises, so one unreadable entry hides no other.
    return [folder / name for name in names if not name.startswith(".") and os.path.isdir(folder / name)]  # noqa: PTH112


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
