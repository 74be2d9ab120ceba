"""Choosing the folder that a run writes to, so that unlike answers never mix."""

import itertools
import os
import re
import threading
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from lcbench.common.errors import InputError
from lcbench.common.output import check_writable, make_folder, refuse
from lcbench.common.terminal import note
from lcbench.ledger.discovery import mark
from lcbench.ledger.folder import LOCK, RunFolder
from lcbench.ledger.records import Manifest
from lcbench.ledger.resuming import continued, difference

RUNS = Path("runs")
_CHOOSING = threading.Lock()


def slug(*parts: str | None) -> str:
    """A name that is safe as a folder on every platform."""
    words = "-".join(part for part in parts if part).lower()
    safe = re.sub(r"[^a-z0-9._]+", "-", words).strip("-.") or "run"
    return safe if len(safe) <= 100 else f"{safe[:91]}-{zlib.crc32(safe.encode()):08x}"


@contextmanager
def claim(manifest: Manifest, name: str, out: Path | None, *, fresh: bool) -> Iterator[RunFolder]:
    """Lock the folder that this run continues, or a new one, and write its manifest.

    The run counts as finished only if the block ends without an error.
    """
    with ExitStack() as stack:
        # Runs of one command that go side by side must not settle on the same free name.
        with _CHOOSING:
            path, reason = (out or next_folder(name), None) if out or fresh else _find_folder(manifest, name)
            if reason:
                note(reason)
            folder = RunFolder(path)
            check_folder(folder.path)
            if fresh and folder.exists():
                set_aside(folder.path)
            elif folder.is_read_only():
                _refuse_another_run(folder, manifest)
            stack.enter_context(_locked(folder.path))
            _open(folder, manifest)
        yield folder
        mark(folder.path, finished=True)


def _open(folder: RunFolder, manifest: Manifest) -> None:
    if folder.exists():
        _refuse_another_run(folder, manifest)
        manifest = continued(folder.manifest(), manifest)
    mark(folder.path, finished=False)
    folder.write_manifest(manifest)
    folder.ledger.repair()
    if folder.spend.path.exists():
        folder.spend.repair()


def _refuse_another_run(folder: RunFolder, manifest: Manifest) -> None:
    if change := difference(folder, manifest):
        raise InputError(f"{folder.path} holds another run: {change}. Choose another --out, or add --fresh.")


def resumable(manifest: Manifest, name: str, out: Path | None, unknown: Collection[str] = ()) -> RunFolder | None:
    """The run that `claim` would continue, without touching it."""
    folder = RunFolder(out or _find_folder(manifest, name, unknown)[0])
    return folder if folder.exists() and not difference(folder, manifest, unknown) else None


def numbered_folders(name: str) -> dict[int, Path]:
    """runs/NAME, runs/NAME--2 and so on, with the newest first."""
    numbered = {
        int(match[1] or 1): path
        for path in (RUNS.iterdir() if RUNS.is_dir() else ())
        if (match := re.fullmatch(rf"{re.escape(name)}(?:--(\d+))?", path.name))
    }
    return dict(sorted(numbered.items(), reverse=True))


def latest_folder(name: str) -> Path:
    return next(iter(numbered_folders(name).values()), RUNS / name)


def next_folder(name: str) -> Path:
    return RUNS / (f"{name}--{max(taken) + 1}" if (taken := numbered_folders(name)) else name)


def _find_folder(manifest: Manifest, name: str, unknown: Collection[str] = ()) -> tuple[Path, str | None]:
    """The newest run of this name that the manifest can continue, or else the next free name and the reason for it."""
    reason = None
    for run in map(RunFolder, numbered_folders(name).values()):
        if run.exists():
            change = difference(run, manifest, unknown)
        else:
            change = "it has no run.json" if run.foreign() or not run.path.is_dir() else None
        if not change:
            return run.path, None
        reason = reason or f"Starting a new run, because {run.path} is a different one: {change}."
    return next_folder(name), reason


def check_folder(path: Path) -> None:
    """Refuse a folder before any model time is spent, and without changing it."""
    check_writable(path)
    folder = RunFolder(path)
    folder.refuse_links()
    if not folder.exists() and folder.ledger.path.exists() and not folder.ledger.is_foreign():
        raise InputError(f"{path} has a ledger but no run.json. Restore it, or choose another --out.")
    refuse(folder.foreign())


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    make_folder(path)
    try:
        held = FileLock(path / LOCK, mode=0o600, blocking=False).acquire()
    except Timeout:
        raise InputError(f"Another process is writing {path}. Wait for it, or choose another --out.") from None
    with held:
        yield


def set_aside(path: Path) -> None:
    """Move a run's own files out of the way. The folder itself may be the user's, with other things in it."""
    path = path.resolve()
    names = (path.with_name(f"{path.name}.old{number}") for number in itertools.count(1))
    aside = next(name for name in names if not os.path.lexists(name))
    with _locked(path):
        make_folder(aside)
        for file in RunFolder(path).files():
            make_folder((moved := aside / file.relative_to(path)).parent)
            file.rename(moved)
    note(f"The earlier run is now in {aside}.")
