"""Reads the counts, the timings and the ending of a reply, in any of the formats, streamed or not."""

import json
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from lcbench.models.base import IncompleteReply
from lcbench.models.compatible.endpoint import complaint
from lcbench.models.http import dig, objects_in, positive, seconds, text_of
from lcbench.models.streams import Json, read_events
from lcbench.watch.request import MOST_BYTES, AppRequest

# A reply's end, and the marks around thinking and tool calls, take tokens that the text doesn't show.
_UNSEEN_TOKENS = 16
_RESPONSE_ENDINGS = ("completed", "incomplete")


@dataclass(frozen=True)
class AppReply:
    done: bool = False
    error: str = ""
    count: int | None = None  # the server's count of the prompt
    cached: int | None = None  # how much of that it says that it reused
    written: tuple[int, int] = (0, 0)  # the fewest and the most tokens that the reply can have had
    read_seconds: float | None = None
    write_seconds: float | None = None
    has_thinking: bool = False
    text: str = ""


def read_reply(request: AppRequest, content: bytes, encoding: str) -> AppReply:
    events: list[Json] = []
    with suppress(IncompleteReply, zlib.error):  # A reply that broke off is read as far as it goes.
        if encoding.lower() in ("gzip", "deflate"):
            content = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(content, MOST_BYTES)
        for event in read_events([content]):
            events.append(event)
    return reply_of(request, events)


def reply_of(request: AppRequest, events: list[Json]) -> AppReply:
    # The first and last events of the Messages and Responses APIs wrap a whole reply.
    wrapped = (
        dig(event, "message" if event.get("type") == "message_start" else "response") or event for event in events
    )
    bodies = [body if isinstance(body, dict) else event for body, event in zip(wrapped, events, strict=True)]

    def last(*paths: str) -> object:
        found = (dig(body, *path.split(".")) for path in paths for body in reversed(bodies))
        return next((value for value in found if value is not None), None)

    def count(*paths: str) -> int | None:
        return next(filter(None, (positive(last(path)) for path in paths)), None)

    pieces = [piece for body in bodies for piece in _pieces(body) if piece[1]]
    if written := count("eval_count", "usage.completion_tokens", "usage.output_tokens"):
        # The count of several choices is their sum, though each had a window to itself.
        bounds = (written if request.body.get("n") in (None, 1) else 0, written)
    else:
        most = sum(_most_in_piece(text) + _UNSEEN_TOKENS * (kind == "call") for kind, text in pieces) + _UNSEEN_TOKENS
        most = 0 if request.embeds else min(most, request.reply_limit or most)
        bounds = (min(len(pieces), most), most)
    # Anthropic's count leaves out what was read from the cache or written to it.
    parts = ("usage.input_tokens", "usage.cache_read_input_tokens", "usage.cache_creation_input_tokens")
    cached = last(
        "prompt_eval_cached_count",
        "timings.cache_n",
        "usage.prompt_tokens_details.cached_tokens",
        "usage.input_tokens_details.cached_tokens",
        "usage.cache_read_input_tokens",
        "usage.prompt_cache_hit_tokens",
    )
    failures = [body for body in bodies if body.get("error") or "error" in (body.get("type"), body.get("object"))]
    return AppReply(
        done=any(map(_is_ending, bodies)),
        error=(complaint(failures[-1]) or "an error") if failures else "",
        count=count("prompt_eval_count", "usage.prompt_tokens") or sum(count(part) or 0 for part in parts) or None,
        cached=0 if cached == 0 else positive(cached),
        written=bounds,
        read_seconds=seconds(last("prompt_eval_duration"), 10**9) or seconds(last("timings.prompt_ms"), 1000),
        write_seconds=seconds(last("eval_duration"), 10**9) or seconds(last("timings.predicted_ms"), 1000),
        has_thinking=any(kind == "thinking" for kind, _ in pieces),
        text="".join(text for kind, text in pieces if kind != "thinking"),
    )


def _is_ending(body: Json) -> bool:
    reasons = (dig(body, "choices", 0, "finish_reason"), body.get("stop_reason"), dig(body, "delta", "stop_reason"))
    vectors = (body.get("embeddings"), body.get("embedding"), dig(body, "data", 0, "embedding"))
    return any((body.get("done"), *reasons, *vectors)) or body.get("status") in _RESPONSE_ENDINGS


def _pieces(body: Json) -> Iterator[tuple[str, str]]:
    """What the model wrote: text, thinking and calls. A stream of the Responses API repeats it all at its end."""
    choice = dig(body, "choices", 0)
    whole = dig(choice, "delta") or dig(choice, "message") or choice or body.get("message") or body.get("delta") or body
    items = objects_in(body.get("output"))
    blocks = [block for holder in (body, *items) for block in objects_in(holder.get("content"))]
    for part in (whole, body.get("content_block"), *items, *blocks):
        yield "thinking", text_of(dig(part, "thinking") or dig(part, "reasoning") or dig(part, "reasoning_content"))
        yield "text", "".join(text_of(dig(part, name)) for name in ("content", "response", "text", "partial_json"))
        if call := dig(part, "tool_calls") or (dig(part, "type") in ("tool_use", "function_call") and part):
            yield "call", json.dumps(call)


def _most_in_piece(piece: str) -> int:
    # Servers stream a token at a time, but hold some back while they may be part of a character or a stop word.
    is_one_word = piece.isascii() and len(piece) <= 16 and piece.strip().isalpha()
    return min(len(piece), 2) if is_one_word else len(piece.encode())
