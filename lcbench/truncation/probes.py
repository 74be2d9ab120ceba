"""Gathers the evidence on which `analysis.delivery` decides whether a prompt arrived."""

import threading
from collections.abc import Callable
from dataclasses import replace

from lcbench.errors import LcbenchError
from lcbench.ledger.records import Estimate, Evidence
from lcbench.models.base import Deployment, OutOfMemory, Prompt, Reply, RequestError, TooLong, Transient, Unreachable
from lcbench.truncation.delivery import ceilings, judge
from lcbench.truncation.estimates import Meter, Probe, counted


class Witness:
    def __init__(self, deployment: Deployment, count: Probe, ask: Callable[[Prompt], Reply]) -> None:
        """`count` asks the server's tokenizer, if it has one. `ask` sends a prompt for the shortest possible reply."""
        self._deployment = deployment
        self._count = count
        self._ask = ask
        self._meter = Meter(self._probe)
        self._lock = threading.Lock()
        self._calibrated = False
        # What probing has shown of a window that the server doesn't tell.
        self._room = 0
        self._pinned: set[int] = set()

    def expect(self, prompt: Prompt) -> Estimate:
        if not self._calibrated and (tokens := self._count_if_possible(prompt)):
            return counted(tokens)
        with self._lock:
            if not self._calibrated:
                self._meter.calibrate(prompt, self._deployment.loaded.window)
                self._calibrated = True
            return self._meter.estimate(prompt)

    def examine(self, prompt: Prompt, sent: Estimate, reply: Reply, asked: int | None) -> Evidence:
        """`asked` is the window that the request asked for, which stands in where the server tells none."""
        count, written = reply.usage.input or 0, reply.usage.output or 0
        window = reply.loaded.window or asked
        if window and count > window:  # then the window was misreported
            window = None
        with self._lock:
            overflowed = False
            try:
                if count and self._meter.full_counts:
                    if not (window or self._deployment.refuses_overflow):
                        overflowed = self._stretch(prompt, count, written)
                    sent = self._settle(prompt, sent, count, window)
            except (RequestError, LcbenchError):
                pass  # the reply is kept, with the evidence there is
            evidence = Evidence(
                sent,
                window=window,
                full_counts=self._meter.full_counts or sent.basis == "counted",
                refuses_overflow=self._deployment.refuses_overflow,
                room=self._room,
                pinned=count in self._pinned and not (sent.basis == "weighed" and sent.low <= count < self._room),
                reply_overflows=overflowed,
            )
            if judge(evidence, reply.usage) == "whole":
                self._meter.learn(prompt, count)
            return evidence

    def _probe(self, prompt: Prompt) -> int | None:
        try:
            return self._ask(prompt).usage.input
        except (OutOfMemory, Unreachable):
            raise
        except RequestError:
            return None  # less is then known about delivery, but the requests themselves may still work

    def _count_if_possible(self, prompt: Prompt) -> int | None:
        try:
            return self._count(prompt)
        except (TooLong, Transient):
            raise
        except RequestError:
            return None

    def _stretch(self, prompt: Prompt, count: int, written: int) -> bool:
        """Send the prompt again, a little longer, and return whether its reply can't have fitted.

        If the count doesn't grow, the server is cutting. Unless it is, it has the prompt cached, so this is quick.
        """
        needed = count + written - 1
        if max(needed, count + 1) <= self._room or count in self._pinned:
            return False
        # At first by enough to cover the other trials of this size.
        longer = self._count_padded(prompt, written + count // 20 + 200)
        if longer == count:
            self._pinned.add(count)
            return False
        if needed > self._room:
            self._count_padded(prompt, needed - count)
        return needed > self._room

    def _count_padded(self, prompt: Prompt, tokens: int) -> int | None:
        try:
            count = self._ask(replace(prompt, question=prompt.question + self._meter.padding(tokens))).usage.input
        except TooLong:
            return None
        if count is None:
            raise RequestError("the server gave no count")
        self._room = max(self._room, count)
        return count

    def _settle(self, prompt: Prompt, sent: Estimate, count: int, window: int | None) -> Estimate:
        """Weigh the prompt when the estimate is too coarse to tell a cut from a fit."""
        at_ceiling = count in ceilings(window) or count in self._pinned
        if at_ceiling and sent.low > (window or count):
            return sent  # plainly cut
        may_overflow = sent.high > window if window else bool(prompt.history) and not self._deployment.refuses_overflow
        if at_ceiling or may_overflow or count < sent.low:
            return self._meter.weigh(prompt, window or max(count, self._room)) or sent
        return sent
