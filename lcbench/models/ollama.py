"""Ollama's native API."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import httpx2

from lcbench.errors import InputError
from lcbench.models.base import (
    PRIVATE_ADDRESS,
    Broken,
    Call,
    Loaded,
    Model,
    ModelOptions,
    OutOfMemory,
    Prompt,
    RateLimited,
    Reply,
    RequestError,
    ServerInfo,
    TooLong,
    Transient,
    Usage,
)
from lcbench.models.http import (
    GATEWAY_GAVE_UP,
    JsonServer,
    Response,
    checked_vectors,
    dig,
    positive,
    retry_after,
    text_of,
)
from lcbench.models.route import Route, find_route
from lcbench.terminal import one_line, stderr
from lcbench.truncation.windows import first_window

LOAD_SECONDS = 900
PULL_SECONDS = 86_400
CLOUD_URL = "https://ollama.com"
# Copying a value out of the guide is a repeat, which Ollama's defaults and some Modelfiles penalise.
NO_PENALTIES = {"repeat_penalty": 1.0, "presence_penalty": 0.0, "frequency_penalty": 0.0}
SERVER_WINDOW_FIX = "start the server with OLLAMA_CONTEXT_LENGTH={tokens}"
_WINDOW_FIX = 'send "options": {"num_ctx": {tokens}} with each request'
_TOO_LONG = re.compile(
    r"exceed\w* .*context|context (length|size|window).* exceed|longer than .*context|(prompt|input)\b.{0,40}too long",
    re.I,
)
_NO_EMBEDDINGS = re.compile(r"not support embedding", re.I)
_OUT_OF_MEMORY = re.compile(
    r"requires more \w+ memory|out of (\w+ )?memory|OutOfDeviceMemory|(failed|unable) to allocate"
    r"|cudaMalloc failed|insufficient memory|memory layout cannot be allocated|signal: killed",
    re.I,
)


def ollama_route(options: ModelOptions) -> Route:
    # Without OLLAMA_HOST, the key is also meant for Ollama's own service.
    to_cloud = (options.url or "").rstrip("/") == CLOUD_URL
    return find_route(
        options, "OLLAMA_HOST", CLOUD_URL if to_cloud else "127.0.0.1:11434", ["OLLAMA_API_KEY"], _complete
    )


def _complete(host: str) -> str:
    """Read an address as Ollama does: only a host without a scheme gets the port 11434."""
    if "://" in host:
        return host
    authority, slash, path = host.partition("/")
    port = "" if re.search(r":\d+$", authority) else ":11434"
    local = "127.0.0.1" if authority.startswith(":") else ""
    return f"http://{local}{authority}{port}{slash}{path}"


def find_model(listing: dict[str, Any], name: str) -> dict[str, Any]:
    """This model's entry in /api/ps or /api/tags, which list every model."""
    names = {name.lower(), f"{name.lower()}:latest"}
    entries = listing.get("models")
    for entry in entries if isinstance(entries, list) else []:
        if names & {text_of(dig(entry, key)).lower() for key in ("name", "model")}:
            return dict(entry)
    return {}


def read_loaded(listing: dict[str, Any], name: str) -> Loaded:
    entry = find_model(listing, name)
    size = positive(entry.get("size"))
    share = min(1.0, (positive(entry.get("size_vram")) or 0) / size) if size else None
    return Loaded(positive(entry.get("context_length")), size, share)


def read_advertised(shown: dict[str, Any]) -> int | None:
    architecture = dig(shown, "model_info", "general.architecture")
    return positive(dig(shown, "model_info", f"{architecture}.context_length"))


