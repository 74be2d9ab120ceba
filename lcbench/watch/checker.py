"""Gives each finished request a verdict, as soon as that can be done without getting in the application's way."""

import asyncio
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from lcbench.analysis.delivery import Delivery
from lcbench.ledger.records import Evidence
from lcbench.models.base import Loaded, RequestError
from lcbench.models.failures import says_too_long
from lcbench.watch.embeddings import embedding_delivery, plainly_whole
from lcbench.watch.evidence import by_reading, check_counts, is_refused, measure_speed, refusal, without_probes
from lcbench.watch.log import Log
from lcbench.watch.overlap import History
from lcbench.watch.pending import PendingRequest, ProbeResults
from lcbench.watch.proxy import Exchange
from lcbench.watch.rendering import by_rendering, can_render, check_template, fits, needs_template_check
from lcbench.watch.reply import AppReply, read_reply
from lcbench.watch.rereading import LEAST_TOKENS, Speed
from lcbench.watch.servers import Probes, Served, Servers, WouldEvict
from lcbench.watch.traffic import Interrupted, Load, Traffic, remember
from lcbench.watch.verdict import bare_verdict, verdict_of

MOST_WAITING, MOST_WAITING_BYTES = 256, 64_000_000
LONGEST_SPEED_PROBE = 8192


@dataclass
class _Model:
    """What the requests to one model on one server have shown."""

    served: Served
    load: Load
    history: History = field(default_factory=History)
    untimed: PendingRequest | None = None  # the latest request whose timing can't be read without the model's speed


