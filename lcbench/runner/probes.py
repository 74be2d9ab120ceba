"""Sends extra prompts for the token counts on which `delivery` decides."""

import json
import math
import random
import string
import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol

from lcbench.analysis.delivery import ceilings, weigh_evidence
from lcbench.common.errors import InputError, LcbenchError
from lcbench.ledger.records import Estimate, Evidence
from lcbench.models.base import (
    LINES_A_PAGE,
    OutOfMemory,
    Prompt,
    Reply,
    RequestError,
    ServerInfo,
    TooLong,
    Transient,
    Turn,
    Unreachable,
    as_text,
    tool_use,
)
from lcbench.runner.estimates import (
    HIGHEST_RATIO,
    LOWEST_RATIO,
    PADDING,
    TOKENS_PER_TURN,
    Calibration,
    counted,
    guess,
)

SAMPLE_CHARACTERS = 1200
TEMPLATE_TOKENS = 1000
SMALL_ROOM = 1024
PART_TOKENS = 24
SYSTEM_TOKENS = 100  # A few words in a system message add fewer than this.


class Server(Protocol):
    """The part of a client that probing needs."""

    info: ServerInfo

    def count(self, prompt: Prompt) -> int | None: ...

    def probe(self, prompt: Prompt, window: int | None) -> Reply: ...


