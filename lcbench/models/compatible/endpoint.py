"""The address of an OpenAI-compatible server, and what comes back from it: replies, token counts and errors."""

import ipaddress
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from lcbench.common.errors import InputError
from lcbench.common.redaction import redact
from lcbench.common.terminal import one_line
from lcbench.models.base import (
    Finish,
    IncompleteReply,
    ModelOptions,
    NoCredentials,
    Prompt,
    Reply,
    ServerInfo,
    TooLong,
    Usage,
    as_text,
)
from lcbench.models.chats import read_calls, unread_call
from lcbench.models.failures import GATEWAY_GAVE_UP, Failure, says_too_long
from lcbench.models.http import (
    Gather,
    JsonServer,
    Response,
    dig,
    list_of,
    objects_in,
    positive,
    read_logprobs,
    seconds,
    text_of,
)
from lcbench.models.route import Route, find_route
from lcbench.models.sellers import seller_of
from lcbench.models.streams import ABORTED_LOOP, FirstToken, Json, ends_in_a_loop

OPENAI_URL = "https://api.openai.com/v1"
_PRIVATE_NAME = re.compile(r"^[^.]+$|\.(localhost|local|lan|internal|svc|home\.arpa)$")
_NO_QUOTA = re.compile(
    r"insufficient_quota|spend_limit_reached|budget_exceeded|billing_hard_limit|key limit exceeded", re.I
)
_BAD_KEY = re.compile(r"invalid_api_key|(incorrect|invalid|valid) api key|api key not valid", re.I)
_NO_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|not a valid) model|model \S+ (does not exist|not found)|no endpoints found for",
    re.I,
)
_BLOCKED = re.compile(r"content_(filter|policy)|content management|usage polic|was flagged|guardrail|moderation", re.I)
_ABOUT_THE_KEY = re.compile(r"key|token|auth|credential", re.I)
# OpenAI's answer when thinking has used up a very small limit.
_SPENT = re.compile(r"could not finish the message because max_tokens", re.I)
_INLINE_THINKING = re.compile(r"\s*<think>(.*?)(?:</think>\s*|\Z)", re.S)


def openai_route(options: ModelOptions) -> Route:
    return find_route(options, "OPENAI_BASE_URL", OPENAI_URL, ["OPENAI_API_KEY"])


def known_at(route: Route, name: str) -> ServerInfo:
    """What follows from the address alone."""
    try:
        is_private = not ipaddress.ip_address(route.url.host).is_global
    except ValueError:
        is_private = bool(_PRIVATE_NAME.search(route.url.host))
    if is_private:
        return ServerInfo("openai", name, "unknown", address=route.address)
    from genai_prices.data import providers

    price_list = next((provider.id for provider in providers if re.match(provider.api_pattern, route.address)), None)
    return ServerInfo("openai", name, "metered", price_list, route.address)


def behind_gateway(known: ServerInfo) -> ServerInfo:
    """A gateway on the user's own network pays the seller of a model that it can't run itself."""
    seller = seller_of(known.model) if known.billing == "unknown" else None
    return replace(known, billing="metered", price_list=seller.price_list) if seller else known


class Endpoint:
    def __init__(self, route: Route) -> None:
        if route.address == OPENAI_URL and not route.key:
            raise NoCredentials(f"Set {route.url_name} to your server's address, or {route.key_name} to use OpenAI.")
        url = route.url
        self.route, self.address = route, route.address
        self.has_credentials = bool(route.key or url.userinfo or url.query)
        self._base = url.raw_path.decode().partition("?")[0].rstrip("/")
        self._query = url.query.decode()
        self._server = JsonServer(
            url.copy_with(raw_path=b"/", fragment=None),
            f"No server answers at {self.address}. Start it, or check {route.url_name}.",
            route.headers,
        )

    def request(self, path: str, body: object = None, timeout: float = 30, gather: Gather | None = None) -> Response:
        """A request to the compatible API."""
        response = self._server.request(self._target(self._base + path), body, timeout, gather)
        # LiteLLM reports the cost of a reply that isn't streamed in a header.
        if isinstance(usage := response.body.get("usage"), dict):
            with suppress(KeyError, ValueError):
                usage.setdefault("cost", float(response.headers["x-litellm-response-cost"]))
        return response

    def native(self, path: str, body: object = None, *, model: str | None = None) -> dict[str, Any]:
        """Ask the server's own API, which sits beside /v1. Empty where it has no such route."""
        target = self._target(self._base.removesuffix("/v1") + path, f"model={quote(model)}" if model else "")
        try:
            response = self._server.request(target, body)
        except IncompleteReply:  # a web page, or a gateway that hangs up on other routes
            return {}
        return response.body if response.status == 200 else {}

    def close(self) -> None:
        self._server.close()

    def _target(self, path: str, extra: str = "") -> str:
        query = "&".join(filter(None, (self._query, extra)))
        return f"{path}?{query}" if query else path