class DeliveryChecker:
    def __init__(self, servers: Servers, traffic: Traffic, log: Log) -> None:
        self._servers, self._traffic, self._log = servers, traffic, log
        self._models: dict[tuple[str, str], _Model] = {}
        self._probed: dict[tuple[object, str], ProbeResults] = {}
        self._arriving: dict[asyncio.Task[None], int] = {}  # with the bytes that each one holds
        self._waiting: deque[PendingRequest] = deque()
        self._changed = asyncio.Event()
        self._is_ending = False
        self._may_probe = True
        self._prober = asyncio.create_task(self._probe_the_waiting())

    @property
    def pending(self) -> int:
        return len(self._arriving) + len(self._waiting)

    @contextmanager
    def follow(self, exchange: Exchange) -> Iterator[None]:
        """Spans a request. Only at its start can it be seen whether the model had to be loaded for it."""
        model = self._models.get(exchange.load.model)
        is_known = model and model.served.is_ollama and not exchange.request.embeds
        unloaded = asyncio.create_task(self._servers.is_unloaded(model.served)) if model and is_known else None
        try:
            yield
        finally:
            pending = PendingRequest(exchange, AppReply(), Served(exchange.upstream))
            if len(self._arriving) >= MOST_WAITING or sum(self._arriving.values()) > MOST_WAITING_BYTES:
                self._record(pending, "unverified", "too many requests were waiting for a verdict")
            else:
                task = asyncio.create_task(self._receive(pending, unloaded, list(self._arriving)[-1:]))
                self._arriving[task] = exchange.size + len(exchange.reply)
                task.add_done_callback(self._arriving.pop)

    async def finish(self) -> None:
        """Judge what is left. The application has ended, so a probe may now take the cache or load a model again."""
        await asyncio.gather(*self._arriving)
        self._is_ending = True
        by_load = sorted(self._waiting, key=lambda p: (not self._traffic.has_settings_of(p.exchange.load), _key(p)))
        self._waiting = deque(by_load)
        self._changed.set()
        await self._prober
        for (_, name), model in self._models.items():
            if self._may_probe and (pending := model.untimed):
                await self._traffic.wait_for_a_pause()
                longest = min(LONGEST_SPEED_PROBE, pending.reply.count or 0, (pending.window or 0) // 2)
                probes = Probes(self._servers, pending.served, pending.exchange, may_read=True)
                with suppress(RequestError, Interrupted):
                    if speed := await measure_speed(probes, max(longest, LEAST_TOKENS)):
                        self._log.speeds[name] = speed

    def stop_probing(self) -> None:
        self._may_probe = False
        self._traffic.interrupt()

    async def _receive(
        self, pending: PendingRequest, unloaded: "asyncio.Task[bool] | None", before: list["asyncio.Task[None]"]
    ) -> None:
        exchange = pending.exchange
        try:
            if exchange.request.model and exchange.status in (200, 400, 500):
                pending.served = await self._servers.describe(exchange)
                pending.window = await self._window(pending)
                pending.probed = self._probed.get(_key(pending)) or remember(
                    self._probed, _key(pending), ProbeResults()
                )
            pending.reply = await asyncio.to_thread(
                read_reply, exchange.request, bytes(exchange.reply), exchange.encoding
            )
            exchange.reply.clear()
            if before:  # Each prompt is compared with those that the server had read before it.
                await asyncio.wait(before)
            await self._compare(pending, is_reloaded=bool(unloaded and await unloaded))
            self._judge_at_once(pending)
        except Exception as error:
            self._record_fault(pending, error)
        while len(self._waiting) > MOST_WAITING or sum(map(_size, self._waiting)) > MOST_WAITING_BYTES:
            self._settle(self._waiting.popleft(), None, "the application left no pause for a probe")
        self._changed.set()

    async def _window(self, pending: PendingRequest) -> int | None:
        if not pending.served.is_ollama:
            return pending.served.info.loaded.window
        load = pending.exchange.load
        loaded = await self._servers.loaded(pending.served, load) or Loaded()
        # A later request with other settings may have had the model reloaded.
        is_own = self._traffic.current(load) is load
        return (loaded.window if is_own else None) or pending.served.window_asked(pending.request)

    async def _compare(self, pending: PendingRequest, *, is_reloaded: bool) -> None:
        exchange, reply, load = pending.exchange, pending.reply, pending.exchange.load
        if pending.request.embeds or not pending.request.body:
            return
        model = self._models.get(load.model) or remember(self._models, load.model, _Model(pending.served, load))
        if is_reloaded or (pending.served.is_ollama and model.load is not load):
            model.history.note("reloaded")
        model.load = load
        if exchange.status != 200 or reply.error:
            return
        model.served = pending.served
        pending.overlap = overlap = await asyncio.to_thread(model.history.add, exchange.number, pending.request)
        load.has_useful_cache = not (pending.is_at_a_ceiling and self._traffic.latest is load)
        name, is_cold = load.model[1], overlap.since == "reloaded"
        if is_cold and reply.count and reply.read_seconds and name not in self._log.speeds:
            self._log.speeds[name] = Speed(reply.count, reply.read_seconds, 0)
        is_timed = reply.read_seconds and (reply.cached or name in self._log.speeds)
        if overlap.common > 4 * LEAST_TOKENS and not is_timed and pending.served.info.billing == "free":
            model.untimed = pending

    def _judge_at_once(self, pending: PendingRequest) -> None:
        exchange, request, reply = pending.exchange, pending.request, pending.reply
        is_free = pending.served.info.billing == "free"
        if says_too_long(reply.error):
            self._record(pending, "too_long", "the server refused it for its length")
        elif _has_failed(pending):
            may_be_length = pending.served.is_ollama and not (exchange.fault or request.embeds)
            if may_be_length and pending.window and pending.bounds.high > pending.window:
                self._waiting.append(pending)
            else:
                self._settle(pending, None, "")
        elif not (request.body and reply.done):
            self._record(pending, "unverified", "the application hung up, or the request or its reply can't be read")
        elif request.embeds and plainly_whole(pending):
            self._record(pending, "whole", "")
        elif not request.embeds and (found := without_probes(pending))[1] and not needs_template_check(pending):
            self._settle(pending, found[0], "the reply's length is not known")
        elif is_free and (pending.served.is_ollama or not request.embeds):
            self._waiting.append(pending)
        else:
            self._settle(pending, None, "this server's counts can't tell, and it is not known to be free to probe")

    async def _probe_the_waiting(self) -> None:
        while self._waiting or not self._is_ending:
            self._changed.clear()
            if pending := await self._take_next():
                await self._probe(pending)
            elif not self._is_ending:
                await self._changed.wait()

    def _may_read(self, pending: PendingRequest) -> bool:
        """A reading takes the cache, so it waits for the end, unless the cache is of no use or the queue is long."""
        is_crowded = 2 * len(self._waiting) > MOST_WAITING or 2 * sum(map(_size, self._waiting)) > MOST_WAITING_BYTES
        return self._is_ending or is_crowded or not pending.exchange.load.has_useful_cache

    async def _take_next(self) -> PendingRequest | None:
        """The oldest request whose probes would cause no reload."""
        not_loaded = set()
        for pending in list(self._waiting):
            if _key(pending) in not_loaded or (pending.needs_reading and not self._may_read(pending)):
                continue
            if not self._is_ending and pending.served.is_ollama:
                loaded = await self._servers.loaded(pending.served, pending.exchange.load)
                if not loaded or (pending.window and loaded.window not in (None, pending.window)):
                    not_loaded.add(_key(pending))
                    continue
            if any(pending is other for other in self._waiting):  # It may have been pushed out in the meantime.
                return pending
        return None

    async def _probe(self, pending: PendingRequest) -> None:
        may_read = self._may_read(pending)
        self._waiting = deque(other for other in self._waiting if other is not pending)
        probes = None
        try:
            if not self._may_probe:
                raise RequestError("watch was stopped")
            # The name may have been given to a cloud model since, or the server may have been restarted.
            served = await self._servers.describe(pending.exchange, afresh=pending.needs_reading)
            if served.info.billing != "free":
                raise RequestError("this server may be paid for")
            pending.served, probes = served, Probes(self._servers, served, pending.exchange, may_read=may_read)
            loaded = served.is_ollama and await probes.loaded()
            if loaded and pending.window and loaded.window not in (None, pending.window):
                raise RequestError("the server's window has changed")
            await self._judge_by_probes(pending, probes)
        except WouldEvict:
            pending.needs_reading = True
            self._waiting = deque(sorted([pending, *self._waiting], key=lambda each: each.exchange.number))
        except Interrupted:
            self._waiting.appendleft(pending)
            if self._may_probe:
                await self._traffic.wait_for_a_pause()
        except RequestError as error:
            self._settle(pending, None, f"it could not be probed: {error}")
        except Exception as error:
            self._record_fault(pending, error)
        if probes and probes.has_read and (model := self._models.get(pending.exchange.load.model)):
            model.history.note("other_request")

    async def _judge_by_probes(self, pending: PendingRequest, probes: Probes) -> None:
        request = pending.request
        if request.embeds:
            delivery = await embedding_delivery(pending, probes)
            return self._record(pending, delivery, "the server ignores `truncate`" * (delivery == "unverified"))
        if pending.served.is_ollama and not pending.window:
            if not await probes.loaded():
                await check_counts(pending, probes)  # This loads the model.
            pending.window = (await probes.loaded() or Loaded()).window
        if _has_failed(pending):
            may_fit = await can_render(pending, probes) and await fits(probes, request.messages, request.chat.tools)
            is_open = not may_fit and await refusal(pending, probes)
            if is_open and is_refused(pending, await probes.repeat(reads=False, truncate=False)):
                return self._record(pending, "too_long", f"it overflowed, and got status {pending.exchange.status}")
            return self._settle(pending, None, "")
        if needs_template_check(pending):
            await check_template(pending, probes)
        evidence: Evidence | None
        evidence, is_settled = without_probes(pending)
        if not is_settled:
            evidence = None
            # A count that is too low for the words is not explained by a prompt that fits.
            is_too_low = 0 < (pending.reply.count or 0) < pending.bounds.low <= pending.bounds.high <= pending.room
            if pending.served.is_ollama and pending.window and not is_too_low and await can_render(pending, probes):
                evidence = await by_rendering(pending, probes, pending.window)
        return self._settle(pending, evidence or await by_reading(pending, probes), "the server's counts can't tell")

    def _settle(self, pending: PendingRequest, evidence: Evidence | None, why_unverified: str) -> None:
        exchange = pending.exchange
        if _has_failed(pending):
            if (
                pending.window
                and pending.bounds.low > pending.window
                and not (exchange.fault or pending.request.embeds)
            ):
                return self._record(pending, "too_long", f"it overflowed, and got status {exchange.status}")
            # The server's own words may quote the prompt, so they are left to the application.
            return self._record(
                pending, "failed", exchange.fault or f"the server sent an error, with status {exchange.status}"
            )
        if pending.request.embeds:
            return self._record(pending, "unverified", why_unverified)
        is_unchecked = not evidence and needs_template_check(pending)
        evidence = evidence or without_probes(pending)[0]
        delivery = pending.delivery(evidence)
        if delivery == "whole" and is_unchecked:
            delivery = "unverified"
        if delivery == "whole" and pending.request.chat.has_other_parts and pending.served.info.billing == "free":
            delivery, why_unverified = "unverified", "it has files or stored turns, which the server may have ignored"
        verdict = verdict_of(pending, delivery, evidence, why_unverified if delivery == "unverified" else "")
        return self._log.add(verdict, pending)

    def _record(self, pending: PendingRequest, delivery: Delivery, detail: str) -> None:
        self._log.add(verdict_of(pending, delivery, None, detail), pending)

    def _record_fault(self, pending: PendingRequest, error: Exception) -> None:
        """One strange request must not end the judging of the others, nor show its text in a traceback."""
        self._log.add(
            bare_verdict(pending, "unverified", f"lcbench failed to judge it ({type(error).__name__})"), pending
        )


def _has_failed(pending: PendingRequest) -> bool:
    return bool(pending.exchange.fault or pending.reply.error or (pending.exchange.status or 200) != 200)


def _key(pending: PendingRequest) -> tuple[tuple[str, str], str]:
    return pending.exchange.load.model, pending.exchange.load.settings


def _size(pending: PendingRequest) -> int:
    return pending.exchange.size + len(pending.reply.text)
