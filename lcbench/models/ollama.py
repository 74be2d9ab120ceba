"""Ollama's native API: its address, its requests, and what it sends back."""

import ipaddress
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import httpx2

from lcbench.common.errors import InputError
from lcbench.common.redaction import redact
from lcbench.common.terminal import note, one_line, stderr, warn
from lcbench.models.base import (
    PRIVATE_ADDRESS,
    TOP_LOGPROBS,
    Call,
    IncompleteReply,
    Loaded,
    Model,
    Modelfile,
    ModelOptions,
    ModelTooLarge,
    OutOfMemory,
    Prompt,
    Reply,
    RequestError,
    ServerInfo,
    TooLong,
    Usage,
    nearest_level,
)
from lcbench.models.chats import read_calls, unread_call
from lcbench.models.failures import GATEWAY_GAVE_UP, Failure, says_too_long
from lcbench.models.http import (
    JsonServer,
    Response,
    checked_vectors,
    dig,
    list_of,
    objects_in,
    positive,
    read_logprobs,
    seconds,
    text_of,
)
from lcbench.models.route import Route, find_route
from lcbench.models.sellers import CLOUD_TAG
from lcbench.models.streams import ABORTED_LOOP, FirstToken, Json, ends_in_a_loop
from lcbench.models.windows import first_window
from lcbench.spec import Thinking

LOAD_SECONDS = 900
PULL_SECONDS = 86_400
CLOUD_URL = "https://ollama.com"
# Copying a value out of the guide is a repeat, which Ollama's defaults and some Modelfiles penalise.
NO_PENALTIES = {"repeat_penalty": 1.0, "presence_penalty": 0.0, "frequency_penalty": 0.0}
_ADDRESS = re.compile(r"(?:(\w+)://)?([^/]*@)?([^/?]*)(.*)", re.S)
_PLAIN_ATTENTION = ("llama", "granite", "smollm3", "qwen2", "qwen3", "qwen3moe")
_NO_EMBEDDINGS = re.compile(r"not support embedding", re.I)
# From this version llama.cpp's server runs the model, and it rounds the window up.
FIRST_WITH_LLAMA_SERVER, WINDOW_STEP = (0, 30), 256
REQUEST_WINDOW_FIX = 'send "options": {"num_ctx": {tokens}} with each request'
SERVER_WINDOW_FIX = "start the server with OLLAMA_CONTEXT_LENGTH={tokens}"


def ollama_route(options: ModelOptions) -> Route:
    # Without OLLAMA_HOST, the key is also meant for Ollama's own service.
    to_cloud = _complete(options.url or "").rstrip("/") == f"{CLOUD_URL}:443"
    default = CLOUD_URL if to_cloud else "127.0.0.1:11434"
    return find_route(options, "OLLAMA_HOST", default, ["OLLAMA_API_KEY"], _complete)


def is_cloud(route: Route) -> bool:
    return f".{route.url.host.rstrip('.')}".endswith(".ollama.com")


@cache
def _complete(address: str) -> str:
    """Read an address as Ollama's envconfig/config.go does."""
    scheme, login, host, path = _ADDRESS.findall(address.strip())[0]
    if not scheme and host.lower() in ("ollama.com", "ollama.com:443"):
        scheme = "https"
    port = usual = {"http": "80", "https": "443"}.get(scheme.lower(), "11434")
    # An IPv6 address has a port only after its brackets.
    if with_port := re.fullmatch(r"(\[.*\]|[^:]*):([^:\]]*)", host):
        host, port = with_port.groups()
    if not (re.fullmatch(r"[0-9]{1,5}", port) and int(port) < 2**16):
        warn(f"The address of Ollama has no valid port, so {usual} is used, as Ollama itself does.")
        port = usual
    host = host.strip("[]")
    with suppress(ValueError):
        host = str(ipaddress.ip_address(host))
    # A server listens on these, and a client can't connect to them everywhere.
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"{scheme or 'http'}://{login}{f'[{host}]' if ':' in host else host}:{port}{path}"


