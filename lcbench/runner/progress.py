"""A bar on a terminal, and plain lines in a log."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Self

import numpy as np
from rich.progress import BarColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

from lcbench.common.terminal import duration, note, printable, stderr
from lcbench.ledger.records import Record
from lcbench.runner.request import Request, Sent
from lcbench.runner.speed import Speed, Work
from lcbench.stats.samples import Floats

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
    def __init__(self, title: str) -> None:
        self._title = printable(title)
        self._speed, self._sent = Speed(), Sent()
        self._waiting: dict[str, Floats] = {}
        self._done, self._to_come = np.zeros(4), np.zeros(4)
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

    def __exit__(self, *raised: object) -> None:
        with _STARTING:
            self._bar.remove_task(self._task)
            if not (self._bar.disable or self._bar.tasks):
                self._bar.stop()

    def add(self, request: Request) -> None:
        with self._lock:
            work = Work.of(request.cell, self._sent.share_of(request), len(request.questions))
            self._sent.add(request)
            self._waiting[request.id] = work.terms

    def expect(self, to_come: Sequence[Work]) -> None:
        """The work that is likely to follow what has been added."""
        self._to_come = sum((work.terms for work in to_come), np.zeros(4))

    def advance(self, record: Record, place: str) -> None:
        with self._lock:
            self._speed.add(record)
            self._done += self._waiting.pop(record.request, 0)
            done, ahead = map(self._speed.seconds, (self._done, sum(self._waiting.values(), self._to_come)))
            # The clock allows for requests in flight together, and for all that a run does between them.
            now = time.monotonic()
            left = (now - self._started) * ahead / max(done, 1e-9)
            line = f"{self._title}: {place}, ETA {duration(left)}"
            with suppress(KeyError):  # a reply can come in after its run has stopped
                self._bar.update(self._task, description=line, completed=done, total=done + ahead)
            if self._bar.disable and now - self._last_line >= SECONDS_BETWEEN_LINES:
                self._last_line = now
                note(line)
