"""Reads the token counts out of the copy of a reply, streamed or not."""

import json
import zlib
from contextlib import suppress
from dataclasses import dataclass

from lcbench.models.base import Broken
from lcbench.models.http import dig, positive, text_of
from lcbench.models.streams import Json, read_events
from lcbench.truncation.watch.requests import AppRequest

MOST_BYTES = 32_000_000  # A larger request or reply is passed on without being read.
# A reply's end, and the marks around thinking and tool calls, take tokens that the text doesn't show.
_UNSEEN_TOKENS = 16


@dataclass(frozen=True)
class AppReply:
    done: bool = False
    error: str = ""
    count: int | None = None  # the server's count of the prompt
    written: tuple[int, int] = (0, 0)  # the fewest and the most tokens that the reply can have had
    has_thinking: bool = False
    text: str = ""


def read_reply(request: AppRequest, content: bytes, encoding: str) -> AppReply:
    events: list[Json] = []
    with suppress(Broken, zlib.error):  # A reply that broke off is read as far as it goes.
        if encoding.lower() in ("gzip", "deflate"):
            content = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(content, MOST_BYTES)
        for event in read_events([content]):
            events.append(event)

    def last(*path: str | int) -> object:
        return next(filter(None, (dig(event, *path) for event in reversed(events))), None)

    parts = [
        dig(event, "choices", 0, "delta") or dig(event, "choices", 0, "message") or event.get("message") or event
        for event in events
    ]
    texts = [text_of(dig(part, "content") or dig(part, "response")) for part in parts]
    thoughts = [text_of(dig(p, "thinking") or dig(p, "reasoning") or dig(p, "reasoning_content")) for p in parts]
    calls = [json.dumps(call) for part in parts if (call := dig(part, "tool_calls"))]
    finish = last("choices", 0, "finish_reason") or last("done")
    if written := positive(last("eval_count") or last("usage", "completion_tokens")):
        # The count of several choices is their sum, though each had a window to itself.
        bounds = (written if request.body.get("n") in (None, 1) else 0, written)
    else:
        pieces = list(filter(None, [*texts, *thoughts, *calls]))
        most = sum(map(_most_tokens, pieces)) + _UNSEEN_TOKENS * (1 + len(calls))
        most = min(most, request.reply_limit or most)
        bounds = (min(len(pieces), most), most)
    return AppReply(
        done=bool(finish),
        error=str(last("error") or "")[:4000],
        count=positive(last("prompt_eval_count") or last("usage", "prompt_tokens")),
        written=bounds,
        has_thinking=any(thoughts),
        text="".join([*texts, *calls]),
    )


def _most_tokens(piece: str) -> int:
    # Servers stream a token at a time, but hold some back while they may be part of a character or a stop word.
    is_one_word = piece.isascii() and len(piece) <= 16 and piece.strip().isalpha()
    return min(len(piece), 2) if is_one_word else len(piece.encode())
