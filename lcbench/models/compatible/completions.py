"""Reads what an OpenAI-compatible server sends back: replies, token counts and errors."""

import re
from typing import Any

from lcbench.errors import InputError
from lcbench.models.base import Broken, NoCredentials, RateLimited, Reply, RequestError, TooLong, Transient, Usage
from lcbench.models.compatible.endpoint import Endpoint
from lcbench.models.http import GATEWAY_GAVE_UP, Response, dig, positive, retry_after, text_of
from lcbench.terminal import one_line

_TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum (context|model|prompt) length"
    r"|(exceed\w*|greater than|longer than|overflows?) .{0,40}context|context (length|size|window).{0,40} exceed"
    r"|(prompt|input) is too long|input token count.{0,40} exceeds|reduce the length of the (messages|prompt)"
    r"|`inputs` (tokens \+ `max_new_tokens` must be|must have less than)",
    re.I,
)
_NO_QUOTA = re.compile(r"insufficient_quota|budget_exceeded|billing_hard_limit|key limit exceeded", re.I)
_BAD_KEY = re.compile(r"invalid_api_key|(incorrect|invalid|valid) api key|api key not valid", re.I)
_NO_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|not a valid) model|model \S+ (does not exist|not found)|no endpoints found", re.I
)
_BLOCKED = re.compile(r"content_filter|content_policy|content management policy|usage polic|was flagged", re.I)
# OpenAI's answer when thinking has used up a very small limit.
_SPENT = re.compile(r"could not finish the message because max_tokens", re.I)
_WINDOW = re.compile(r"maximum context length is (\d{1,9})")
_PROMPT = re.compile(r"(\d{1,9}) (?:in the messages|of text input|input tokens)")
_INLINE_THINKING = re.compile(r"\s*<think>(.*?)(?:</think>\s*|\Z)", re.S)


def has_failed(response: Response) -> bool:
    return response.status != 200 or bool(_error(response.body))


def complaint(response: Response) -> str:
    """The server's words on an error, with its codes. Not yet safe to show."""
    error = _error(response.body) or response.body
    if not isinstance(error, dict):
        return str(error)[:4000]
    words = error.get("message") or error.get("detail") or ""
    # OpenRouter wraps the words of the provider that it called.
    codes = [dig(error, "metadata", "raw"), error.get("param"), error.get("code") or "", error.get("type")]
    told = ", ".join(dict.fromkeys(code for code in codes if code and isinstance(code, str)))
    return f"{str(words)[:4000]} ({told[:4000]})" if told else str(words)[:4000]


def failure(response: Response, endpoint: Endpoint, name: str) -> RequestError | InputError:
    said = complaint(response)
    message = one_line(said)
    # Once it has sent its headers, a gateway can only put the status in the body.
    inner = positive(dig(_error(response.body), "code")) if response.status == 200 else None
    status, where, route = inner or response.status, endpoint.address, endpoint.route
    if status == 402 or _NO_QUOTA.search(said):
        return InputError(f"The quota at {where} is spent: {message}. Add credit, then run the same command.")
    if status == 429 and "request too large" not in said.lower():
        return RateLimited(f"HTTP 429: {message}", retry_after(response.headers))
    if status in GATEWAY_GAVE_UP:
        return Broken(f"HTTP {status}: {message}")
    if _TOO_LONG.search(said):
        return TooLong(message)
    if _NO_MODEL.search(said) or (status == 404 and "model" in said.lower()):
        return InputError(f"{where} has no model {name}: {message}. Check the name.")
    if status in (401, 403) or _BAD_KEY.search(said):
        # The server's words are left out, as they often quote part of the key.
        if endpoint.has_credentials:
            return InputError(f"{where} refused the key (HTTP {status}). Check {route.key_name} and what it may use.")
        return NoCredentials(f"{where} needs a key. Set {route.key_name}.")
    if status in (404, 405) or 300 <= status < 400 or "Unexpected endpoint" in said:
        return InputError(f"{where} has no such API (HTTP {status}). Check {route.url_name}, as most end in /v1.")
    if response.status == 200:
        return Broken(f"the server reported an error: {message}", known_usage(response.body))
    if status >= 500 and status != 501:
        return Transient(f"HTTP {status}: {message}", retry_after(response.headers))
    return RequestError(f"HTTP {status}: {message}")


