"""HTTP for every provider. An ordinary time-out restarts with each byte, so each reply gets a deadline instead."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

import httpx2

from lcbench.common.terminal import one_line
from lcbench.models.base import IncompleteReply, RequestError, TimedOut, TokenChoice, Unreachable, Usage
from lcbench.models.route import is_loopback
from lcbench.models.streams import FirstToken, Json, parse_object, read_events

MAX_WIRE_BYTES = 64_000_000  # 128,000 tokens in one event each take about a quarter of this
_CONNECT_SECONDS = 10
_WRITE_BYTES = 65_536
# A request is sent and read by one thread, so these belong to that thread's latest request.
_deadline: ContextVar[float] = ContextVar("deadline")
_received: ContextVar[int] = ContextVar("received")
MAX_REPLY_BYTES = 48_000_000  # A streamed token with its alternatives takes over a kilobyte.
Gather = Callable[[Iterable[Json], FirstToken], Json]


class Closable(Protocol):
    def close(self) -> None: ...


T = TypeVar("T", bound=Closable)


class Clients(Generic[T]):
    """A client for each request in flight, because a shared one polls all its connections on every request."""

    def __init__(self, connect: Callable[[], T]) -> None:
        self._connect = connect
        self._idle: list[T] = []

    @contextmanager
    def borrow(self) -> Iterator[T]:
        try:
            client = self._idle.pop()
        except IndexError:
            client = self._connect()
        try:
            yield client
        finally:
            self._idle.append(client)

    def close(self) -> None:
        for client in self._idle:
            client.close()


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
            raise IncompleteReply(f"the reply ran past {MAX_WIRE_BYTES // 1_000_000} MB")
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


@dataclass(frozen=True)
class Response:
    status: int
    body: dict[str, Any]
    headers: httpx2.Headers
    first_token_seconds: float | None = None


class JsonServer:
    def __init__(self, url: httpx2.URL, unreachable: str, headers: dict[str, str] | None = None) -> None:
        self._unreachable = unreachable
        self._clients = Clients(client_factory(url, base_url=url, headers=headers))

    @contextmanager
    def open(self, path: str, body: object, timeout: float) -> Iterator[httpx2.Response]:
        """GET, or POST when there is a body. The response is still to be read."""
        method = "GET" if body is None else "POST"
        try:
            with self._clients.borrow() as client, client.stream(method, path, json=body, timeout=timeout) as response:
                yield response
        except httpx2.HTTPError as error:
            raise connection_error(error, self._unreachable, timeout) from None

    def request(self, path: str, body: object = None, timeout: float = 30, gather: Gather | None = None) -> Response:
        """`gather` makes one body of a stream. An error page that isn't JSON comes back under "error"."""
        clock = FirstToken()
        with self.open(path, body, timeout) as response:
            if gather and response.is_success:
                gathered = gather(read_events(_chunks(response)), clock)
                return Response(response.status_code, gathered, response.headers, clock.seconds)
            content = b"".join(_chunks(response))
        parsed = parse_object(content)
        if parsed is None:
            if response.is_success:
                raise IncompleteReply("the server's reply is not a JSON object")
            parsed = {"error": one_line(content.decode(errors="replace"), 1000)}
        return Response(response.status_code, parsed, response.headers)

    def close(self) -> None:
        self._clients.close()


def connection_error(error: httpx2.HTTPError, unreachable: str, timeout: float) -> RequestError:
    if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
        return Unreachable(unreachable)
    if isinstance(error, httpx2.TimeoutException):
        return TimedOut(f"no reply within {timeout:,.0f} s (--timeout allows more)")
    return IncompleteReply(f"the connection broke ({type(error).__name__})")


def _chunks(response: httpx2.Response) -> Iterator[bytes]:
    size = 0
    for chunk in response.iter_bytes():
        size += len(chunk)
        if size > MAX_REPLY_BYTES:
            raise IncompleteReply(f"the reply ran past {MAX_REPLY_BYTES // 1_000_000} MB")
        yield chunk


def dig(body: object, *path: str | int) -> Any:
    """A nested member of a server's reply, or None if the reply has another shape."""
    for step in path:
        if isinstance(body, dict):
            body = body.get(step)
        elif isinstance(body, list) and isinstance(step, int) and step < len(body):
            body = body[step]
        else:
            return None
    return body


def list_of(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def objects_in(value: object) -> list[Json]:
    return [each for each in list_of(value) if isinstance(each, dict)]


def seconds(value: Any, per_second: int) -> float | None:
    """A time from a server, which gives it in a smaller unit."""
    return round(value / per_second, 4) if type(value) in (int, float) and 0 < value < 10**15 else None


def positive(value: object) -> int | None:
    """A count from a server. Some send zero, or nothing, when they have none."""
    return value if type(value) is int and 0 < value < 10**15 else None


def text_of(value: object) -> str:
    """A string from a server, without the lone surrogates that JSON allows and UTF-8 doesn't."""
    return value.encode(errors="replace").decode() if isinstance(value, str) else ""


def checked_vectors(rows: Any, count: int, usage: Usage) -> list[list[float]]:
    """Embeddings from a server: `count` lists of finite numbers, all of one length."""
    if (
        isinstance(rows, list)
        and len(rows) == count
        and all(isinstance(row, list) and row and len(row) == len(rows[0]) for row in rows)
        and all(_is_finite(value) for row in rows for value in row)
    ):
        return rows
    raise IncompleteReply("the reply doesn't hold one vector for each text", usage if usage.input else None)


def read_logprobs(tokens: object) -> list[TokenChoice]:
    """Ollama and OpenAI give these in the same shape."""

    def usable(entries: object) -> list[Json]:
        return [e for e in objects_in(entries) if isinstance(e.get("token"), str) and _is_finite(e.get("logprob"))]

    def pair(entry: Json) -> tuple[str, float]:
        return text_of(entry["token"]), float(entry["logprob"])

    return [TokenChoice(*pair(each), list(map(pair, usable(each.get("top_logprobs"))))) for each in usable(tokens)]


def _is_finite(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= sys.float_info.max
