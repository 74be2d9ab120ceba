"""A bar on a terminal, and plain lines in a log."""

import threading
import time
from collections.abc import Callable
from types import TracebackType
from typing import Self

from rich.progress import BarColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

from lcbench.terminal import note, printable, stderr

SECONDS_BETWEEN_LINES = 10


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class Progress:
    """Work is in any unit that is roughly proportional to time. Work that is skipped leaves the total."""

    def __init__(self, title: str, work: float) -> None:
        self._title = printable(title)
        self._total, self._done = work, 0.0
        self._started = time.monotonic()
        self._last_line = 0.0
        self._lock = threading.Lock()
        self._bar = Bar(
            TextColumn("{task.description}", markup=False),
            BarColumn(bar_width=20),
            TimeElapsedColumn(),
            console=stderr(),
            transient=True,
            refresh_per_second=1,  # the model needs the cores
            redirect_stdout=False,
            disable=not stderr().is_terminal,
        )
        self._task = self._bar.add_task(self._title, total=work)

    def __enter__(self) -> Self:
        if not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def skip(self, work: float) -> None:
        with self._lock:
            self._total -= work

    def stepper(self, work: float, place: str) -> Callable[[object], None]:
        return lambda finished: self.advance(work, place)

    def advance(self, work: float, place: str) -> None:
        with self._lock:
            self._done += work
            now = time.monotonic()
            left = (now - self._started) * max(0.0, self._total - self._done) / self._done
            line = f"{self._title}: {place}, ETA {duration(left)}"
            self._bar.update(self._task, description=line, completed=self._done, total=self._total)
            if self._bar.disable and now - self._last_line >= SECONDS_BETWEEN_LINES:
                self._last_line = now
                note(line)
