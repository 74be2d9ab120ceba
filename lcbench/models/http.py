"""JSON over HTTP, with a deadline and a size limit on every reply."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import httpx2

from lcbench.models.base import Broken, TimedOut, TokenChoice, Unreachable, Usage
from lcbench.models.clients import Clients
from lcbench.models.streams import FirstToken, Json, parse_object, read_events
from lcbench.models.transport import client_factory
from lcbench.terminal import one_line

MAX_REPLY_BYTES = 48_000_000  # A streamed token with its alternatives takes over a kilobyte.
Gather = Callable[[Iterable[Json], FirstToken], Json]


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
        except (httpx2.ConnectError, httpx2.ConnectTimeout):
            raise Unreachable(self._unreachable) from None
        except httpx2.TimeoutException:
            raise TimedOut(f"no reply within {timeout:,.0f} s (--timeout allows more)") from None
        except httpx2.HTTPError as error:
            raise Broken(f"the connection broke ({type(error).__name__})") from None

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
                raise Broken("the server's reply is not a JSON object")
            parsed = {"error": one_line(content.decode(errors="replace"), 1000)}
        return Response(response.status_code, parsed, response.headers)

    def close(self) -> None:
        self._clients.close()


def _chunks(response: httpx2.Response) -> Iterator[bytes]:
    size = 0
    for chunk in response.iter_bytes():
        size += len(chunk)
        if size > MAX_REPLY_BYTES:
            raise Broken(f"the reply ran past {MAX_REPLY_BYTES // 1_000_000} MB")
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
    raise Broken("the reply doesn't hold one vector for each text", usage if usage.input else None)


def read_logprobs(tokens: object) -> list[TokenChoice]:
    """Ollama and OpenAI give these in the same shape."""

    def usable(entries: object) -> list[Json]:
        listed = entries if isinstance(entries, list) else []
        return [each for each in listed if isinstance(dig(each, "token"), str) and _is_finite(dig(each, "logprob"))]

    def pair(entry: Json) -> tuple[str, float]:
        return text_of(entry["token"]), float(entry["logprob"])

    return [TokenChoice(*pair(each), list(map(pair, usable(each.get("top_logprobs"))))) for each in usable(tokens)]


def _is_finite(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= sys.float_info.max
