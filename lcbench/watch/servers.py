"""What watch itself asks of the real servers."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial

import aiohttp

from lcbench.common.errors import LcbenchError
from lcbench.models.base import Loaded, ModelOptions, RequestError, ServerInfo, Turn
from lcbench.models.compatible import Compatible
from lcbench.models.compatible.endpoint import known_at
from lcbench.models.http import dig
from lcbench.models.ollama import LOAD_SECONDS, Ollama, find_model, is_cloud, read_loaded
from lcbench.models.route import Route
from lcbench.models.sellers import CLOUD_TAG
from lcbench.models.streams import Json, parse_object
from lcbench.watch.proxy import Exchange
from lcbench.watch.reply import AppReply, reply_of
from lcbench.watch.request import CHAT, EMBED, GENERATE, AppRequest
from lcbench.watch.traffic import Load, Traffic, remember
from lcbench.watch.upstreams import login_of, url_of, without_v1

FRESH_SECONDS = 10  # A server may be restarted with other settings while it is watched.
LOOK_UP_SECONDS = 10
SMALLEST_VISION_WINDOW = 2048


class WouldEvict(Exception):
    """The model would have to read the probe, and so lose the application's prompt from its cache."""


@dataclass(frozen=True)
class Served:
    """A model on its server. One that can't be identified is taken for paid."""

    route: Route
    info: ServerInfo = field(default_factory=lambda: ServerInfo("unknown", "", "unknown"))

    @property
    def is_ollama(self) -> bool:
        """Whether it runs on Ollama's own hardware, with a window and the usual cuts."""
        return self.info.cuts_from_start

    @property
    def is_llama_cpp(self) -> bool:
        return (self.info.server_version or "").startswith("llama.cpp")

    def window_asked(self, request: AppRequest) -> int | None:
        if not (self.is_ollama and request.num_ctx):
            return None
        window = max(request.num_ctx, SMALLEST_VISION_WINDOW if self.info.modelfile.has_vision else 0)
        return min(window, self.info.advertised_tokens or window)


class Servers:
    def __init__(self, session: aiohttp.ClientSession, traffic: Traffic) -> None:
        self.probes = 0
        self._session = session
        self.traffic = traffic
        self._described: dict[tuple[Route, bool, str], tuple[float, asyncio.Task[Served]]] = {}

    async def describe(self, exchange: Exchange, *, afresh: bool = False) -> Served:
        key = (exchange.upstream, exchange.request.is_native, exchange.request.model)
        known = self._described.get(key)
        if afresh or not known or time.monotonic() - known[0] > FRESH_SECONDS:
            task = asyncio.create_task(asyncio.to_thread(_describe, *key))
            known = remember(self._described, key, (time.monotonic(), task))
        return await asyncio.shield(known[1])

    async def loaded(self, served: Served, load: Load) -> Loaded | None:
        """None unless Ollama has the model in memory with these settings. Old versions show no window."""
        if not self.traffic.has_settings_of(load):
            return None
        listing = await self._running(served)
        is_listed = find_model(listing, served.info.model, served.info.digest)
        return read_loaded(listing, served.info) if is_listed else None

    async def is_unloaded(self, served: Served) -> bool:
        listing = await self._running(served)
        return "models" in listing and not find_model(listing, served.info.model, served.info.digest)

    async def _running(self, served: Served) -> Json:
        try:
            return (await self.ask(served.route, "/api/ps", None, LOOK_UP_SECONDS))[1]
        except RequestError:
            return {}

    async def ask(self, route: Route, path: str, body: Json | None, seconds: float) -> tuple[int, Json]:
        try:
            async with self._session.request(
                "GET" if body is None else "POST",
                url_of(route, path),
                json=body,
                headers={"Content-Type": "application/json"} | login_of(route) | route.headers,
                allow_redirects=False,
                auto_decompress=True,
                timeout=aiohttp.ClientTimeout(total=seconds),
            ) as response:
                return response.status, parse_object(await response.read()) or {}
        except (aiohttp.ClientError, OSError) as error:
            raise RequestError(type(error).__name__) from None


def _describe(route: Route, is_native: bool, model: str) -> Served:
    known = known_at(route, model)
    if known.price_list == "anthropic":
        return Served(route, replace(known, refuses_overflow=True))
    if CLOUD_TAG.search(model) or is_cloud(route):
        return Served(route)
    try:
        server = Ollama(model, ModelOptions(), route=route) if is_native else Compatible(model, ModelOptions(), route)
        with closing(server):
            info = server.describe()
    except (RequestError, LcbenchError):
        return Served(route)
    if is_native and not info.advertised_tokens:  # A gateway may offer Ollama's API, and be paid for.
        return Served(route)
    # The window in a service's list of models may not be that of the provider which answered.
    info = info if info.billing == "free" else replace(info, loaded=Loaded())
    return Served(without_v1(route) if info.cuts_from_start else route, info)


