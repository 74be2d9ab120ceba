"""The one retry loop, and the throttle that slows all requests to a server after a rate limit."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_random_exponential

from lcbench.models.base import Crashed, IncompleteReply, RateLimited, TimedOut, Transient, Unreachable

T = TypeVar("T")

LONGEST_RETRY_AFTER = 60
# A time-out has already cost minutes, a broken reply may be billed, and a stopped server should be reported soon.
_ATTEMPTS = {TimedOut: 2, Crashed: 2, IncompleteReply: 4, Unreachable: 3, RateLimited: 10, Transient: 6}
_BACK_OFF = wait_random_exponential(multiplier=0.5, max=20)


def with_retries(attempt: Callable[[], T]) -> T:
    return Retrying(retry=retry_if_exception_type(Transient), stop=_give_up, wait=_wait, reraise=True)(attempt)


def _error(state: RetryCallState) -> Transient:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, Transient)
    return error


def _give_up(state: RetryCallState) -> bool:
    return state.attempt_number >= next(most for kind, most in _ATTEMPTS.items() if isinstance(_error(state), kind))


def _wait(state: RetryCallState) -> float:
    return _asked_wait(_error(state)) or _BACK_OFF(state)


def _asked_wait(error: Transient) -> float:
    return min(LONGEST_RETRY_AFTER, error.retry_after or 0)


class Throttle:
    """Halves the requests in flight at a rate limit, and adds one back after each round of successes."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._allowed = float(most)
        self._in_flight = 0
        self._halted_by: BaseException | None = None
        self._paused_until = self._halved_at = 0.0
        self._changed = threading.Condition()

    def halt(self, error: BaseException) -> None:
        """Give no more slots. Those who wait for one get the error that stopped the run."""
        with self._changed:
            self._halted_by = self._halted_by or error
            self._changed.notify_all()

    def one_at_a_time(self) -> bool:
        """From now on. Returns whether that is a change."""
        with self._changed:
            before, self._most, self._allowed = self._most, 1, 1.0
        return before > 1

    def is_alone(self) -> bool:
        """Whether a request that holds a slot has the server to itself."""
        return self._most == self._in_flight == 1

    @contextmanager
    def slot(self) -> Iterator[None]:
        with self._changed:
            while not self._halted_by and (
                (pause := self._paused_until - monotonic()) > 0 or self._in_flight >= int(self._allowed)
            ):
                self._changed.wait(pause if pause > 0 else None)
            if self._halted_by:
                raise self._halted_by
            self._in_flight += 1
        started, limited = monotonic(), None
        try:
            yield
        except RateLimited as error:
            limited = error
            raise
        finally:
            with self._changed:
                if limited is None:
                    self._allowed = min(self._most, self._allowed + 1 / self._allowed)
                else:
                    self._paused_until = max(self._paused_until, monotonic() + _asked_wait(limited))
                    if started >= self._halved_at:  # those already in flight tell nothing new
                        self._allowed, self._halved_at = max(1.0, min(self._most, self._in_flight / 2)), monotonic()
                self._in_flight -= 1
                self._changed.notify_all()