class Ollama(Model):
    def __init__(self, name: str, options: ModelOptions, url: str | None = None) -> None:
        self._name = name
        self._options = options
        self._is_private = url is not None
        self._route = route = Route(httpx2.URL(url)) if url else ollama_route(options)
        unreachable = (
            f"No Ollama server answers at {route.address}. Start it with `ollama serve`, or set {route.url_name}."
        )
        self._server = JsonServer(route.url, unreachable, route.headers)
        self._thinking: dict[str, Any] = {}
        self._has_window = True
        self._first_window: int | None = None

    def describe(self) -> ServerInfo:
        version = text_of(self._server.request("/api/version").body.get("version"))
        shown = self._show()
        advertised = read_advertised(shown)
        can_think = "thinking" in (shown.get("capabilities") or [])
        self._thinking = self._think_field(shown) if can_think else {}
        # Cloud and MLX models take other code paths: neither a loaded window nor the usual cuts apply.
        self._has_window = not shown.get("remote_host") and dig(shown, "details", "format") != "safetensors"
        asked = self._options.num_ctx
        sizes_window = self._has_window and asked == "auto"
        self._first_window = first_window(advertised) if sizes_window else None
        return ServerInfo(
            provider="ollama",
            model=self._name,
            billing="unknown" if shown.get("remote_host") else "free",
            address=PRIVATE_ADDRESS if self._is_private else self._route.address,
            server_version=version or None,
            digest=text_of(find_model(self._server.request("/api/tags").body, self._name).get("digest")) or None,
            quantisation=text_of(dig(shown, "details", "quantization_level")) or None,
            advertised_tokens=advertised,
            sizes_window=sizes_window,
            fixed_window=min(asked, advertised or asked) if self._has_window and isinstance(asked, int) else None,
            cuts_from_start=self._has_window,
            window_fix=f"{_WINDOW_FIX}, or {SERVER_WINDOW_FIX}" if self._has_window else None,
            thinks=can_think and self._thinking.get("think") is not False,
            thinking_sent=self._thinking,
            sampling=NO_PENALTIES if asked == "auto" else {},
        )

    def load(self) -> Loaded | None:
        try:
            return (
                self.send(Prompt("Hello"), Call(1, LOAD_SECONDS, self._first_window)).loaded
                if self._has_window
                else None
            )
        except OutOfMemory as error:
            raise InputError(f"{self._name} doesn't fit in memory ({error}). Try a smaller --num-ctx.") from None

    def send(self, prompt: Prompt, call: Call) -> Reply:
        body = self._checked(self._server.request("/api/chat", self.body(prompt, call), call.timeout))
        if not isinstance(body.get("message"), dict) or body.get("done") is False:
            raise Broken("the reply ended before it was complete")
        return Reply(
            text=text_of(dig(body, "message", "content")),
            thinking=text_of(dig(body, "message", "thinking")),
            finish="length" if body.get("done_reason") == "length" else "stop",
            usage=Usage(positive(body.get("prompt_eval_count")), positive(body.get("eval_count"))),
            loaded=self._loaded(),
            load_seconds=_seconds(body.get("load_duration")),
            read_seconds=_seconds(body.get("prompt_eval_duration")),
            write_seconds=_seconds(body.get("eval_duration")),
        )

    def embed(self, texts: Sequence[str]) -> tuple[list[list[float]], Usage]:
        asked = {"model": self._name, "input": [text_of(text) for text in texts], "truncate": True}
        response = self._server.request("/api/embed", asked, LOAD_SECONDS)
        if response.status == 501 or _NO_EMBEDDINGS.search(str(response.body.get("error"))):
            raise InputError(f"{self._name} gives no embeddings. Use --embedder minilm, or one such as all-minilm.")
        count = positive(self._checked(response).get("prompt_eval_count"))
        usage = Usage(count, 0) if count else Usage()
        return checked_vectors(response.body.get("embeddings"), len(texts), usage), usage

    def body(self, prompt: Prompt, call: Call) -> dict[str, Any]:
        options: dict[str, Any] = {"temperature": 0, "seed": 0, "num_predict": call.max_output, **call.sampling}
        body = {"model": self._name, "messages": prompt.messages(), "stream": False, "options": options}
        if call.window:
            options["num_ctx"] = call.window
            body |= {"truncate": False, "shift": False}
        elif isinstance(self._options.num_ctx, int):
            options["num_ctx"] = self._options.num_ctx
        if prompt.schema:
            body["format"] = prompt.schema
        return body | self._thinking

    def compatible_arguments(self) -> tuple[str, ModelOptions, Route]:
        url = self._route.url
        return self._name, self._options, replace(self._route, url=url.copy_with(path=f"{url.path.rstrip('/')}/v1"))

    def unload(self) -> None:
        if self._has_window:
            with suppress(RequestError):
                self._server.request("/api/generate", {"model": self._name, "keep_alive": 0})

    def close(self) -> None:
        self._server.close()

    def _loaded(self) -> Loaded:
        if not self._has_window:
            return Loaded()
        try:
            return read_loaded(self._server.request("/api/ps").body, self._name)
        except RequestError:
            return Loaded()  # the reply is worth keeping without it

    def _think_field(self, shown: dict[str, Any]) -> dict[str, Any]:
        level = self._options.thinking
        if level == "default":
            return {}
        if dig(shown, "details", "family") == "gptoss":  # takes levels only, and can't be turned off
            return {"think": "low" if level == "off" else level}
        return {"think": level != "off"}

    def _show(self) -> dict[str, Any]:
        response = self._server.request("/api/show", {"model": self._name})
        if response.status == 404 and self._options.pull:
            self._pull()
            response = self._server.request("/api/show", {"model": self._name})
        return self._checked(response)

    def _pull(self) -> None:
        from rich.progress import Progress

        step: object = None
        with (
            Progress(console=stderr(), transient=True) as progress,
            self._server.open("/api/pull", {"model": self._name}, PULL_SECONDS) as response,
            suppress(ValueError),
        ):
            bar = progress.add_task("Pulling the model", total=None)
            for step in map(json.loads, filter(None, response.iter_lines())):
                progress.update(bar, total=positive(dig(step, "total")), completed=positive(dig(step, "completed")))
        if dig(step, "status") != "success":
            cause = one_line(text_of(dig(step, "error"))) or "the download broke off"
            raise InputError(f"Ollama can't pull {self._name}: {cause}. Check the name and the network.")

    def _checked(self, response: Response) -> dict[str, Any]:
        if response.status == 200 and "error" not in response.body:
            return response.body
        message = one_line(str(dig(response.body, "error", "message") or response.body.get("error", "")))
        if response.status == 404:
            raise InputError(f"Ollama has no model {self._name}. Run `ollama pull {self._name}`, or add --pull.")
        if response.status in (401, 403):
            raise InputError(f"Ollama refused access. Run `ollama signin`, or check {self._route.key_name}.")
        if response.status in GATEWAY_GAVE_UP:
            raise Broken(f"HTTP {response.status}: {message}")
        if _OUT_OF_MEMORY.search(message):
            raise OutOfMemory(message)
        if _TOO_LONG.search(message):
            raise TooLong(message)
        if response.status == 429:
            raise RateLimited(f"HTTP 429: {message}", retry_after(response.headers))
        worth_retrying = response.status == 200 or response.status >= 500
        raise (Transient if worth_retrying else RequestError)(f"HTTP {response.status}: {message}")


def _seconds(nanoseconds: object) -> float | None:
    count = positive(nanoseconds)
    return round(count / 1e9, 4) if count else None
