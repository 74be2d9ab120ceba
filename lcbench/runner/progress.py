"""A bar on a terminal, and plain lines in a log."""

import threading
import time
from contextlib import suppress
from functools import cache
from types import TracebackType
from typing import Self

from rich.progress import BarColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

from lcbench.common.terminal import duration, note, printable, stderr

SECONDS_BETWEEN_LINES = 10
_STARTING = threading.Lock()


@cache
def _bar() -> Bar:
    """A terminal has room for one live display, so runs that go side by side each get a line in it."""
    return Bar(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        TimeElapsedColumn(),
        console=stderr(),
        transient=True,
        refresh_per_second=1,  # the model needs the cores
        redirect_stdout=False,
        disable=not stderr().is_terminal,
    )


class Progress:
    """Work is in any unit that is roughly proportional to time."""

    def __init__(self, title: str) -> None:
        self._title = printable(title)
        self._submitted = self._done = 0.0
        self.to_come = 0.0  # the work that is expected, and not yet submitted
        self._started = time.monotonic()
        self._last_line = 0.0
        self._lock = threading.Lock()
        self._bar = _bar()

    def __enter__(self) -> Self:
        with _STARTING:
            self._task = self._bar.add_task(self._title, total=None)
            if not self._bar.disable:
                self._bar.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        with _STARTING:
            self._bar.remove_task(self._task)
            if not (self._bar.disable or self._bar.tasks):
                self._bar.stop()

    def add(self, work: float) -> None:
        with self._lock:
            self._submitted += work

    def advance(self, work: float, place: str) -> None:
        with self._lock:
            self._done += work
            now, total = time.monotonic(), self._submitted + self.to_come
            left = (now - self._started) * max(0.0, total - self._done) / self._done
            line = f"{self._title}: {place}, ETA {duration(left)}"
            with suppress(KeyError):  # a reply can come in after its run has stopped
                self._bar.update(self._task, description=line, completed=self._done, total=total)
            if self._bar.disable and now - self._last_line >= SECONDS_BETWEEN_LINES:
                self._last_line = now
                note(line)
