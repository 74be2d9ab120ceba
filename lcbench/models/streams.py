"""Splits a streamed reply into JSON objects, and holds what every provider reads from them in the same way."""

import json
import re
import time
from collections.abc import Iterable, Iterator
from typing import Any

from lcbench.models.base import IncompleteReply

Json = dict[str, Any]
ABORTED_LOOP = re.compile(r"token repeat limit", re.I)
_REPEATS = 10  # Ollama aborts after more than 30.
_LONGEST_TOKEN = 64


class FirstToken:
    """Times the first text or thinking of a streamed reply. Make it just before sending the request."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self.seconds: float | None = None

    def see(self, text: str) -> str:
        if text and self.seconds is None:
            self.seconds = round(time.monotonic() - self._started, 4)
        return text


def read_events(chunks: Iterable[bytes]) -> Iterator[Json]:
    """The objects of server-sent events, of JSON lines, or of one plain JSON document, whichever was sent."""
    # An object may take several lines. One that never parses is an error, as skipping it would lose text.
    held: list[bytes] = []
    is_event = False
    for line in _lines(chunks):
        name, _, data = line.partition(b":")
        if name == b"data":
            line, is_event = data.strip(), True
        elif name == b"error":  # Older builds of llama.cpp report an error in a field of their own.
            line = b'{"error":%b}' % data
        elif name in (b"event", b"id", b"retry") or line.startswith(b":"):
            continue
        if not line or line == b"[DONE]":
            if held and is_event:
                yield _whole(held)
                held = []
        elif not held and (event := parse_object(line)) is not None:
            yield event
        else:
            held.append(line)
    if held:
        yield _whole(held)


def parse_object(content: bytes) -> Json | None:
    try:
        parsed = json.loads(content)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None


def ends_in_a_loop(text: str) -> bool:
    """A server that aborts a loop may just end its stream. Only the text tells that from a proxy that gave up."""
    tail = "".join(text[-4 * _REPEATS * _LONGEST_TOKEN :].split())
    if len(text) - len(text.rstrip()) >= _REPEATS:
        return True
    return bool(tail) and any(tail.endswith(tail[-size:] * _REPEATS) for size in range(1, _LONGEST_TOKEN + 1))


def _whole(lines: list[bytes]) -> Json:
    event = parse_object(b"\n".join(lines))
    if event is None:
        raise IncompleteReply("the server's reply is not a JSON object")
    return event


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    unfinished: list[bytes] = []
    for chunk in chunks:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            yield b"".join([*unfinished, end]).strip()
            unfinished = []
        unfinished.append(rest)
    yield b"".join(unfinished).strip()