class Prober:
    """The sender calls `expect` before each request, and `examine` with its reply."""

    def __init__(self, server: Server, window: int | None = None) -> None:
        self.window = window  # the one that is loaded, which probes ask for too, so that they cause no reload
        self._server = server
        self._lock = threading.Lock()
        self._tried_calibration = self._has_checked_tools = False
        self._calibration: Calibration | None = None
        self._piece_counts: dict[int, int] = {}
        # Of a window that the server doesn't report: the most that it has held, and counts that padding didn't raise.
        self._room = 0
        self._pinned: set[int] = set()
        self._hides_cached = False  # its counts of long prompts leave out cached tokens, whatever short ones showed
        self._cold_counts: set[int] = set()  # low counts that a reading without the cache has confirmed

    def expect(self, prompt: Prompt) -> Estimate:
        if self._server.info.is_function:
            return guess(prompt)
        with self._lock:
            if prompt.tools and not self._has_checked_tools and self._server.info.billing == "free":
                self._check_template()
                self._has_checked_tools = True
        if not self._tried_calibration and (tokens := self._count_if_possible(prompt)):
            return counted(tokens)
        with self._lock:
            if not self._tried_calibration:
                self._calibration = self._calibrate(prompt)
                self._tried_calibration = True
        return self._calibration.estimate(prompt) if self._calibration else guess(prompt)

    def recounted(self, prompt: Prompt, reply: Reply) -> Reply:
        """With the prompt's own count, where the reply's is known to be something else. The prompt is cached by now.

        Ollama runs a model that thinks twice when it has a schema, and counts the thinking as part of the prompt.
        A reply that the server aborted has no counts at all.
        """
        usage, info = reply.usage, self._server.info
        ran_twice = prompt.schema and reply.thinking and usage.input and info.count_includes_thinking
        if not (ran_twice or (reply.finish == "repetition" and not usage.input and info.billing == "free")):
            return reply
        try:
            own = self._probe(replace(prompt, schema=None))
        except (RequestError, LcbenchError):
            own = None
        thinking = max(0, (usage.input or 0) - (own or usage.input or 0))
        return replace(reply, usage=replace(usage, input=own, output=(usage.output or 0) + thinking or None))

    def examine(self, prompt: Prompt, sent: Estimate, reply: Reply, asked: int | None) -> Evidence:
        """`asked` is the window that the request asked for, which stands in where the server reports none."""
        count, written = reply.usage.input or 0, reply.usage.output or 0
        window, refuses = reply.loaded.window or asked, self._server.info.refuses_overflow
        with self._lock:
            calibration, overflowed = self._calibration, False
            # A tokenizer gives at most a token a byte. A server may add its template, and the schema.
            most = (
                2 * sent.high
                if sent.basis == "counted"
                else guess(prompt).high + (calibration.template if calibration else TEMPLATE_TOKENS)
            )
            most += len(json.dumps(prompt.schema)) + TEMPLATE_TOKENS if prompt.schema else 0
            try:
                # Where the prompt surely overflows, a low count needs no other explanation.
                if 0 < count < sent.low <= (window or sent.low) and self._has_full_counts(sent):
                    self._check_low_count(prompt, count)
                if 0 < count <= min(most, window or most) and calibration and self._has_full_counts(sent):
                    if not (window or refuses):
                        overflowed = self._find_room(calibration, prompt, count, written)
                    if self._is_too_coarse(prompt, sent, count, window):
                        # A count that is far too low may be all that the server really holds, whatever its window.
                        room = max(count, min(window, SMALL_ROOM)) if window and count < sent.low else window
                        sent = self._count_in_pieces(calibration, prompt, room or max(count, self._room), count) or sent
            except (RequestError, LcbenchError):
                pass  # the reply is kept, with the evidence that there is
            evidence = Evidence(
                sent,
                window=window,
                full_counts=self._has_full_counts(sent),
                refuses_overflow=refuses,
                room=self._room,
                pinned=count in self._pinned and not (sent.basis == "weighed" and sent.low <= count < self._room),
                reply_overflows=overflowed,
                spare_room=self._server.info.spare_room(window),
                # A count that stops growing is the one sign that a gateway passes on what the model read.
                unconfirmed=self._server.info.is_gateway and not self._pinned,
                most=most,
                observable=not self._server.info.is_function,
            )
            if calibration and weigh_evidence(replace(evidence, unconfirmed=False), reply) == "whole":
                self._calibration = calibration.refined(prompt, count)
            return evidence

    def _has_full_counts(self, sent: Estimate) -> bool:
        return not self._hides_cached and (
            self._calibration.full_counts if self._calibration else sent.basis == "counted"
        )

    def _check_low_count(self, prompt: Prompt, count: int) -> None:
        """A cache hit must never pass for a cut, so the prompt is counted again with a start that is in no cache."""
        if count not in self._cold_counts:
            cold = self._probe(replace(prompt, system=nonce() + prompt.system, schema=None)) or 0
            self._hides_cached = cold > count + SYSTEM_TOKENS
            self._cold_counts.add(count)

    def _check_template(self) -> None:
        """A part that the chat template leaves out is missing from every count alike, so no later one would show it."""

        def count(system: str = "", tools: str = "", calls: str = "", results: str = "") -> int | None:
            use = tool_use(1, "read", as_text({"page": f"a{calls}"}), f"a{results}")
            tool = {"name": "read", "description": f"a{tools}", "parameters": {"type": "object", "properties": {}}}
            history = (Turn("user", nonce()), *use, Turn("assistant", "a"))
            prompt = Prompt("?", system=nonce() + system, history=history, tools=(tool,), may_call=True)
            return self._count_if_possible(prompt) or self._probe(prompt)

        parts = {
            "system": "the system prompt",
            "tools": "tool definitions",
            "calls": "tool calls",
            "results": "tool results",
        }
        bare, padding = count(), PADDING * PART_TOKENS
        # One probe is enough where nothing is missing.
        if not bare or (count(**dict.fromkeys(parts, padding)) or math.inf) > bare + (len(parts) - 0.5) * PART_TOKENS:
            return
        if lost := [
            words for part, words in parts.items() if (count(**{part: padding}) or math.inf) < bare + PART_TOKENS / 2
        ]:
            raise InputError(
                f"The chat template of {self._server.info.model} leaves out {' and '.join(lost)}, so the model would "
                "never see them. Give it a template that writes them."
            )

    def _count_if_possible(self, prompt: Prompt) -> int | None:
        try:
            return self._server.count(prompt)
        except (TooLong, Transient):
            raise
        except RequestError:
            return None

    def _probe(self, prompt: Prompt) -> int | None:
        try:
            return self._server.probe(prompt, self.window).usage.input
        except (OutOfMemory, Unreachable):
            raise
        except RequestError:
            return None  # less is then known about delivery, but the requests themselves may still work

    def _calibrate(self, prompt: Prompt) -> Calibration | None:
        """Measure the chat template and a sample of this prompt's own text, trusting no count that may be of a cut."""
        text = prompt.context or "\n".join(message["content"] for message in prompt.messages())
        window = self._server.info.loaded.window
        length = min(SAMPLE_CHARACTERS, window or SAMPLE_CHARACTERS)
        # A random start is in no cache, whose tokens some servers leave out of their counts.
        bare = self._probe(Prompt(nonce()))
        while bare and length >= 50:
            sample = nonce() + text[-length:]
            count = self._probe(Prompt(sample))
            longer = self._probe(Prompt(sample + PADDING * 8)) if count else None
            if count and longer and longer != count and not {count, longer} & ceilings(window):
                ratio = (count - bare) / len(text[-length:])
                if not LOWEST_RATIO <= ratio <= HIGHEST_RATIO:
                    return None
                template, measured = max(0, bare - len(nonce().split())), min(length, len(prompt.context))
                tool_tokens = self._tool_tokens() if prompt.context_in == "tool" else (0, 0)
                return Calibration(
                    ratio, template, measured, longer > count, max(1.0, (longer - count) / 8), tool_tokens
                )
            length //= 2  # the sample may have been cut
        return None

    def _tool_tokens(self) -> tuple[int, int]:
        """From what the same few lines count for as two tool results, and as three."""
        added = []
        for pages in (2, 3):
            plain = Prompt("?", nonce() + "\n\n" + "\n".join(["a"] * pages * LINES_A_PAGE) + "\n\n")
            counts = self._probe(replace(plain, context_in="tool")), self._probe(plain)
            if not (counts[0] and counts[1]):
                return 0, 0
            added.append(counts[0] - counts[1])
        # Never negative, so that a template that leaves out tool results is seen to lose text.
        page = max(0, added[1] - added[0])
        return max(0, added[0] - 2 * page), page

    def _find_room(self, calibration: Calibration, prompt: Prompt, count: int, written: int) -> bool:
        """Send the prompt again, a little longer, and return whether its reply can't have fitted.

        If the count doesn't grow, the server is cutting. Unless it is, it has the prompt cached, so this is quick.
        """

        def count_padded(tokens: int) -> int | None:
            padded = replace(prompt, question=prompt.question + calibration.padding(tokens))
            try:
                longer = self._server.probe(padded, self.window).usage.input
            except TooLong:
                return None
            if longer is None:
                raise RequestError("the server gave no count")
            if longer < count // 2:
                self._hides_cached = True
                raise RequestError("the server's count leaves out cached tokens")
            self._room = max(self._room, longer)
            return longer

        needed = count + written - 1
        if max(needed, count + 1) <= self._room or count in self._pinned:
            return False
        # The first try is long enough to cover the other trials of this size.
        if count_padded(written + count // 20 + 200) == count:
            self._pinned.add(count)
            return False
        if needed > self._room:
            # Padding is exact only to a token or two, so it is measured on a shorter try before the last one.
            short = max(0, needed - count - 3)
            if (reached := count_padded(short) if short else count) and count + short - 3 <= reached < needed:
                count_padded(short + needed - reached)
        return needed > self._room

    def _is_too_coarse(self, prompt: Prompt, sent: Estimate, count: int, window: int | None) -> bool:
        """Whether the estimate can't tell a cut from a fit."""
        if count in ceilings(window) or count in self._pinned:
            return sent.low <= (window or count)
        may_overflow = (
            sent.high > window
            if window
            else bool(prompt.history or prompt.pages) and not self._server.info.refuses_overflow
        )
        return may_overflow or count < sent.low

    def _count_in_pieces(self, calibration: Calibration, prompt: Prompt, room: int, kept: int) -> Estimate | None:
        """Count almost exactly, in pieces that each fit `room` tokens twice over. It costs a second reading."""
        # A template may add a system message of its own to a prompt that has none.
        if prompt.system_text and not prompt.system:
            prompt = replace(prompt, system=prompt.context[0], context=prompt.context[1:])
        if not (bare := self._probe(Prompt(".", system=prompt.system, tools=prompt.tools))):
            return None
        total, pieces = bare - 1, 0
        waiting = list(_pieces(prompt, max(20, int((room * 0.45 - bare) / calibration.ratio))))
        while waiting:
            piece = waiting.pop()
            key = hash((piece.question, piece.system, piece.history))
            count = self._piece_counts.get(key) or self._probe(piece)
            # Ollama drops a turn that doesn't fit beside the others, and then counts only what is left.
            longest = max((len(turn.all_text) for turn in piece.history), default=0) * calibration.ratio
            if count and count + longest < room and count not in {kept, *ceilings(room)}:
                self._piece_counts[key] = count
                total += count - bare + (0 if piece.history else 1)
                pieces += 1
            elif len(halves := list(_pieces(piece, len(piece.question) // 2))) > 1 and not piece.history:
                waiting += halves
            else:
                return None
        # Tokens can merge, and templates can trim, where two pieces meet.
        return calibration.with_tool_calls(Estimate(total, total - pieces - 1, total + pieces + 1, "weighed"), prompt)


def nonce() -> str:
    return " ".join(random.SystemRandom().choices(string.ascii_uppercase, k=3)) + " "


def _pieces(prompt: Prompt, characters: int) -> Iterator[Prompt]:
    empty = Prompt(".", system=prompt.system, tools=prompt.tools)
    start, size = 0, 0
    for index, turn in enumerate(prompt.history, 1):
        size += len(turn.all_text) + 4 * TOKENS_PER_TURN
        if index == len(prompt.history) or (turn.role == "assistant" and not turn.calls and size > characters // 2):
            yield replace(empty, history=prompt.history[start:index])
            start, size = index, 0
    for text in (prompt.context, prompt.question):
        start = 0
        while start < len(text):
            end = start + max(10, characters)
            if end < len(text):
                # Tokenizers split after a line break, and before a space.
                line, space = text.rfind("\n", start, end) + 1, text.rfind(" ", start, end)
                end = next(place for place in (line, space, end) if place > start)
            yield replace(empty, question=text[start:end])
            start = end
