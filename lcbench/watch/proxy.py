"""The pass-through. It keeps a copy of each prompt and its reply, and hands it over when the reply has ended."""

import asyncio
import itertools
import re
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web
from multidict import CIMultiDict, MultiMapping
from yarl import URL

from lcbench.common.redaction import redact
from lcbench.models.route import Route
from lcbench.watch.request import JUDGED_ROUTES, MOST_BYTES, PROMPTLESS_ROUTES, AppRequest
from lcbench.watch.traffic import Load, Traffic
from lcbench.watch.upstreams import Upstreams, login_of

_HOP_BY_HOP = {"connection", "keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer", "upgrade"}
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.I)
_LONGEST_HEADER = 65_536
_MOST_ROUTES = 32


@dataclass
class Exchange:
    number: int
    request: AppRequest
    upstream: Route
    load: Load
    size: int  # the bytes of the request
    secrets: list[str] = field(repr=False)  # the keys in its headers, to be hidden wherever they turn up
    status: int | None = None
    encoding: str = ""
    reply: bytearray = field(default_factory=bytearray)
    fault: str = ""  # why the server's reply didn't come, or didn't end
    started: float = field(default_factory=time.monotonic)
    first_seconds: float | None = None  # until the first piece of the reply
    seconds: float | None = None  # until the last
    had_company: bool = False  # another request was under way when it began, so it may have had to wait


class _Relayed(web.StreamResponse):
    absent: tuple[str, ...] = ()  # the headers that aiohttp adds and the server didn't send


def client_session() -> aiohttp.ClientSession:
    """It adds nothing to a request, changes nothing in a reply, and waits as long as the application does."""
    return aiohttp.ClientSession(
        # llama.cpp closes a connection after a stream without saying so, and a request can't be sent twice.
        connector=aiohttp.TCPConnector(limit=0, force_close=True),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        auto_decompress=False,
        max_field_size=_LONGEST_HEADER,
    )


class Proxy:
    def __init__(
        self,
        upstreams: Mapping[int, Upstreams],
        session: aiohttp.ClientSession,
        traffic: Traffic,
        follow: Callable[[Exchange], AbstractContextManager[None]],
    ) -> None:
        """`upstreams` says where the requests to each of our ports go. `follow` spans a request to be judged."""
        self.other_requests = 0  # POST requests that were passed on without a verdict
        self.unjudged: Counter[str] = Counter()  # those of them that may hold a prompt, by route
        self._upstreams = upstreams
        self._session = session
        self._traffic = traffic
        self._follow = follow
        self._numbers = itertools.count(1)

    def runner(self) -> web.AppRunner:
        async def remove_added_headers(request: web.Request, response: web.StreamResponse) -> None:
            for name in response.absent if isinstance(response, _Relayed) else ():
                response.headers.popall(name, None)

        app = web.Application()
        app.router.add_route("*", r"/{path:[\s\S]*}", self._handle)
        app.on_response_prepare.append(remove_added_headers)
        return web.AppRunner(
            app,
            handler_cancellation=True,
            shutdown_timeout=0.5,
            access_log=None,
            auto_decompress=False,
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
        )

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        if request.method == "CONNECT" or not request.raw_path.startswith("/"):
            return _error(request, 400, "is not an HTTP proxy. Use it as the server's address.")
        if _is_foreign(request):
            return _error(request, 403, "takes no requests from web pages or for other hosts. Call it at 127.0.0.1.")
        has_prompt = request.method == "POST" and bool(JUDGED_ROUTES.fullmatch(request.path))
        route, url = self._upstreams[request.get_extra_info("sockname")[1]].resolve(request.raw_path)
        with self._traffic.request():
            # The server can't start on a JSON document before its end, so reading it first costs no time.
            start = await _read_start(request) if has_prompt else b""
            exchange = self._open(request, route, start) if has_prompt else None
            self.other_requests += request.method == "POST" and not exchange
            if request.method == "POST" and not (has_prompt or PROMPTLESS_ROUTES.fullmatch(request.path)):
                self.unjudged[redact(request.path)[:200] if len(self.unjudged) < _MOST_ROUTES else "other routes"] += 1
            await self._traffic.let_probe_finish()
            with self._follow(exchange) if exchange else nullcontext():
                return await self._forward(request, route, url, start, exchange)

    def _open(self, request: web.Request, route: Route, content: bytes) -> Exchange | None:
        parsed = AppRequest.parse(request.path, content if len(content) <= MOST_BYTES else b"")
        load = self._traffic.note(route, parsed)
        if parsed.only_loads:
            return None
        keys = [
            value.rpartition(" ")[2] for name, value in request.headers.items() if re.search("auth|key", name, re.I)
        ]
        return Exchange(
            next(self._numbers), parsed, route, load, len(content), keys, had_company=self._traffic.in_flight > 1
        )

    async def _forward(
        self, request: web.Request, route: Route, url: URL, start: bytes, exchange: Exchange | None
    ) -> web.StreamResponse:
        headers = _end_to_end(request.headers, "host", "expect")
        for name, value in login_of(route).items():
            headers.setdefault(name, value)
        body = _upload(start, request) if request.body_exists else None
        try:
            reply = await self._session.request(request.method, url, headers=headers, data=body, allow_redirects=False)
        except (aiohttp.ClientError, OSError):
            fault = f"got no answer from {route.address}. Start the server, or check {route.url_name}."
            if exchange:
                exchange.status, exchange.fault = 502, f"watch {fault}"
            return _error(request, 502, fault)
        # Leaving this block before the reply's end closes the connection, which makes the server stop its work.
        async with reply:
            return await _relay(request, reply, exchange)


