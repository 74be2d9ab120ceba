"""Gives each finished request a verdict: at once where its counts tell, and otherwise when the application pauses."""

import asyncio
import re
from collections import deque
from dataclasses import replace

from lcbench.ledger.records import Evidence
from lcbench.models.base import Loaded, RequestError
from lcbench.truncation.delivery import Delivery
from lcbench.truncation.watch.evidence import Case, Habits, without_probes
from lcbench.truncation.watch.probing import with_probes
from lcbench.truncation.watch.proxy import Exchange
from lcbench.truncation.watch.replies import AppReply, read_reply
from lcbench.truncation.watch.requests import full_name
from lcbench.truncation.watch.servers import Served, Servers
from lcbench.truncation.watch.traffic import Interrupted, Traffic, remember
from lcbench.truncation.watch.verdicts import Log, verdict_of

MOST_WAITING, MOST_WAITING_BYTES = 256, 64_000_000
_TOO_LONG = re.compile(
    r"exceed.{0,60}context|context.length.exceed|maximum context|(longer|greater) than.{0,30}context"
    r"|(prompt|input).{0,40}too long",
    re.I,
)


class Judge:
    def __init__(self, servers: Servers, traffic: Traffic, log: Log) -> None:
        self._servers = servers
        self._traffic = traffic
        self._log = log
        self._habits: dict[tuple[str, str, str], Habits] = {}
        self._reading: dict[asyncio.Task[None], int] = {}  # with the bytes that each one holds
        self._waiting: deque[Case] = deque()
        self._changed = asyncio.Event()
        self._is_ending = False
        self._may_probe = True
        self._prober = asyncio.create_task(self._probe_in_pauses())

    @property
    def pending(self) -> int:
        return len(self._reading) + len(self._waiting)

    def submit(self, exchange: Exchange) -> None:
        case = Case(exchange, AppReply(), Served(exchange.upstream))
        if len(self._reading) >= MOST_WAITING or sum(self._reading.values()) > MOST_WAITING_BYTES:
            self._record(case, "unverified", "too many requests were waiting for a verdict")
            return
        task = asyncio.create_task(self._read(case))
        self._reading[task] = exchange.size + len(exchange.reply)
        task.add_done_callback(self._reading.pop)

    async def finish(self) -> None:
        """Judge what is left. The application has ended, so a probe may now load a model again."""
        await asyncio.gather(*self._reading)
        self._is_ending = True
        self._waiting = deque(
            sorted(self._waiting, key=lambda case: (not self._traffic.is_current(case.request), _key(case)))
        )
        self._changed.set()
        await self._prober

    def stop_probing(self) -> None:
        self._may_probe = False
        self._traffic.interrupt()

    async def _read(self, case: Case) -> None:
        try:
            await self._judge_at_once(case)
        except Exception as error:
            self._record_fault(case, error)
        while len(self._waiting) > MOST_WAITING or sum(map(_size, self._waiting)) > MOST_WAITING_BYTES:
            self._settle(self._waiting.popleft(), None, "the application left no pause for a probe")
        self._changed.set()

    async def _judge_at_once(self, case: Case) -> None:
        exchange, request = case.exchange, case.request
        if request.model and exchange.status in (200, 400):
            case.served = await self._servers.describe(exchange.upstream, request)
            case.window = await self._window(case)
            case.habits = self._habits.get(_key(case)) or remember(self._habits, _key(case), Habits())
        case.reply = reply = await asyncio.to_thread(read_reply, request, bytes(exchange.reply), exchange.encoding)
        exchange.reply.clear()
        if _TOO_LONG.search(reply.error):
            self._record(case, "too_long", "the server refused it for its length")
        elif exchange.fault or reply.error or (exchange.status or 200) != 200:
            # The server's own words may quote the prompt, so they are left to the application.
            self._record(case, "failed", exchange.fault or f"the server sent an error, with status {exchange.status}")
        elif not (request.body and reply.done):
            self._record(case, "unverified", "the application hung up, or the request or its reply can't be read")
        elif (found := without_probes(case))[1]:
            self._settle(case, found[0], "the reply's length is not known")
        elif case.served.info.billing != "free":
            self._settle(case, found[0], "the server is not known to be a free one with a window, so it gets no probes")
        else:
            self._waiting.append(case)

    async def _window(self, case: Case) -> int | None:
        if not case.served.is_ollama:
            return case.served.info.loaded.window
        loaded = await self._servers.loaded(case.served, case.request) or Loaded()
        # A later request with other settings may have had the model reloaded.
        is_own = self._traffic.load_of(case.request) is case.exchange.load
        return (loaded.window if is_own else None) or case.served.window_asked(case.request)

    async def _probe_in_pauses(self) -> None:
        while self._waiting or not self._is_ending:
            if self._may_probe:
                await self._traffic.wait_for_a_pause()
            self._changed.clear()
            if case := await self._take_next():
                await self._probe(case)
            elif not self._is_ending:
                await self._changed.wait()

    async def _take_next(self) -> Case | None:
        """The oldest request whose probes would cause no reload."""
        not_loaded = set()
        for case in list(self._waiting):
            if not self._is_ending and case.served.is_ollama:
                if _key(case) in not_loaded:
                    continue
                loaded = await self._servers.loaded(case.served, case.request)
                if not loaded or (case.window and loaded.window not in (None, case.window)):
                    not_loaded.add(_key(case))
                    continue
            if any(case is other for other in self._waiting):  # It may have been pushed out in the meantime.
                self._waiting = deque(other for other in self._waiting if other is not case)
                return case
        return None

    async def _probe(self, case: Case) -> None:
        try:
            if not self._may_probe:
                raise RequestError("watch was stopped")
            # The name may have been given to a cloud model since, or the server may have been restarted.
            served = await self._servers.describe(case.exchange.upstream, case.request, afresh=True)
            loaded = served.is_ollama and await self._servers.loaded(served, case.request)
            if loaded and case.window and loaded.window not in (None, case.window):
                raise RequestError("the server's window has changed")
            probed = replace(case, served=served)
            evidence = await with_probes(probed, self._servers)
            self._settle(probed, evidence, "the server's counts can't tell")
        except Interrupted:
            self._waiting.appendleft(case)
        except RequestError as error:
            self._settle(case, None, f"it could not be probed: {error}")
        except Exception as error:
            self._record_fault(case, error)

    def _settle(self, case: Case, evidence: Evidence | None, why_unverified: str) -> None:
        evidence = evidence or without_probes(case)[0]
        delivery = case.delivery(evidence)
        self._log.add(verdict_of(case, delivery, evidence, why_unverified if delivery == "unverified" else ""), case)

    def _record(self, case: Case, delivery: Delivery, detail: str) -> None:
        self._log.add(verdict_of(case, delivery, None, detail), case)

    def _record_fault(self, case: Case, error: Exception) -> None:
        """One strange request must not end the judging of the others, nor show its text in a traceback."""
        case.exchange.request = replace(case.request, body={"model": case.request.model})
        verdict = verdict_of(case, "unverified", None, f"lcbench failed to judge it ({type(error).__name__})")
        self._log.add(replace(verdict, sent_tokens=None, sent_basis=None, needed_tokens=None), case)


def _key(case: Case) -> tuple[str, str, str]:
    return case.served.route.address, full_name(case.request.model), case.exchange.load.settings


def _size(case: Case) -> int:
    return case.exchange.size + len(case.reply.text)