def gather(events: Iterable[Json], clock: FirstToken) -> Json:
    """The body that the reply would have had without streaming. A reply in one piece is returned as it is."""
    written: dict[str, list[str]] = {"content": [], "reasoning_content": [], "reasoning": [], "refusal": []}
    logprobs: list[object] = []
    calls: list[Json] = []
    body: Json = {}
    choice: Json = {"finish_reason": None}
    streamed = False
    for event in events:
        body |= {name: value for name, value in event.items() if value}
        piece = dig(event, "choices", 0)
        choice |= {name: value for name in ("finish_reason", "error") if (value := dig(piece, name))}
        if not isinstance(delta := dig(piece, "delta"), dict):
            continue
        streamed = True
        if isinstance(delta.get("content"), list):
            delta = dict(zip(("content", "reasoning"), split_parts(delta["content"]), strict=True))
        for kind, pieces in written.items():
            if kind in delta:
                pieces.append(clock.see(text_of(delta[kind])))
        logprobs += list_of(dig(piece, "logprobs", "content"))
        for part in objects_in(delta.get("tool_calls")):
            # Only a call's first part has its name. The index is no guide, since some servers give all calls the same.
            if (name := dig(part, "function", "name")) or not calls:
                calls.append({"id": part.get("id"), "function": {"name": name, "arguments": ""}})
            given = dig(part, "function", "arguments")
            calls[-1]["function"]["arguments"] += clock.see(
                text_of(as_text(given) if isinstance(given, dict) else given)
            )
    if not streamed:
        return body
    if choice["finish_reason"] is None:
        body.pop("usage", None)  # The counts so far are not the bill.
    message = {kind: "".join(pieces) for kind, pieces in written.items()} | {"tool_calls": calls}
    return body | {"choices": [choice | {"message": message, "logprobs": {"content": logprobs}}], "streamed": True}


def split_parts(parts: list[object]) -> tuple[str, str]:
    """The answer and the thinking in content that is a list of parts, as Mistral's is."""
    thoughts = [dig(part, "thinking", 0, "text") or dig(part, "thinking") for part in parts]
    return "".join(text_of(dig(part, "text")) for part in parts), "".join(map(text_of, thoughts))


def has_failed(response: Response) -> bool:
    return response.status != 200 or bool(_error(response.body))


def complaint(body: Json) -> str:
    """The server's words on an error, with its codes. Pass them through `one_line` to show them."""
    error = _error(body) or body
    if not isinstance(error, dict):
        return redact(str(error))[:4000]
    words = error.get("message") or error.get("detail") or ""
    # OpenRouter wraps the words of the provider that it called.
    codes = [
        dig(error, "metadata", "raw"),
        error.get("param"),
        error.get("code") or "",
        error.get("type"),
        dig(error, "details", "error_code"),
    ]
    told = ", ".join(dict.fromkeys(code for code in codes if code and isinstance(code, str)))
    return redact(str(words))[:4000] + (f" ({redact(told)[:4000]})" if told else "")


def status_of(response: Response) -> int:
    """Once it has sent its headers, a server can only put the status in the body."""
    return (response.status == 200 and positive(dig(_error(response.body), "code"))) or response.status


def failure(
    response: Response, endpoint: Endpoint, name: str, prompt: Prompt | None = None, *, is_free: bool = False
) -> Exception:
    said, status, where, route = complaint(response.body), status_of(response), endpoint.address, endpoint.route
    message, failed = one_line(said), Failure(status, said, response.headers, prompt, is_free)
    if response.first_token_seconds is not None and not is_free:  # What was written may be billed.
        return IncompleteReply(f"the reply broke off: {message}", known_usage(response.body))
    if status == 402 or _NO_QUOTA.search(said):
        return InputError(f"The quota at {where} is spent: {message}. Add credit, then run the same command.")
    if status in (429, *GATEWAY_GAVE_UP) or failed.is_crowded or failed.lacks_memory or "per min" in said:
        return failed.error()
    if says_too_long(said):
        return TooLong(message)
    if failed.blames_schema:
        return failed.error()
    if status == 404 and re.search(r"max.price", str(response.body), re.I):
        return InputError(
            f"No provider at {where} serves {name} at the price that --max-cost counts on. "
            "Give today's price in a --prices file."
        )
    # An API that explains itself in a sentence is there, and has another objection, such as a data policy.
    explains = isinstance(_error(response.body), dict) and len(said.split()) > 6
    if _NO_MODEL.search(said) or (status == 404 and "model" in said.lower() and "polic" not in said):
        return InputError(f"{where} has no model {name}: {message}. Check the name.")
    if explains and status in (403, 404) and not (_ABOUT_THE_KEY.search(said) or "/v1" in said):
        return InputError(f"{where} turned the request down (HTTP {status}): {message.rstrip('.')}.")
    if status in (401, 403) or _BAD_KEY.search(said):
        # The server's words are left out, as they often quote part of the key.
        if endpoint.has_credentials:
            return InputError(f"{where} refused the key (HTTP {status}). Check {route.key_name} and what it may use.")
        return NoCredentials(f"{where} needs a key. Set {route.key_name}.")
    if status in (404, 405) or 300 <= status < 400 or "Unexpected endpoint" in said:
        return InputError(f"{where} has no such API (HTTP {status}). Check {route.url_name}, as most end in /v1.")
    if status == 200:
        return IncompleteReply(f"the server reported an error: {message}", known_usage(response.body))
    return failed.error()


