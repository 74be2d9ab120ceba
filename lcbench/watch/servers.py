"""The real servers: where they are, and what watch asks of them between the application's requests."""

import asyncio
import base64
import ipaddress
import json
import re
import socket
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import aiohttp
from yarl import URL

from lcbench.common.errors import InputError, LcbenchError
from lcbench.common.redaction import hide_credentials_of
from lcbench.models.base import Loaded, ModelOptions, RequestError, ServerInfo
from lcbench.models.compatible import Compatible
from lcbench.models.compatible.endpoint import openai_route
from lcbench.models.http import dig, positive, text_of
from lcbench.models.ollama import LOAD_SECONDS, find_model, is_cloud, ollama_route, read_info, read_loaded
from lcbench.models.route import Route, setting
from lcbench.models.sellers import CLOUD_TAG
from lcbench.models.streams import Json, parse_object
from lcbench.watch.messages import CHAT, COMPLETIONS, GENERATE, AppRequest, full_name

T = TypeVar("T")
QUIET_SECONDS = 0.25  # An application that is in a loop sends its next request sooner than this.
MOST_MODELS = 64
FRESH_SECONDS = 10  # A server may be restarted with other settings while it is watched.
LOOK_UP_SECONDS = 10
SMALLEST_VISION_WINDOW = 2048


@dataclass(frozen=True)
class Upstreams:
    """Where requests are forwarded. That is fixed at the start, and nothing in a request can change it."""

    ollama: Route
    openai: Route  # it gets the paths under /v1

    @classmethod
    def find(cls, given: str | None) -> Self:
        hide_credentials_of(given or "")
        try:
            route = ollama_route(ModelOptions(url=given))
        except InputError as error:
            raise InputError(str(error).replace("url=", "--upstream")) from None
        if not given:
            found = cls.of_ollama(route)
            return replace(found, openai=openai_route(ModelOptions())) if setting("OPENAI_BASE_URL") else found
        found = cls.of_ollama(route := replace(route, url_name="--upstream"))
        # An address that names a version, as /v1beta/openai does, is already the base of the OpenAI-style routes.
        return replace(found, openai=route) if re.search(r"/v\d", route.url.path) else found

    @classmethod
    def of_variables(cls) -> dict[str, Self]:
        """The one server that each variable means to an application. An unset OPENAI_BASE_URL is left alone."""
        found = {"OLLAMA_HOST": cls.of_ollama(ollama_route(ModelOptions()))}
        if setting("OPENAI_BASE_URL"):
            route = openai_route(ModelOptions())
            found["OPENAI_BASE_URL"] = cls(without_v1(route), route)
        return found

    @classmethod
    def of_ollama(cls, route: Route) -> Self:
        route = without_v1(route)
        return cls(route, replace(route, url=route.url.copy_with(path=f"{route.url.path.rstrip('/')}/v1")))

    def resolve(self, target: str) -> tuple[Route, URL]:
        """`target` is a request's path and query, and starts with a slash."""
        if target.startswith("/v1/"):
            return self.openai, url_of(self.openai, target.removeprefix("/v1"))
        return self.ollama, url_of(self.ollama, target)

    def refuse_loop(self, port: int) -> None:
        for route in (self.ollama, self.openai):
            if url_of(route, "/").port == port and _is_this_machine(route.url.host):
                raise InputError(
                    f"{route.url_name} is {route.address}, which is the port of watch itself. "
                    "Give the real server as --upstream, or choose another --port."
                )


def without_v1(route: Route) -> Route:
    return replace(route, url=route.url.copy_with(path=route.url.path.rstrip("/").removesuffix("/v1") or "/"))


def url_of(route: Route, target: str) -> URL:
    base, _, query = route.url.raw_path.decode().partition("?")
    if query:
        target += f"{'&' if '?' in target else '?'}{query}"
    return URL(f"{route.url.scheme}://{route.url.netloc.decode()}{base.rstrip('/')}{target}", encoded=True)


def login_of(route: Route) -> dict[str, str]:
    """The name and password in the server's address, which the application no longer sees."""
    login = base64.b64encode(f"{route.url.username}:{route.url.password}".encode()).decode()
    return {"Authorization": f"Basic {login}"} if route.url.userinfo else {}


