"""Keeps a number of jobs in flight, on threads that never hold up Ctrl-C."""

import threading
from collections import deque
from collections.abc import Callable, Sequence

Job = Callable[[], object]
# Once the first job of a step has finished, the rest of that step start, and then the next step.
Steps = Sequence[Sequence[Job]]


class Pool:
    def __init__(self, size: int, on_error: Callable[[BaseException], None]) -> None:
        self._on_error = on_error
        self._size = size
        self._changed = threading.Condition()
        self._waiting: deque[Steps] = deque()
        self._running = 0
        self._error: BaseException | None = None

    def submit(self, steps: Steps) -> None:
        """Start the first job as soon as there is room."""
        with self._changed:
            self._wait(lambda: self._running < self._size or self._error is not None)
            if self._error is None:
                self._waiting.append(steps)
                self._start()
                return
        self.drain()

    def drain(self) -> None:
        """Wait for every job. After an error, those in flight still finish, and no other starts."""
        with self._changed:
            self._wait(lambda: not self._running)
            if self._error:
                raise self._error

    def _wait(self, ready: Callable[[], bool]) -> None:
        try:
            while not ready():
                self._changed.wait(0.2)  # on Windows an endless wait can't be interrupted
        except KeyboardInterrupt as interrupt:
            self._error = interrupt
            self._on_error(interrupt)
            raise

    def _start(self) -> None:
        while self._waiting and self._running < self._size and self._error is None:
            self._running += 1
            threading.Thread(target=self._run, args=[self._waiting.popleft()], daemon=True).start()

    def _run(self, steps: Steps) -> None:
        (job, *followers), *later = steps
        error = None
        try:
            job()
        except BaseException as raised:
            error = raised
            self._on_error(error)
        with self._changed:
            self._error = self._error or error
            self._running -= 1
            self._waiting.extend(filter(None, [*([[follower]] for follower in followers), later]))
            self._start()
            self._changed.notify_all()