def reply_in_error(response: Response) -> Reply | None:
    """Some servers report as an error what is really an outcome."""
    said = complaint(response.body)
    if response.status in (200, 400, 403) and _BLOCKED.search(said):
        usage = read_usage(response.body) if response.status == 200 else Usage()
        return Reply("", "refused", usage, refusal=one_line(said))
    if unread := unread_call(said):
        return Reply("", calls=unread)
    if ABORTED_LOOP.search(said):
        return _reply(response.body, "repetition")
    return Reply("", "length") if _SPENT.search(said) else None


def read_reply(body: dict[str, Any]) -> Reply:
    choice = dig(body, "choices", 0)
    message, reason = dig(choice, "message"), dig(choice, "finish_reason")
    if refusal := text_of(dig(message, "refusal")) or ("content_filter" if reason == "content_filter" else ""):
        return replace(_reply(body, "refused"), refusal=one_line(refusal))
    if isinstance(message, dict) and choice.get("finish_reason", "") not in (None, "error", "abort"):
        cut = reason in ("length", "model_length", "max_tokens")
        return _reply(body, "length" if cut else "repetition" if reason == "repetition" else "stop")
    aborted = _reply(body, "repetition")
    if reason is None and ends_in_a_loop(aborted.text or aborted.thinking):
        return aborted
    raise IncompleteReply("the reply ended before it was complete", known_usage(body))


def _reply(body: dict[str, Any], finish: Finish) -> Reply:
    message, served = dig(body, "choices", 0, "message"), text_of(body.get("model"))
    text, thinking = _split_content(dig(message, "content"))
    return Reply(
        text=text,
        thinking=text_of(dig(message, "reasoning_content")) or text_of(dig(message, "reasoning")) or thinking,
        finish=finish,
        usage=read_usage(body),
        # Some builds of llama.cpp name the model by its path.
        model_version=one_line(re.split(r"[/\\]", served)[-1] if served.endswith(".gguf") else served) or None,
        read_seconds=seconds(dig(body, "timings", "prompt_ms"), 1000),
        write_seconds=seconds(dig(body, "timings", "predicted_ms"), 1000),
        served_by=one_line(text_of(body.get("provider"))) or None,
        logprobs=read_logprobs(dig(body, "choices", 0, "logprobs", "content")),
        calls=read_calls(message),
    )


def read_usage(body: dict[str, Any]) -> Usage:
    def count(*path: str) -> int | None:
        return positive(dig(body, "usage", *path))

    read = count("prompt_tokens_details", "cached_tokens") or count("prompt_cache_hit_tokens")
    read = read or positive(dig(body, "timings", "cache_n"))
    written = count("prompt_tokens_details", "cache_write_tokens") or count("cache_creation_input_tokens")
    prompt, output = count("prompt_tokens"), count("completion_tokens")
    cached = (read or 0) + (written or 0)
    if cached > (prompt or 0):  # the gateway left them out
        prompt = (prompt or 0) + cached
    if prompt:
        # Some count thinking in the total only.
        output = positive(max(output or 0, (count("total_tokens") or 0) - prompt))
    return Usage(prompt, output, count("completion_tokens_details", "reasoning_tokens"), read, written, _cost(body))


def _cost(body: dict[str, Any]) -> float | None:
    """With the user's own key for a provider, OpenRouter's `cost` is only its fee, and the provider bills the rest."""
    cost, upstream = (
        float(value) if type(value) in (int, float) and 0 <= value < 10**9 else None
        for value in (dig(body, "usage", "cost"), dig(body, "usage", "cost_details", "upstream_inference_cost"))
    )
    is_byok = dig(body, "usage", "is_byok")
    if cost == 0 and is_byok is None and not body.get("provider"):
        return None  # Gateways other than OpenRouter report 0 where they don't know the price.
    if cost is None or not (is_byok or (is_byok is None and (upstream or 0) > cost)):
        return cost
    return cost + upstream if upstream else None


def known_usage(body: dict[str, Any]) -> Usage | None:
    usage = read_usage(body)
    return usage if usage.input or usage.usd else None


def _error(body: dict[str, Any]) -> Any:
    return body.get("error") or dig(body, "choices", 0, "error")


def _split_content(content: object) -> tuple[str, str]:
    """The answer, and any thinking that the server left in with it."""
    if isinstance(content, list):
        return split_parts(content)
    text = text_of(content)
    inline = _INLINE_THINKING.match(text)
    return (text[inline.end() :], inline[1].strip()) if inline else (text, "")
