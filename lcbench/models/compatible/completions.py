"""Reads what an OpenAI-compatible server sends back: replies, token counts and errors."""

import re
from dataclasses import replace
from typing import Any

from lcbench.errors import InputError
from lcbench.models.base import Broken, Finish, NoCredentials, Prompt, Reply, TooLong, Usage
from lcbench.models.compatible.endpoint import Endpoint
from lcbench.models.compatible.stream import split_parts
from lcbench.models.failures import GATEWAY_GAVE_UP, Failure
from lcbench.models.http import Response, dig, positive, read_logprobs, text_of
from lcbench.models.streams import ABORTED_LOOP, ends_in_a_loop
from lcbench.redaction import redact
from lcbench.terminal import one_line

_TOO_LONG = re.compile(
    r"context_length_exceeded|exceed_context_size|maximum (context|model|prompt) length"
    r"|(exceed\w*|greater than|longer than|overflows?) .{0,40}context|context (length|size|window).{0,40} exceed"
    r"|(prompt|input) is too long|input token count.{0,40} exceeds|reduce the length of the (messages|prompt)"
    r"|`inputs` (tokens \+ `max_new_tokens` must be|must have less than)",
    re.I,
)
_NO_QUOTA = re.compile(
    r"insufficient_quota|spend_limit_reached|budget_exceeded|billing_hard_limit|key limit exceeded", re.I
)
_BAD_KEY = re.compile(r"invalid_api_key|(incorrect|invalid|valid) api key|api key not valid", re.I)
_NO_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|not a valid) model|model \S+ (does not exist|not found)|no endpoints found", re.I
)
_BLOCKED = re.compile(r"content_filter|content_policy|content management policy|usage polic|was flagged", re.I)
# OpenAI's answer when thinking has used up a very small limit.
_SPENT = re.compile(r"could not finish the message because max_tokens", re.I)
_INLINE_THINKING = re.compile(r"\s*<think>(.*?)(?:</think>\s*|\Z)", re.S)


def has_failed(response: Response) -> bool:
    return response.status != 200 or bool(_error(response.body))


def complaint(response: Response) -> str:
    """The server's words on an error, with its codes. Pass them through `one_line` to show them."""
    error = _error(response.body) or response.body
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
    said, status, where, route = complaint(response), status_of(response), endpoint.address, endpoint.route
    message, failed = one_line(said), Failure(status, said, response.headers, prompt, is_free)
    if response.first_token_seconds is not None and not is_free:  # What was written may be billed.
        return Broken(f"the reply broke off: {message}", known_usage(response.body))
    if status == 402 or _NO_QUOTA.search(said):
        return InputError(f"The quota at {where} is spent: {message}. Add credit, then run the same command.")
    if status in (429, *GATEWAY_GAVE_UP) or failed.is_crowded or "per min" in said:
        return failed.error()
    if _TOO_LONG.search(said):
        return TooLong(message)
    if failed.blames_schema:
        return failed.error()
    if status == 404 and re.search(r"max.price", str(response.body), re.I):
        return InputError(
            f"No provider at {where} serves {name} at the price that --max-cost counts on. "
            "Give today's price in a --prices file."
        )
    if _NO_MODEL.search(said) or (status == 404 and "model" in said.lower()):
        return InputError(f"{where} has no model {name}: {message}. Check the name.")
    if status in (401, 403) or _BAD_KEY.search(said):
        # The server's words are left out, as they often quote part of the key.
        if endpoint.has_credentials:
            return InputError(f"{where} refused the key (HTTP {status}). Check {route.key_name} and what it may use.")
        return NoCredentials(f"{where} needs a key. Set {route.key_name}.")
    if status in (404, 405) or 300 <= status < 400 or "Unexpected endpoint" in said:
        return InputError(f"{where} has no such API (HTTP {status}). Check {route.url_name}, as most end in /v1.")
    if status == 200:
        return Broken(f"the server reported an error: {message}", known_usage(response.body))
    return failed.error()


def reply_in_error(response: Response) -> Reply | None:
    """Some servers report as an error what is really an outcome."""
    said = complaint(response)
    if response.status in (200, 400, 403) and _BLOCKED.search(said):
        usage = read_usage(response.body) if response.status == 200 else Usage()
        return Reply("", "refused", usage, refusal=one_line(said))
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
    raise Broken("the reply ended before it was complete", known_usage(body))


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
        read_seconds=_seconds(dig(body, "timings", "prompt_ms")),
        write_seconds=_seconds(dig(body, "timings", "predicted_ms")),
        served_by=one_line(text_of(body.get("provider"))) or None,
        logprobs=read_logprobs(dig(body, "choices", 0, "logprobs", "content")),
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


def _seconds(milliseconds: object) -> float | None:
    return round(milliseconds / 1000, 4) if isinstance(milliseconds, int | float) and 0 < milliseconds < 1e12 else None
