"""The one retry loop."""

from collections.abc import Callable
from typing import TypeVar

from tenacity import RetryCallState, Retrying, retry_if_exception_type, wait_random_exponential

from lcbench.models.base import TimedOut, Transient, Unreachable

T = TypeVar("T")

ATTEMPTS = 5
_BACK_OFF = wait_random_exponential(multiplier=0.5, max=20)


def with_retries(attempt: Callable[[], T]) -> T:
    retrying = Retrying(retry=retry_if_exception_type(Transient), stop=_give_up, wait=_BACK_OFF, reraise=True)
    return retrying(attempt)


def _give_up(state: RetryCallState) -> bool:
    error = state.outcome.exception() if state.outcome else None
    # A time-out has already cost minutes, and a stopped server should be reported promptly.
    allowed = 2 if isinstance(error, TimedOut) else 3 if isinstance(error, Unreachable) else ATTEMPTS
    return state.attempt_number >= allowed
