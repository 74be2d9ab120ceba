"""JSON over HTTP, with a deadline and a size limit on every reply."""

import email.utils
import json
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import httpx

from lcbench.models.base import Broken, TimedOut, Unreachable
from lcbench.terminal import one_line

MAX_REPLY_BYTES = 16_000_000
# A gateway gave up waiting. The server behind it may have finished, and billed.
GATEWAY_GAVE_UP = (408, 502, 504, 524)
_LOOPBACK = {"localhost", "127.0.0.1", "0.0.0.0", "::1"}


@dataclass(frozen=True)
class Response:
    status: int
    body: dict[str, Any]
    headers: httpx.Headers


def public_address(url: httpx.URL) -> str:
    """The address without the parts that may hold credentials."""
    return str(url.copy_with(userinfo=b"", query=None, fragment=None)).rstrip("/")


class JsonServer:
    def __init__(self, url: httpx.URL, unreachable: str, headers: dict[str, str] | None = None) -> None:
        self._unreachable = unreachable
        self._connect = partial(
            httpx.Client,
            base_url=url,
            headers=headers,
            # Loading certificates is slow, and plain HTTP has none.
            verify=httpx.create_ssl_context(verify=url.scheme == "https"),
            trust_env=url.host not in _LOOPBACK,  # a company proxy can't reach this machine's own ports
        )
        self._idle: list[httpx.Client] = []

    @contextmanager
    def _client(self) -> Iterator[httpx.Client]:
        """One for each request in flight. A shared client polls all of its connections on every request."""
        try:
            client = self._idle.pop()
        except IndexError:
            client = self._connect()
        try:
            yield client
        finally:
            self._idle.append(client)

    def request(self, path: str, body: object = None, timeout: float = 30) -> Response:
        """GET, or POST when there is a body. An error page that isn't JSON comes back under "error"."""
        method = "GET" if body is None else "POST"
        try:
            limits = httpx.Timeout(timeout, connect=min(timeout, 10))
            deadline = time.monotonic() + timeout
            with self._client() as client, client.stream(method, path, json=body, timeout=limits) as response:
                content = _read(response, deadline)
        except (httpx.ConnectError, httpx.ConnectTimeout):
            raise Unreachable(self._unreachable) from None
        except httpx.TimeoutException:
            raise TimedOut(f"no reply within {timeout:,.0f} s (--timeout allows more)") from None
        except httpx.HTTPError as error:
            raise Broken(f"the connection broke ({type(error).__name__})") from None
        try:
            parsed = json.loads(content)
        except (ValueError, RecursionError):
            parsed = None
        if not isinstance(parsed, dict):
            if response.is_success:
                raise Broken("the server's reply is not a JSON object")
            parsed = {"error": one_line(content[:1000].decode(errors="replace"))}
        return Response(response.status_code, parsed, response.headers)

    def close(self) -> None:
        for client in self._idle:
            client.close()


def _read(response: httpx.Response, deadline: float) -> bytes:
    content = bytearray()
    for chunk in response.iter_bytes():
        content += chunk
        if len(content) > MAX_REPLY_BYTES:
            raise Broken(f"the reply ran past {MAX_REPLY_BYTES // 1_000_000} MB")
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout("the reply never ended")
    return bytes(content)


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a Retry-After header asks for, as a number or as a date."""
    value = headers.get("retry-after", "")
    try:
        return max(0.0, float(value))
    except ValueError:
        date = email.utils.parsedate_tz(value)
        return max(0.0, email.utils.mktime_tz(date) - time.time()) if date else None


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
