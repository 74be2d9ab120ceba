"""An append-only file of JSON lines that survives a kill at any moment."""

import os
import threading
from collections.abc import Callable
from io import BufferedRandom
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import ValidationError

from lcbench.common.files import adapter_of
from lcbench.common.output import is_own_lines, open_own_lines
from lcbench.common.terminal import warn

T = TypeVar("T")


class Journal(Generic[T]):
    def __init__(self, path: Path, shape: type[T], is_sound: Callable[[T], bool] = lambda entry: True) -> None:
        self.path = path
        self._adapter = adapter_of(shape)
        self._is_sound = is_sound
        self._start = f'{{"{next(iter(shape.__annotations__))}":'.encode()
        self._lock = threading.Lock()

    def is_foreign(self) -> bool:
        return not is_own_lines(self.path, self._start)

    def read(self) -> list[T]:
        """Every line that can be read. A damaged line costs that one entry, and is reported."""
        if not self.path.exists():
            return []
        entries, damaged = [], []
        with self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if (entry := self._parse(line)) is not None:
                    entries.append(entry)
                elif line.strip() and line.endswith(b"\n"):  # an unfinished last line is no damage
                    damaged.append(number)
        if damaged:
            warn(
                f"{self.path} has {len(damaged)} damaged line(s), first at line {damaged[0]}. "
                "They are skipped, and a rerun sends any request that is missing."
            )
        return entries

    def repair(self) -> None:
        """Finish or drop a last line that a kill left open, so that the next one starts clean."""
        with BufferedRandom(open_own_lines(self.path, self._start)) as file:
            file.seek(0)
            last = b""
            for last in file:  # noqa: B007
                pass
            if not last or last.endswith(b"\n"):
                return
            if self._parse(last) is None:
                file.truncate(file.tell() - len(last))
            else:
                file.write(b"\n")

    def append(self, entry: T) -> None:
        """Return only once the entry is on disk."""
        line = self._adapter.dump_json(entry, by_alias=True) + b"\n"
        with open_own_lines(self.path, self._start) as file:
            # Only the write is locked, or many threads would queue for the disk.
            with self._lock:
                written = 0
                try:
                    while written < len(line):
                        written += file.write(line[written:])
                except OSError:
                    file.truncate(file.seek(0, os.SEEK_END) - written)
                    raise
            os.fsync(file.fileno())

    def _parse(self, line: bytes) -> T | None:
        try:
            entry = self._adapter.validate_json(line)
        except ValidationError:
            return None
        return entry if self._is_sound(entry) else None
