"""Gathers the evidence on which `analysis.delivery` decides whether a prompt arrived."""

import threading
from collections.abc import Callable
from dataclasses import replace

from lcbench.analysis.delivery import ceilings, judge
from lcbench.ledger.records import Estimate, Evidence
from lcbench.models.base import Deployment, OutOfMemory, Prompt, Reply, RequestError, TooLong, Transient, Unreachable
from lcbench.runner.meter import PADDING, Meter, Probe, counted


class Witness:
    def __init__(self, deployment: Deployment, count: Probe, ask: Callable[[Prompt], Reply]) -> None:
        """`count` asks the server's tokenizer, if it has one. `ask` sends a prompt for the shortest possible reply."""
        self._deployment = deployment
        self._count = count
        self._ask = ask
        self._meter = Meter(self._probe)
        self._lock = threading.Lock()
        self._calibrated = False
        self._refuses = deployment.refuses_overflow
        # What probing has shown of a window that the server doesn't tell.
        self._window: int | None = None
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
        count = reply.usage.input or 0
        with self._lock:
            told = reply.loaded.window or asked
            # A count past the window proves the window wrong, and one short of the prompt calls it into doubt.
            if told and count > told:
                told = None
            try:
                if count and self._meter.full_counts:
                    if not (told or self._window):
                        self._stretch(prompt, count, reply.usage.output or 0)
                    sent = self._settle(prompt, sent, count, told or self._window)
            except RequestError:
                pass  # the reply is kept, with the evidence there is
            evidence = Evidence(
                sent,
                window=told or self._window,
                full_counts=self._meter.full_counts or sent.basis == "counted",
                refuses_overflow=self._refuses,
                room=self._room,
                pinned=count in self._pinned,
            )
            if judge(evidence, reply.usage) == "whole":
                self._meter.learn(prompt, count)
            return evidence

    def _probe(self, prompt: Prompt) -> int | None:
        try:
            return self._ask(prompt).usage.input
        except TooLong:
            self._refuses = True
        except (OutOfMemory, Unreachable):
            raise
        except RequestError:
            pass  # less is then known about delivery, but the requests themselves may still work
        return None

    def _count_if_possible(self, prompt: Prompt) -> int | None:
        try:
            return self._count(prompt)
        except (TooLong, Transient):
            raise
        except RequestError:
            return None

    def _stretch(self, prompt: Prompt, count: int, written: int) -> None:
        """Send the prompt again, a little longer. If the count doesn't grow, the server is cutting.

        The server has the prompt in its cache, so this is quick unless it did cut.
        """
        if self._refuses or count + written <= self._room or count in self._pinned:
            return
        extra = written + count // 20 + 200  # enough to cover the other trials of this size
        longer = self._probe(replace(prompt, question=prompt.question + PADDING * extra))
        if longer == count:
            self._pinned.add(count)
        elif longer and longer > count:
            self._room = max(self._room, longer)
            if longer < count + extra - 2 and not prompt.history:
                self._window = longer
        elif longer and not prompt.history:
            # The longer prompt was cut to less than this one, so this one was not. Only its reply is in doubt.
            self._pinned.add(longer)
            snug = self._probe(replace(prompt, question=prompt.question + PADDING * max(0, written - 1)))
            self._room = max(self._room, count, snug or 0)

    def _settle(self, prompt: Prompt, sent: Estimate, count: int, window: int | None) -> Estimate:
        """Weigh the prompt when the estimate is too coarse to tell a cut from a fit."""
        at_ceiling = count in ceilings(window) or count in self._pinned
        if at_ceiling and sent.low > (window or count):
            return sent  # plainly cut
        may_overflow = sent.high > window if window else bool(prompt.history) and not self._refuses
        if at_ceiling or may_overflow or count < sent.low:
            return self._meter.weigh(prompt, window or max(count, self._room)) or sent
        return sent