class Ollama(Model):
    def __init__(self, name: str, options: ModelOptions, url: str | None = None, route: Route | None = None) -> None:
        self._name = name
        self._options = options
        self._route = route = route or (Route(httpx2.URL(url)) if url else ollama_route(options))
        unreachable = (
            f"No Ollama server answers at {route.address}. Start it with `ollama serve`, or set {route.url_name}."
        )
        self._server = JsonServer(route.url, unreachable, route.headers)
        address = PRIVATE_ADDRESS if url else route.address
        self._info = ServerInfo("ollama", name, address=address, cuts_from_start=True)

    def describe(self) -> ServerInfo:
        version = text_of(self._server.request("/api/version").body.get("version"))
        shown = self._show() | ({"remote_host": CLOUD_URL} if is_cloud(self._route) else {})
        listed = find_model(self._server.request("/api/tags").body, self._name)
        known = replace(self._info, server_version=version or None)
        self._info = info = read_info(known, shown, listed, self._options.thinking)
        asked = self._options.num_ctx
        if self._has_window:
            info = replace(
                info,
                sizes_window=asked == "auto",
                fixed_window=min(asked, info.advertised_tokens or asked) if isinstance(asked, int) else None,
                window_fix=f"{REQUEST_WINDOW_FIX}, or {info.window_fix}",
            )
        # Thinking loops under greedy decoding, so a model that thinks keeps its own sampling.
        sampling = {"temperature": 0, **(NO_PENALTIES if asked == "auto" else {})}
        self._info = replace(info, sampling={} if info.thinks else sampling)
        return self._info

    @property
    def _has_window(self) -> bool:
        return self._info.cuts_from_start

    def load(self) -> Loaded | None:
        window = first_window(self._info.advertised_tokens) if self._info.sizes_window else None
        try:
            return self.send(Prompt("Hello"), Call(1, LOAD_SECONDS, window)).loaded if self._has_window else None
        except OutOfMemory as error:
            raise ModelTooLarge(f"{self._name} doesn't fit in memory ({error}). Try a smaller --num-ctx.") from None

    def send(self, prompt: Prompt, call: Call) -> Reply:
        response = self._server.request("/api/chat", self.body(prompt, call), call.timeout, gather)
        reply = read_reply(response.body) if response.status == 200 or "error" in response.body else None
        if reply is None:
            raise self._error(response, prompt)
        return replace(reply, loaded=self._loaded(), first_token_seconds=response.first_token_seconds)

    def embed(self, texts: Sequence[str]) -> tuple[list[list[float]], Usage]:
        asked = {"model": self._name, "input": [text_of(text) for text in texts], "truncate": True}
        response = self._server.request("/api/embed", asked, LOAD_SECONDS)
        if response.status == 501 or _NO_EMBEDDINGS.search(str(response.body.get("error"))):
            raise InputError(f"{self._name} gives no embeddings. Use --embedder minilm, or one such as all-minilm.")
        count = positive(self._checked(response).get("prompt_eval_count"))
        usage = Usage(count, 0) if count else Usage()
        return checked_vectors(response.body.get("embeddings"), len(texts), usage), usage

    def cuts_any(self, texts: Sequence[str]) -> bool | None:
        if self._info.billing != "free":
            return None
        asked = {"model": self._name, "input": [text_of(text) for text in texts], "truncate": False}
        response = self._server.request("/api/embed", asked, LOAD_SECONDS)
        return response.status == 400 or not self._checked(response)

    def body(self, prompt: Prompt, call: Call) -> dict[str, Any]:
        options: dict[str, Any] = {"seed": 0, "num_predict": call.max_output, **call.sampling}
        body = {
            "model": self._name,
            "messages": prompt.messages(native=True),
            **prompt.tool_fields(),
            "stream": True,
            "options": options,
        }
        if call.window:
            options["num_ctx"] = call.window
            body |= {"truncate": False, "shift": False}
        elif isinstance(self._options.num_ctx, int):
            options["num_ctx"] = self._options.num_ctx
        if prompt.schema:
            body["format"] = prompt.schema
        if call.logprobs:
            body |= {"logprobs": True, "top_logprobs": TOP_LOGPROBS}
        return body | self._info.thinking_sent

    def compatible_arguments(self) -> tuple[str, ModelOptions, Route]:
        url = self._route.url
        return self._name, self._options, replace(self._route, url=url.copy_with(path=f"{url.path.rstrip('/')}/v1"))

    def unload(self) -> bool:
        if self._has_window:
            with suppress(RequestError):
                self._server.request("/api/generate", {"model": self._name, "keep_alive": 0})
        return self._has_window

    def chat_models(self) -> list[str]:
        """Those that run on this server, smallest first. One that has several names is listed once."""
        found: dict[object, str] = {}
        listed = objects_in(self._checked(self._server.request("/api/tags")).get("models"))
        for entry in sorted(listed, key=lambda entry: positive(entry.get("size")) or 0):
            name = text_of(entry.get("name"))
            shown = self._server.request("/api/show", {"model": name}).body
            # Servers before 0.6.4 list no capabilities. They take a model that pools its tokens for an embedder.
            usual = "embedding" if "pooling_type" in str(shown.get("model_info")) else "completion"
            if read_info(replace(self._info, model=name), shown, entry).billing != "free":
                note(f"{name} runs in Ollama's cloud, and is left out. Name it to have it tested.")
            elif "completion" in (list_of(shown.get("capabilities")) or [usual]):
                found.setdefault(entry.get("digest") or name, name)
        if not found:
            raise InputError(f"Ollama at {self._route.address} has no chat model. Pull one, or name the models.")
        return list(found.values())

    def close(self) -> None:
        self._server.close()

    def _loaded(self) -> Loaded:
        if self._has_window:
            with suppress(RequestError):  # The reply is worth keeping without it.
                return read_loaded(self._server.request("/api/ps").body, self._info)
        return Loaded()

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
        raise self._error(response)

    def _error(self, response: Response, prompt: Prompt | None = None) -> Exception:
        said = redact(str(dig(response.body, "error", "message") or response.body.get("error", "")))[:4000]
        # Once it has begun to stream, Ollama can only put the status in the body.
        status = positive(response.body.get("status")) or response.status
        failure = Failure(status, said, response.headers, prompt, is_free=self._info.billing == "free")
        if response.status == 404:
            return InputError(f"Ollama has no model {self._name}. Run `ollama pull {self._name}`, or add --pull.")
        if "does not support tools" in said:
            return InputError(f"{self._name} takes no tools, as its chat template has none. Choose a model that does.")
        if response.status in (401, 403):
            return InputError(f"Ollama refused access. Run `ollama signin`, or check {self._route.key_name}.")
        if not failure.is_free and response.first_token_seconds is not None:
            return IncompleteReply(f"the reply broke off: {one_line(said)}")
        if response.status not in GATEWAY_GAVE_UP and says_too_long(said) and not failure.lacks_memory:
            return TooLong(one_line(said))
        return failure.error()