def reply_in_error(response: Response) -> Reply | None:
    """Some servers report as an error what is really an outcome."""
    said = complaint(response)
    if response.status in (200, 400, 403) and _BLOCKED.search(said):
        usage = read_usage(response.body) if response.status == 200 else Usage()
        return Reply("", "refused", usage, refusal=one_line(said))
    return Reply("", "length") if _SPENT.search(said) else None


def room_left(response: Response) -> int | None:
    """The longest reply that would fit, when the prompt fits alone and the server added the two up."""
    said = complaint(response)
    window, prompt = _WINDOW.search(said), _PROMPT.search(said)
    return positive(int(window[1]) - int(prompt[1])) if window and prompt else None


def read_reply(body: dict[str, Any]) -> Reply:
    choice = dig(body, "choices", 0)
    message, reason = dig(choice, "message"), dig(choice, "finish_reason")
    refusal = text_of(dig(message, "refusal")) or ("content_filter" if reason == "content_filter" else "")
    if not refusal and (not isinstance(message, dict) or choice.get("finish_reason", "") in (None, "error", "abort")):
        raise Broken("the reply ended before it was complete", known_usage(body))
    text, thinking = _split_content(dig(message, "content"))
    served = text_of(body.get("model"))
    return Reply(
        text=text,
        thinking=text_of(dig(message, "reasoning_content")) or text_of(dig(message, "reasoning")) or thinking,
        finish="refused" if refusal else "length" if reason in ("length", "model_length", "max_tokens") else "stop",
        refusal=one_line(refusal),
        usage=read_usage(body),
        # Some builds of llama.cpp name the model by its path.
        model_version=one_line(re.split(r"[/\\]", served)[-1] if served.endswith(".gguf") else served) or None,
        read_seconds=_seconds(dig(body, "timings", "prompt_ms")),
        write_seconds=_seconds(dig(body, "timings", "predicted_ms")),
    )


def read_usage(body: dict[str, Any]) -> Usage:
    def count(*path: str) -> int | None:
        return positive(dig(body, "usage", *path))

    read = count("prompt_tokens_details", "cached_tokens") or count("prompt_cache_hit_tokens")
    written = count("prompt_tokens_details", "cache_write_tokens") or count("cache_creation_input_tokens")
    prompt, output = count("prompt_tokens"), count("completion_tokens")
    cached = (read or 0) + (written or 0)
    if cached > (prompt or 0):  # the gateway left them out
        prompt = (prompt or 0) + cached
    if prompt:
        # Some count thinking in the total only.
        output = positive(max(output or 0, (count("total_tokens") or 0) - prompt))
    return Usage(prompt, output, count("completion_tokens_details", "reasoning_tokens"), read, written)


def known_usage(body: dict[str, Any]) -> Usage | None:
    usage = read_usage(body)
    return usage if usage.input else None


def _error(body: dict[str, Any]) -> Any:
    return body.get("error") or dig(body, "choices", 0, "error")


def _split_content(content: object) -> tuple[str, str]:
    """The answer, and any thinking that the server left in with it."""
    if isinstance(content, list):
        thoughts = [dig(part, "thinking", 0, "text") or dig(part, "thinking") for part in content]
        return "".join(text_of(dig(part, "text")) for part in content), "".join(map(text_of, thoughts))
    text = text_of(content)
    inline = _INLINE_THINKING.match(text)
    return (text[inline.end() :], inline[1].strip()) if inline else (text, "")


def _seconds(milliseconds: object) -> float | None:
    return round(milliseconds / 1000, 4) if isinstance(milliseconds, int | float) and 0 < milliseconds < 1e12 else None
