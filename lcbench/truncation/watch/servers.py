"""What watch asks of a server on its own account: look-ups, which run no model, and probes."""

import asyncio
import json
import re
import time
from contextlib import closing
from dataclasses import dataclass, field, replace

import aiohttp

from lcbench.errors import LcbenchError
from lcbench.models import ollama_replies
from lcbench.models.base import Loaded, ModelOptions, RequestError, ServerInfo
from lcbench.models.compatible import Compatible
from lcbench.models.http import dig, positive, text_of
from lcbench.models.ollama import LOAD_SECONDS, is_cloud
from lcbench.models.route import Route
from lcbench.models.streams import Json, parse_object
from lcbench.truncation.watch.requests import CHAT, COMPLETIONS, GENERATE, AppRequest
from lcbench.truncation.watch.traffic import Traffic, remember
from lcbench.truncation.watch.upstream import login_of, url_of, without_v1

FRESH_SECONDS = 10  # A server may be restarted with other settings while it is watched.
LOOK_UP_SECONDS = 10
SMALLEST_VISION_WINDOW = 2048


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
class Probed:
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
        return ollama_replies.read_loaded(listing, name) if ollama_replies.find_model(listing, name) else None

    async def probe(self, served: Served, request: AppRequest, messages: list[Json], **more: object) -> Probed:
        """Count these messages, with the settings of the request so that the model is not reloaded."""
        body = {"model": request.model, "messages": messages, **more}
        if not served.is_ollama:
            return await self._probe(served, request, "/chat/completions", body | {"max_tokens": 1})
        kept = {name: value for name, value in request.native.items() if name in ("keep_alive", "shift", "think")}
        return await self._probe(served, request, CHAT, body | kept | _one_token(request))

    async def repeat(self, served: Served, request: AppRequest, **more: object) -> Probed:
        """Count the request's own prompt on Ollama, which is quick while that has it cached."""
        body = {name: value for name, value in request.native.items() if name != "format"}
        path = GENERATE if request.route == GENERATE else CHAT
        return await self._probe(served, request, path, body | more | _one_token(request))

    async def _probe(self, served: Served, request: AppRequest, path: str, body: Json) -> Probed:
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
        return Probed(count, str(reply.get("error") or "refused") if status == 400 else "")

    async def _describe(self, route: Route, is_v1: bool, model: str) -> Served:
        if ollama_replies.is_hosted(model, {}) or is_cloud(route):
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
        if not (shown.get("model_info") and ollama_replies.has_window(model, shown)):
            return Served(route)
        version = text_of((await self._look_up(route, "/api/version")).get("version"))
        return Served(
            route,
            ServerInfo("ollama", model, "free", advertised_tokens=ollama_replies.read_advertised(shown)),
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