def find_model(listing: Json, name: str, digest: str | None = None) -> Json:
    """This model's entry in /api/tags or /api/ps. The latter lists it under whichever of its names loaded it."""
    names, entries = {name.lower(), f"{name.lower()}:latest"}, objects_in(listing.get("models"))
    named = (each for each in entries if names & {text_of(each.get(key)).lower() for key in ("name", "model")})
    return next(named, None) or next((each for each in entries if digest and each.get("digest") == digest), {})


def read_loaded(listing: Json, info: ServerInfo) -> Loaded:
    entry = find_model(listing, info.model, info.digest)
    size = positive(entry.get("size"))
    share = min(1.0, (positive(entry.get("size_vram")) or 0) / size) if size else None
    return Loaded(positive(entry.get("context_length")), size, share)


def read_info(known: ServerInfo, shown: Json, listed: Json, level: Thinking = "default") -> ServerInfo:
    """Add what /api/show and the entry in /api/tags say. It holds on both of Ollama's APIs."""
    # Ollama passes a model with a cloud tag on to its own service, whose description has no `remote_host`.
    is_hosted = shown.get("remote_host") or listed.get("remote_host") or CLOUD_TAG.search(known.model)
    # Cloud and MLX models take other code paths: neither a loaded window nor the usual cuts apply.
    is_mlx = not is_hosted and dig(shown, "details", "format") == "safetensors"
    has_window = not (is_hosted or is_mlx)
    can_think = "thinking" in list_of(shown.get("capabilities"))
    think = _think_value(known.model, shown, level) if can_think and level != "default" else None
    architecture = dig(shown, "model_info", "general.architecture")
    return replace(
        known,
        billing="metered" if is_hosted else "free",
        digest=text_of(listed.get("digest")) or None,
        quantisation=text_of(dig(shown, "details", "quantization_level")) or None,
        advertised_tokens=positive(dig(shown, "model_info", f"{architecture}.context_length")),
        weights_bytes=None if is_hosted else positive(listed.get("size")),
        cache_values=_cache_values(shown.get("model_info")) if has_window else None,
        cuts_from_start=has_window,
        refuses_overflow=is_mlx,
        window_step=WINDOW_STEP if has_window and known.version >= FIRST_WITH_LLAMA_SERVER else 1,
        modelfile=Modelfile(
            dict(re.findall(r"(?m)^(?!stop)(\w+) +(\S+)$", text_of(shown.get("parameters")))),
            sum(len(json.dumps(shown[name])) for name in ("system", "messages") if shown.get(name)),
            len(text_of(shown.get("template")).encode()),
            "vision" in list_of(shown.get("capabilities")),
        ),
        window_fix=SERVER_WINDOW_FIX if has_window else None,
        thinks=can_think and think is not False,
        count_includes_thinking=can_think and think is not False,
        thinking_sent={} if think is None else {"think": think},
    )