class Probes:
    """The probes about one request. They carry its settings, so they cause no reload. The server must be free."""

    def __init__(self, servers: Servers, served: Served, exchange: Exchange, *, may_read: bool) -> None:
        self.has_read = False
        self._servers, self._served, self._exchange, self._may_read = servers, served, exchange, may_read
        self._request = exchange.request

    async def loaded(self) -> Loaded | None:
        traffic, load = self._servers.traffic, self._exchange.load
        look_up = partial(self._servers.loaded, self._served, load)
        # A request that is under way may not have had the model reloaded yet.
        return await (look_up() if traffic.current(load) is load else traffic.in_a_pause(look_up))

    async def count(self, messages: Sequence[Turn], *, reads: bool = True, tokens: int = 1, **more: object) -> AppReply:
        """Set `reads` to False where the server is all but sure to refuse."""
        body = {"messages": [message.message(native=self._served.is_ollama) for message in messages], **more}
        if self._served.is_ollama:
            return await self._reply(CHAT, body | self._settings(tokens), reads=reads)
        return await self._reply("/chat/completions", body | {"max_tokens": tokens}, reads=reads)

    async def repeat(self, *, reads: bool = True, **more: object) -> AppReply:
        """Count the request's own prompt on Ollama."""
        request = self._request
        if not request.generates:
            return await self.count(request.messages, reads=reads, tokens=1, tools=request.chat.tools, **more)
        names = ("prompt", "suffix", "system", "template", "context", "raw", "images")
        body = {name: request.body[name] for name in names if name in request.body}
        return await self._reply(GENERATE, body | more | self._settings(), reads=reads)

    async def embed(self, texts: Sequence[str], *, truncate: bool) -> AppReply:
        return await self._reply(EMBED, {"input": texts, "truncate": truncate} | self._settings(), reads=False)

    async def render(self, messages: Sequence[Turn], tools: list[Json], *, truncate: bool = False) -> str | None:
        """The prompt as the template writes it. The model is not run."""
        is_ollama = self._served.is_ollama
        body: Json = {"messages": [message.message(native=is_ollama) for message in messages]}
        body |= {"tools": tools} if tools else {}
        if is_ollama:
            body |= {"_debug_render_only": True, "truncate": truncate} | self._settings()
        _, reply = await self._send(CHAT if is_ollama else "/apply-template", body, reads=False)
        text = dig(reply, "_debug_info", "rendered_template") if is_ollama else reply.get("prompt")
        return text if isinstance(text, str) else None

    def _settings(self, tokens: int = 1) -> Json:
        request = self._request
        # The Messages route lets a request ask thinking of any model, where Ollama's own would refuse.
        kept = {name: value for name, value in request.settings.items() if name != "think" or self._served.info.thinks}
        return kept | {"options": request.options | {"num_predict": tokens}}

    async def _reply(self, path: str, body: Json, *, reads: bool) -> AppReply:
        """Its `error` is that of a refusal."""
        status, reply = await self._send(path, body, reads=reads)
        if status not in (200, 400):
            raise RequestError(f"a probe got the status {status}")
        found = reply_of(AppRequest(path, {}), [reply])
        self.has_read |= status == 200 and path != EMBED
        return replace(found, error=(found.error or "refused") if status == 400 else "")

    async def _send(self, path: str, body: Json, *, reads: bool) -> tuple[int, Json]:
        servers, served, traffic = self._servers, self._served, self._servers.traffic
        if reads and not self._may_read:
            raise WouldEvict

        async def send() -> tuple[int, Json]:
            servers.probes += 1
            self.has_read |= reads
            if not traffic.has_settings_of(self._exchange.load):
                traffic.note(self._exchange.upstream, self._request)
            route = without_v1(served.route) if path == "/apply-template" else served.route
            return await servers.ask(route, path, {"model": self._request.model, "stream": False} | body, LOAD_SECONDS)

        # A probe that is not read takes milliseconds, and is harmless while the application keeps to the same model.
        is_harmless = not reads and traffic.latest is self._exchange.load
        return await (traffic.alongside if is_harmless else traffic.in_a_pause)(send)
