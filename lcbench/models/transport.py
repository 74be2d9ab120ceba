"""The HTTP client of every provider. An ordinary time-out restarts with each byte, so this one sets a deadline."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import partial
from typing import Any

import httpx2

from lcbench.models.base import Broken
from lcbench.models.route import is_loopback

MAX_WIRE_BYTES = 64_000_000  # 128,000 tokens in one event each take about a quarter of this
_CONNECT_SECONDS = 10
_WRITE_BYTES = 65_536
# A request is sent and read by one thread, so these belong to that thread's latest request.
_deadline: ContextVar[float] = ContextVar("deadline")
_received: ContextVar[int] = ContextVar("received")


def client_factory(url: httpx2.URL, **options: Any) -> Callable[[], httpx2.Client]:
    """Makes clients on which a request's time-out covers the whole exchange, headers included."""
    return partial(
        httpx2.Client,
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
        # Loading certificates is slow, and plain HTTP needs none.
        verify=httpx2.create_ssl_context(verify=url.scheme == "https"),
        trust_env=not is_loopback(url.host),  # A company proxy can't reach this machine's own ports.
        event_hooks={"request": [_start]},
        **options,
    )


def _start(request: httpx2.Request) -> None:
    limits = request.extensions["timeout"]
    request.extensions["timeout"] = limits | {"connect": min(limits["read"], _CONNECT_SECONDS)}
    request.extensions["trace"] = _bound_new_connection
    _deadline.set(time.monotonic() + limits["read"])
    _received.set(0)


def _bound_new_connection(event: str, details: dict[str, Any]) -> None:
    """Makes each read and write on a connection wait only for the time that its request has left."""
    if not event.endswith((".connect_tcp.complete", ".start_tls.complete")):
        return
    connection = details["return_value"]
    read, write = connection.read, connection.write

    def bounded_read(max_bytes: int, timeout: float | None = None) -> bytes:
        data: bytes = read(max_bytes, _seconds_left())
        _received.set(_received.get() + len(data))
        if _received.get() > MAX_WIRE_BYTES:
            raise Broken(f"the reply ran past {MAX_WIRE_BYTES // 1_000_000} MB")
        return data

    def bounded_write(buffer: bytes, timeout: float | None = None) -> None:
        for start in range(0, len(buffer), _WRITE_BYTES):
            write(buffer[start : start + _WRITE_BYTES], _seconds_left())

    connection.read, connection.write = bounded_read, bounded_write


def _seconds_left() -> float:
    left = _deadline.get() - time.monotonic()
    if left <= 0:
        raise httpx2.ReadTimeout("the deadline has passed")
    return left