async def _relay(request: web.Request, reply: aiohttp.ClientResponse, exchange: Exchange | None) -> web.StreamResponse:
    response = _Relayed(status=reply.status, reason=reply.reason, headers=_end_to_end(reply.headers))
    response.absent = tuple(name for name in ("Content-Type", "Date", "Server") if name not in reply.headers)
    if exchange:
        exchange.status, exchange.encoding = reply.status, reply.headers.get("Content-Encoding", "")
    with suppress(ConnectionError):  # The application may hang up at any moment.
        await response.prepare(request)
        try:
            async for chunk in reply.content.iter_any():
                if exchange and len(exchange.reply) <= MOST_BYTES:
                    exchange.reply += chunk
                    exchange.seconds = time.monotonic() - exchange.started
                    exchange.first_seconds = exchange.first_seconds or exchange.seconds
                await response.write(chunk)
        except (aiohttp.ClientPayloadError, aiohttp.ServerConnectionError, aiohttp.ClientOSError):
            if exchange:
                exchange.fault = "the server's reply broke off"
            # A proper ending would make half a reply look complete.
            if request.transport:
                request.transport.close()
            raise asyncio.CancelledError from None
    return response


async def _read_start(request: web.Request) -> bytes:
    content = bytearray()
    while len(content) <= MOST_BYTES and (chunk := await request.content.readany()):
        content += chunk
    return bytes(content)


async def _upload(start: bytes, request: web.Request) -> AsyncIterator[bytes]:
    if start:
        yield start
    async for chunk in request.content.iter_any():
        yield chunk


def _end_to_end(headers: MultiMapping[str], *also_left_out: str) -> CIMultiDict[str]:
    named = {name.strip().lower() for name in headers.get("Connection", "").split(",")}
    left_out = {"transfer-encoding", *_HOP_BY_HOP, *named, *also_left_out}
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in left_out)


def _is_foreign(request: web.Request) -> bool:
    """The server can't make these checks any more, as it is sent its own name as the host."""
    host = request.headers.get("Host", "localhost")
    return not (
        _OWN_HOST.fullmatch(host)
        and request.headers.get("Origin") in (None, f"http://{host}")
        # Browsers send no Origin when a page loads an image or a script.
        and request.headers.get("Sec-Fetch-Site") in (None, "none", "same-origin")
    )


def _error(request: web.Request, status: int, message: str) -> web.Response:
    """In the shape that the application's client library can show."""
    message = f"lcbench watch {message}"
    error = {"message": message} if request.path.startswith("/v1/") else message
    return web.json_response({"error": error}, status=status)
