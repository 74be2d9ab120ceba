"""Puts a reply together from the events of Claude's stream."""

from collections.abc import Iterable
from typing import Any

from lcbench.models.base import Broken, Finish, Reply, Usage
from lcbench.models.http import dig, positive, text_of
from lcbench.models.streams import FirstToken
from lcbench.terminal import one_line

_FINISHES: dict[str, Finish] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refused",
}


def read_reply(events: Iterable[object], clock: FirstToken) -> Reply:
    written: dict[str, list[str]] = {"text": [], "thinking": []}
    counts: dict[str, Any] = {}
    version = ending = None
    for event in events:
        if dig(event, "type") == "error":
            raise Broken(f"the reply broke off: {one_line(text_of(dig(event, 'error', 'message')))}")
        version = version or dig(event, "message", "model")
        told = dig(event, "message", "usage") or dig(event, "usage")
        if isinstance(told, dict):
            counts |= {name: count for name, count in told.items() if count is not None}
        piece = dig(event, "content_block") or dig(event, "delta")
        for kind, pieces in written.items():
            pieces.append(clock.see(text_of(dig(piece, kind))))
        if dig(piece, "stop_reason"):
            ending = piece
    if ending is None:
        # The counts so far leave out the output, so they are not the bill.
        raise Broken("the reply ended before it was complete")

    text, usage, reason = "".join(written["text"]), _usage(counts), text_of(ending["stop_reason"])
    finish = _FINISHES.get(reason)
    if finish is None:
        raise Broken(f"the reply stopped early ({one_line(reason)})", usage)
    if finish == "stop" and not (text.strip() or any(written["thinking"])):
        raise Broken("the reply was empty", usage)
    category = text_of(dig(ending, "stop_details", "category"))
    return Reply(
        text=text,
        finish=finish,
        usage=usage,
        thinking="".join(written["thinking"]),
        refusal=one_line(category or reason) if finish == "refused" else "",
        model_version=one_line(text_of(version)) or None,
        first_token_seconds=clock.seconds,
    )


def _usage(counts: dict[str, Any]) -> Usage:
    uncached, read, written, output = (
        positive(counts.get(f"{name}_tokens")) or 0
        for name in ("input", "cache_read_input", "cache_creation_input", "output")
    )
    if not uncached + read + written:
        return Usage()
    thinking = positive(dig(counts, "output_tokens_details", "thinking_tokens"))
    return Usage(uncached + read + written, output, thinking, cache_read=read, cache_write=written)
