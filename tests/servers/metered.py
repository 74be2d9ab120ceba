"""What the loopback servers of the paid APIs share: faults, the bill, and requests in flight."""

import json
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from tests.servers.loopback import Drop, Loopback, Sent
from tests.servers.reader import answer, tokenize

EVENT_STREAM = {"Content-Type": "text/event-stream"}
VERTEX_TOKEN = "dummy-vertex-token"


class Rejected(Exception):
    """Raise this with a response, to refuse a request."""


@dataclass
class Written:
    text: str
    thinking: int
    output: int  # thinking included
    cut: bool


@dataclass
class Metered(Loopback):
    """Subclasses implement `route(seen)`, and pass generating requests through `generate`."""

    window: int = 1_000_000
    model: Callable = answer
    delay: float = 0
    fault: Callable = lambda number: None  # from 1; returns a fault's name, or a whole response
    retry_after: float | None = None
    thinking_tokens: int = 0  # spent on each request that leaves thinking on
    counts_tokens: bool = True
    vertex: bool = False
    answers_as: Callable = lambda: None  # the model that a reply names, if that is another

    def __post_init__(self):
        self.questions = []
        self.billed = []
        self.most_in_flight = 0
        self._in_flight = 0
        self._number = 0
        self._cache = set()
        self._lock = threading.Lock()
        self._stopping = threading.Event()

    def stop(self):
        self._stopping.set()
        super().stop()

    def respond(self, seen):
        try:
            return self.route(seen)
        except Rejected as rejection:
            return rejection.args[0]

    def generate(self, body, reply):
        """`reply(fault)` makes the response and adds to the bill, which stands even if the response is lost."""
        started = time.monotonic()
        with self._lock:
            self._number += 1
            number = self._number
            if self.keeps_requests:
                self.questions.append(body)
            self._in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self._in_flight)
        try:
            fault = self.fault(number)
            if isinstance(fault, Sent):
                return fault
            response, cached = reply(fault)
            self._stopping.wait(None if fault == "hang" else max(0, started + self.delay - time.monotonic()))
            self._cache.update(cached)
            if fault in ("hang", "dropped"):
                raise Drop
            return (
                Sent(b"<html>It works!</html>", 200, {"Content-Type": "text/html"}) if fault == "garbage" else response
            )
        finally:
            with self._lock:
                self._in_flight -= 1

    def write(self, text, room, thinks, fault):
        if fault == "thinking_only":
            return Written("", room, room, True)
        if fault in ("empty", "blocked"):
            return Written("", 0, 0, False)
        thinking = min(room, self.thinking_tokens if thinks else 0)
        wanted = tokenize("I can't" if fault == "refused" else self.model(text))
        tokens = wanted[: room - thinking]
        return Written("".join(tokens), thinking, thinking + len(tokens), len(tokens) < len(wanted))

    def bill(self, prompt, output, cache_read=0, cache_write=0):
        """`input` includes cached tokens, and `output` includes thinking."""
        self.billed.append({"input": prompt, "output": output, "cache_read": cache_read, "cache_write": cache_write})


def event(data, name=None):
    return (f"event: {name}\n" * bool(name) + f"data: {json.dumps(data)}\n\n").encode()


def halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]