def _is_this_machine(host: str) -> bool:
    with suppress(OSError, ValueError):
        addresses = [ipaddress.ip_address(found[4][0]) for found in socket.getaddrinfo(host, None)]
        addresses = [getattr(address, "ipv4_mapped", None) or address for address in addresses]
        return any(address.is_loopback or address.is_unspecified for address in addresses)
    return False


class Interrupted(Exception):
    """A request of the application arrived, so the probing has to start again later."""


@dataclass(frozen=True, eq=False)
class Load:
    """A stretch of requests to one model with the same settings, during which the server has no cause to reload it."""

    settings: str


def remember(cache: dict[Any, T], key: object, value: T) -> T:
    """Forget the oldest entry when the cache is full, since model names come from outside."""
    cache[key] = value
    if len(cache) > MOST_MODELS:
        del cache[next(iter(cache))]
    return value


class Traffic:
    """Keeps probes out of the application's way."""

    def __init__(self) -> None:
        self._in_flight = 0
        self._idle = asyncio.Event()
        self._idle.set()
        self._interrupted = False
        self._probe: asyncio.Task[Any] | None = None
        self._loads: dict[str, Load] = {}

    @contextmanager
    def request(self) -> Iterator[None]:
        self._in_flight += 1
        self._idle.clear()
        self.interrupt()
        try:
            yield
        finally:
            self._in_flight -= 1
            if not self._in_flight:
                self._idle.set()

    def interrupt(self) -> None:
        self._interrupted = True
        if self._probe:
            self._probe.cancel()

    def note(self, request: AppRequest) -> Load:
        load = self.load_of(request)
        if load and load.settings == request.load_settings:
            return load
        return remember(self._loads, full_name(request.model), Load(request.load_settings))

    def load_of(self, request: AppRequest) -> Load | None:
        """The latest settings that were asked of this request's model."""
        return self._loads.get(full_name(request.model))

    def is_current(self, request: AppRequest) -> bool:
        load = self.load_of(request)
        return load is not None and load.settings == request.load_settings

    async def wait_for_a_pause(self) -> None:
        while self._interrupted:
            await self._idle.wait()
            self._interrupted = bool(self._in_flight)
            await asyncio.sleep(QUIET_SECONDS)

    async def probe(self, send: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Raises `Interrupted` if a request has arrived since the last pause, or arrives now."""
        if self._interrupted:
            raise Interrupted
        self._probe = task = asyncio.create_task(send())
        try:
            await asyncio.wait([task])
        finally:
            self._probe = None
            task.cancel()
        if task.cancelled():
            raise Interrupted
        return task.result()


@dataclass(frozen=True)
class Served:
    """A model on its server. One that can't be identified is taken for paid."""

    route: Route
    info: ServerInfo = field(default_factory=lambda: ServerInfo("unknown", "", "unknown"))
    is_ollama: bool = False  # it runs on Ollama's own hardware, with a window and the usual cuts
    version: tuple[int, ...] = ()
    parameters: str = ""  # those in the Modelfile
    added_bytes: int = 0  # the Modelfile's system prompt and messages
    template_bytes: int = 0
    has_vision: bool = False

    def window_asked(self, request: AppRequest) -> int | None:
        if not (self.is_ollama and request.num_ctx):
            return None
        window = max(request.num_ctx, SMALLEST_VISION_WINDOW if self.has_vision else 0)
        return min(window, self.info.advertised_tokens or window)


@dataclass(frozen=True)
class ProbeReply:
    count: int | None
    refusal: str = ""  # the error that came with a 400


class Servers:
    def __init__(self, session: aiohttp.ClientSession, traffic: Traffic) -> None:
        self.probes = 0
        self._session = session
        self._traffic = traffic
        self._described: dict[tuple[str, bool, str], tuple[float, asyncio.Task[Served]]] = {}

    async def describe(self, route: Route, request: AppRequest, *, afresh: bool = False) -> Served:
        key = (route.address, request.route == COMPLETIONS, request.model)
        known = self._described.get(key)
        if afresh or not known or time.monotonic() - known[0] > FRESH_SECONDS:
            task = asyncio.create_task(self._describe(route, *key[1:]))
            known = remember(self._described, key, (time.monotonic(), task))
        return await asyncio.shield(known[1])

    async def loaded(self, served: Served, request: AppRequest) -> Loaded | None:
        """None unless Ollama has the model in memory with this request's settings. Old versions show no window."""
        if not self._traffic.is_current(request):
            return None
        listing = await self._look_up(served.route, "/api/ps")
        name = served.info.model
        return read_loaded(listing, served.info) if find_model(listing, name) else None

    async def probe(self, served: Served, request: AppRequest, messages: list[Json], **more: object) -> ProbeReply:
        """Count these messages, with the settings of the request so that the model is not reloaded."""
        body = {"model": request.model, "messages": messages, **more}
        if not served.is_ollama:
            return await self._probe(served, request, "/chat/completions", body | {"max_tokens": 1})
        kept = {name: value for name, value in request.native.items() if name in ("keep_alive", "shift", "think")}
        return await self._probe(served, request, CHAT, body | kept | _one_token(request))

    async def repeat(self, served: Served, request: AppRequest, **more: object) -> ProbeReply:
        """Count the request's own prompt on Ollama, which is quick while that has it cached."""
        body = {name: value for name, value in request.native.items() if name != "format"}
        path = GENERATE if request.route == GENERATE else CHAT
        return await self._probe(served, request, path, body | more | _one_token(request))

    async def _probe(self, served: Served, request: AppRequest, path: str, body: Json) -> ProbeReply:
        if served.info.billing != "free":
            raise RequestError("this server may be paid for")

        async def send() -> tuple[int, Json]:
            self.probes += 1
            self._traffic.note(request)
            return await self._ask(served.route, path, body | {"stream": False}, LOAD_SECONDS)

        status, reply = await self._traffic.probe(send)
        if status not in (200, 400):
            raise RequestError(f"a probe got the status {status}")
        count = positive(reply.get("prompt_eval_count") or dig(reply, "usage", "prompt_tokens"))
        return ProbeReply(count, str(reply.get("error") or "refused") if status == 400 else "")

    async def _describe(self, route: Route, is_v1: bool, model: str) -> Served:
        if CLOUD_TAG.search(model) or is_cloud(route):
            return Served(route)
        if is_v1:
            try:
                info = await asyncio.to_thread(_describe_compatible, model, route)
            except (RequestError, LcbenchError):
                return Served(route)
            if not (info.server_version or "").startswith("Ollama"):
                return Served(route, info)
            route = without_v1(route)
        shown = await self._look_up(route, "/api/show", {"model": model})
        info = read_info(ServerInfo("ollama", model), shown, {})
        if not (shown.get("model_info") and info.cuts_from_start):
            return Served(route)
        version = text_of((await self._look_up(route, "/api/version")).get("version"))
        return Served(
            route,
            info,
            is_ollama=True,
            version=tuple(map(int, re.findall(r"\d{1,9}", version)[:3])),
            parameters=text_of(shown.get("parameters")),
            added_bytes=sum(len(json.dumps(shown[name])) for name in ("system", "messages") if shown.get(name)),
            template_bytes=len(text_of(shown.get("template")).encode()),
            has_vision="vision" in str(shown.get("capabilities")),
        )

    async def _look_up(self, route: Route, path: str, body: Json | None = None) -> Json:
        try:
            status, reply = await self._ask(route, path, body, LOOK_UP_SECONDS)
        except RequestError:
            return {}
        return reply if status == 200 else {}

    async def _ask(self, route: Route, path: str, body: Json | None, seconds: float) -> tuple[int, Json]:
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


def _one_token(request: AppRequest) -> Json:
    return {"options": request.options | {"num_predict": 1}}


def _describe_compatible(model: str, route: Route) -> ServerInfo:
    with closing(Compatible(model, ModelOptions(), route)) as server:
        info = server.describe()
    # The window in a service's list of models may not be that of the provider which answered.
    return info if info.billing == "free" else replace(info, loaded=Loaded())
