"""Every file of a run or a report is written here: for its owner alone, and never over a file that isn't ours."""

import hashlib
import os
import tempfile
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from io import FileIO
from pathlib import Path

from lcbench.common.errors import InputError
from lcbench.common.migrations import is_from_an_earlier_release

# Each folder lists the hashes of the tables, pages and figures that lcbench wrote into it. A file that was
# edited since is the user's. The list only grows, so that neither a kill nor a second process can lose an entry.
LIST = ".lcbench"
_LIST_START = b"sha256:"
_SUBJECT = "(subject)"


class OutputFolder:
    """The files that one command derives from ledgers, in a folder that may hold the user's files too."""

    def __init__(self, path: Path, names: Collection[str]) -> None:
        """`names` are all that the command may write."""
        self.path = path
        self._names = names

    def foreign(self) -> list[Path]:
        """The files in the way that lcbench can't show it wrote."""
        if not is_own_lines(self.path / LIST, _LIST_START):
            return [self.path / LIST]
        listed = self._listed()
        return [
            file
            for name in self._names
            if os.path.lexists(file := self.path / name) and not _is_unchanged(file, listed.get(name))
        ]

    def check(self) -> None:
        check_writable(self.path)
        refuse(self.foreign())

    def is_free_for(self, subject: str) -> bool:
        """Whether writing about this subject would replace nothing of the user's, and nothing about another one."""
        if os.path.lexists(self.path) and (not self.path.is_dir() or self.foreign()):
            return False
        return self._listed().get(_SUBJECT, [])[-1:] in ([], [_hash(os.fsencode(subject))])

    def replace(self, files: Mapping[str, bytes], subject: str = "") -> list[str]:
        """Write these files, and remove the others of ours, which would pass for current. Returns those removed."""
        refuse(self.foreign())
        if files:
            make_folder(self.path)
            entries = {**files, _SUBJECT: os.fsencode(subject)} if subject else files
            with open_own_lines(self.path / LIST, _LIST_START) as listing:
                listing.write("".join(f"{_hash(data)} {name}\n" for name, data in entries.items()).encode())
        stale = [name for name in self._names if name not in files and (self.path / name).exists()]
        for name in stale:
            (self.path / name).unlink(missing_ok=True)
        for name, data in files.items():
            write_atomically(self.path / name, data)
        return stale

    def _listed(self) -> dict[str, list[str]]:
        listed: dict[str, list[str]] = {}
        if (self.path / LIST).exists():
            for line in (self.path / LIST).read_text("utf-8", "replace").splitlines():
                digest, _, name = line.partition(" ")
                listed.setdefault(name, []).append(digest)
        return listed


def _is_unchanged(file: Path, hashes: list[str] | None) -> bool:
    if not _is_plain(file):
        return False
    return _hash(file.read_bytes()) in hashes if hashes else is_from_an_earlier_release(file)


def _hash(data: bytes) -> str:
    return _LIST_START.decode() + hashlib.sha256(data).hexdigest()


def _is_plain(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def is_own_lines(path: Path, start: bytes) -> bool:
    """Whether a file that lcbench appends to is new, or holds a line of ours, perhaps cut short by a kill."""
    # In this order, since another thread may make the file at any moment.
    if not os.path.lexists(path):
        return True
    if not _is_plain(path):
        return False
    with path.open("rb") as file:
        return start.startswith(file.peek()) or any(line.startswith(start) for line in file)


def open_own_lines(path: Path, start: bytes) -> FileIO:
    """For appending. Each line that lcbench writes there begins with `start`."""
    refuse([] if is_own_lines(path, start) else [path])
    return open_private(path, "a+")


def open_private(path: Path, mode: str) -> FileIO:
    file = FileIO(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600))
    # Earlier releases left their files open to everyone.
    if os.fstat(file.fileno()).st_mode & 0o004:
        with suppress(PermissionError):  # some file systems have no modes
            path.chmod(0o600)
    return file


def refuse(foreign: Iterable[Path]) -> None:
    for path in foreign:
        raise InputError(
            f"{path} is in the way: lcbench uses that name, and this file is yours or was edited. "
            "Move it, or choose another place to write."
        )


def check_writable(folder: Path) -> None:
    """Refuse a folder before any model time is spent, and without creating it."""
    parent = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    try:
        tempfile.TemporaryFile(dir=parent).close()
    except OSError as error:
        raise InputError(f"Can't write to {folder}: {error.strerror}. Choose another folder with --out.") from None


def make_folder(path: Path) -> None:
    """A folder that the user made keeps its own mode."""
    path.mkdir(0o700, parents=True, exist_ok=True)


def write_atomically(path: Path, data: bytes) -> None:
    """A crash leaves no half file. The caller has shown that the name is ours."""
    descriptor, draft = tempfile.mkstemp(".part", f".{path.name}.", path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        Path(draft).replace(path)
    finally:
        Path(draft).unlink(missing_ok=True)