def _cache_values(model_info: object) -> int | None:
    """Sliding windows, recurrent layers and latent attention keep far fewer, so only plain architectures count."""
    architecture = dig(model_info, "general.architecture")

    def told(name: str) -> int:
        return positive(dig(model_info, f"{architecture}.{name}")) or 0

    if architecture not in _PLAIN_ATTENTION or told("attention.sliding_window"):
        return None
    head = told("embedding_length") // (told("attention.head_count") or 1)
    lengths = sum(told(f"attention.{part}_length") or head for part in ("key", "value"))
    return told("block_count") * told("attention.head_count_kv") * lengths


def _think_value(name: str, shown: Json, level: Thinking) -> bool | str:
    # Older servers don't list the values.
    usual = ["low", "medium", "high"] if dig(shown, "details", "family") == "gptoss" else [False, True]
    values = list_of(dig(shown, "thinking", "values")) or list_of(usual)
    if level == "off":
        if False in values:
            return False
        warn(f"{name} can't turn thinking off, so it runs at its lowest level.")
    return nearest_level(level.replace("off", "none"), values) or True


def gather(events: Iterable[Json], clock: FirstToken) -> Json:
    """The body that the reply would have had without streaming."""
    written: dict[str, list[str]] = {"content": [], "thinking": []}
    logprobs: list[object] = []
    calls: list[object] = []
    last: Json = {}
    for event in events:
        if last.get("done") is True or "error" in last:
            continue
        last = event
        for kind, pieces in written.items():
            piece = text_of(dig(event, "message", kind))
            pieces.append(clock.see(piece) if event.get("done") is False else piece)
        logprobs += list_of(event.get("logprobs"))
        calls += list_of(dig(event, "message", "tool_calls"))
    done = last.get("done", isinstance(last.get("message"), dict)) is True
    message = {kind: "".join(pieces) for kind, pieces in written.items()} | {"tool_calls": calls}
    return last | {"message": message, "logprobs": logprobs, "done": done}


def read_reply(body: Json) -> Reply | None:
    """None if the body reports an error."""
    text, thinking = text_of(dig(body, "message", "content")), text_of(dig(body, "message", "thinking"))
    aborted = bool(ABORTED_LOOP.search(str(body.get("error"))))
    if unread := unread_call(str(body.get("error"))):
        return Reply(text, thinking=thinking, calls=unread)
    if "error" in body and not aborted:
        return None
    if not (body.get("done") or aborted or ends_in_a_loop(text or thinking)):
        raise IncompleteReply("the reply ended before it was complete")
    read, written, cached = (positive(body.get(f"{n}_count")) for n in ("prompt_eval", "eval", "prompt_eval_cached"))
    return Reply(
        text=text,
        thinking=thinking,
        finish="repetition" if not body.get("done") else "length" if body.get("done_reason") == "length" else "stop",
        usage=Usage(read, written, cache_read=cached),
        load_seconds=seconds(body.get("load_duration"), 10**9),
        read_seconds=seconds(body.get("prompt_eval_duration"), 10**9),
        write_seconds=seconds(body.get("eval_duration"), 10**9),
        logprobs=read_logprobs(body.get("logprobs")),
        calls=read_calls(body.get("message")),
    )
