"""The HTTP client under the vendors' SDKs, whose own time-outs restart with every byte that arrives."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

import httpx2

from lcbench.models.base import Broken

MAX_STREAM_BYTES = 32_000_000  # 128,000 tokens in one event each take about half of this
_CONNECT_SECONDS = 10
_THIS_MACHINE = {"localhost", "127.0.0.1", "0.0.0.0", "::1"}


def bounded_client(url: httpx2.URL | None) -> httpx2.Client:
    """A client on which a request's time-out covers the whole reply. `url` is None for the vendor's own address."""
    return httpx2.Client(
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
        verify=url is None or url.scheme == "https",  # loading certificates is slow, and plain HTTP has none
        trust_env=url is None or url.host not in _THIS_MACHINE,  # a company proxy can't reach this machine's ports
        event_hooks={"request": [_set_deadline], "response": [_bound]},
    )


def _set_deadline(request: httpx2.Request) -> None:
    limits = request.extensions["timeout"]
    request.extensions["timeout"] = limits | {"connect": min(limits["read"], _CONNECT_SECONDS)}
    request.extensions["deadline"] = time.monotonic() + limits["read"]


def _bound(response: httpx2.Response) -> None:
    assert isinstance(response.stream, httpx2.SyncByteStream)
    connection = response.extensions["network_stream"].get_extra_info("socket")
    response.stream = _BoundedBody(response.stream, connection, response.request.extensions["deadline"])


class _BoundedBody(httpx2.SyncByteStream):
    def __init__(self, body: httpx2.SyncByteStream, connection: socket.socket, deadline: float) -> None:
        self._body = body
        self._connection = connection
        self._late = False
        self._alarm = threading.Timer(deadline - time.monotonic(), self._hang_up)
        self._alarm.daemon = True
        self._alarm.start()

    def __iter__(self) -> Iterator[bytes]:
        size = 0
        try:
            for chunk in self._body:
                size += len(chunk)
                if size > MAX_STREAM_BYTES:
                    raise Broken(f"the reply ran past {MAX_STREAM_BYTES // 1_000_000} MB")
                if self._late:
                    break
                yield chunk
        except Exception:
            if not self._late:
                raise
        finally:
            self.close()
        if self._late:
            raise httpx2.ReadTimeout("the reply never ended")

    def close(self) -> None:
        self._alarm.cancel()
        self._body.close()

    def _hang_up(self) -> None:
        """Only this wakes a thread that is waiting for the next byte."""
        self._late = True
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)
