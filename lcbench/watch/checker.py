"""Gives each finished request a verdict: at once where its counts tell, and otherwise when the application pauses."""

import asyncio
import json
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from lcbench.analysis.delivery import Delivery, ceilings
from lcbench.common.output import open_own_lines
from lcbench.common.redaction import redact
from lcbench.common.terminal import warn
from lcbench.ledger.records import Evidence
from lcbench.models.base import Loaded, RequestError
from lcbench.models.failures import says_too_long
from lcbench.models.ollama import REQUEST_WINDOW_FIX, SERVER_WINDOW_FIX
from lcbench.watch.evidence import PendingRequest, ProbeResults, with_probes, without_probes
from lcbench.watch.messages import COMPLETIONS, AppReply, full_name, read_reply
from lcbench.watch.proxy import Exchange
from lcbench.watch.servers import Interrupted, Served, Servers, Traffic, remember

GUESS_MARGIN = 1.5
_SHORTEST_SECRET = 7
MOST_WAITING, MOST_WAITING_BYTES = 256, 64_000_000


@dataclass(frozen=True)
class RequestVerdict:
    """What is kept of a request once it is judged."""

    number: int
    route: str
    model: str
    status: int | None
    delivery: Delivery
    detail: str = ""
    sent_tokens: int | None = None
    sent_basis: str | None = None  # as in `Estimate`, or "at least"
    kept_tokens: int | None = None
    reply_tokens: int | None = None
    window: int | None = None
    advertised_tokens: int | None = None
    needed_tokens: int | None = None  # room for the prompt and the reply, with a margin for an estimate's error
    fix: str | None = None  # how to get a larger window; {tokens} stands for its size

    def public(self) -> dict[str, object]:
        """Without the unfinished advice, which the summary completes."""
        return {name: value for name, value in vars(self).items() if name != "fix"}


def verdict_of(
    pending: PendingRequest, delivery: Delivery, evidence: Evidence | None = None, detail: str = ""
) -> RequestVerdict:
    request, count, (fewest, most) = pending.request, pending.reply.count, pending.reply.written
    sent = evidence.sent if evidence else request.bounds
    tokens, basis = sent.tokens, str(sent.basis)
    if count and count >= request.bounds.low and delivery in ("whole", "shifted"):
        tokens, basis = count, "counted"
    elif basis == "guessed":
        tokens = max(tokens, count or 0)
    room = tokens if basis == "counted" else round(tokens * GUESS_MARGIN) if basis == "guessed" else sent.high
    if delivery == "cut" and basis == "guessed" and request.bounds.tokens <= (count or 0):
        basis, room = "at least", sent.high  # the text is denser than the guess, so only its bytes bound it
    if delivery in ("cut", "too_long"):
        room = max(room, (pending.window or 0) + 1)
    is_kept = delivery == "cut" and evidence and (evidence.full_counts or count in ceilings(pending.window))
    return RequestVerdict(
        pending.exchange.number,
        request.route,
        _redacted(request.model, pending.exchange.secrets),
        pending.exchange.status,
        delivery,
        detail,
        sent_tokens=tokens if request.body else None,
        sent_basis=basis if request.body else None,
        kept_tokens=count if is_kept else None,
        reply_tokens=most if pending.reply.done and fewest == most else None,
        window=pending.window,
        advertised_tokens=pending.served.info.advertised_tokens,
        needed_tokens=room + most if request.body else None,
        fix=_fix(pending),
    )


def _fix(pending: PendingRequest) -> str | None:
    if not pending.served.is_ollama:
        return pending.served.info.window_fix
    if pending.request.route != COMPLETIONS:
        return REQUEST_WINDOW_FIX
    # The Modelfile's window wins over the server's default.
    if "num_ctx" in pending.served.parameters:
        return "set PARAMETER num_ctx {tokens} in the Modelfile, since /v1 ignores num_ctx"
    return f"{SERVER_WINDOW_FIX}, since /v1 ignores num_ctx"


class Log:
    """Verdicts wait for the summary in a temporary file, so that memory doesn't grow with their number."""

    def __init__(self, spool: IO[str], saved: IO[bytes] | None, show: Callable[[RequestVerdict], None]) -> None:
        self._spool = spool
        self._saved = saved
        self._show = show

    def add(self, verdict: RequestVerdict, pending: PendingRequest) -> None:
        self._spool.write(json.dumps(vars(verdict)) + "\n")
        self._show(verdict)
        if self._saved:
            try:
                texts = {"request": pending.request.body, "reply": pending.reply.text or pending.reply.error}
                line = verdict.public() | {
                    name: _without_secrets(v, pending.exchange.secrets) for name, v in texts.items()
                }
                self._saved.write(json.dumps(line).encode() + b"\n")
            except (OSError, RecursionError) as error:
                warn(f"Request {verdict.number} was not saved ({error}). Check the free space for --save.")

    def verdicts(self) -> list[RequestVerdict]:
        self._spool.seek(0)
        return sorted((RequestVerdict(**json.loads(line)) for line in self._spool), key=lambda verdict: verdict.number)


@contextmanager
def open_log(save: Path | None, show: Callable[[RequestVerdict], None]) -> Iterator[Log]:
    with tempfile.TemporaryFile("w+", encoding="utf-8") as spool, ExitStack() as stack:
        yield Log(spool, stack.enter_context(open_own_lines(save, b'{"number":')) if save else None, show)


def _redacted(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "[hidden]") if len(secret) >= _SHORTEST_SECRET else text
    return redact(text)


def _without_secrets(value: object, secrets: list[str]) -> object:
    if isinstance(value, dict):
        return {_redacted(name, secrets): _without_secrets(each, secrets) for name, each in value.items()}
    if isinstance(value, list):
        return [_without_secrets(each, secrets) for each in value]
    return _redacted(value, secrets) if isinstance(value, str) else value


class DeliveryChecker:
    def __init__(self, servers: Servers, traffic: Traffic, log: Log) -> None:
        self._servers = servers
        self._traffic = traffic
        self._log = log
        self._probed: dict[tuple[str, str, str], ProbeResults] = {}
        self._reading: dict[asyncio.Task[None], int] = {}  # with the bytes that each one holds
        self._waiting: deque[PendingRequest] = deque()
        self._changed = asyncio.Event()
        self._is_ending = False
        self._may_probe = True
        self._prober = asyncio.create_task(self._probe_in_pauses())

    @property
    def pending(self) -> int:
        return len(self._reading) + len(self._waiting)

    def submit(self, exchange: Exchange) -> None:
        pending = PendingRequest(exchange, AppReply(), Served(exchange.upstream))
        if len(self._reading) >= MOST_WAITING or sum(self._reading.values()) > MOST_WAITING_BYTES:
            self._record(pending, "unverified", "too many requests were waiting for a verdict")
            return
        task = asyncio.create_task(self._read(pending))
        self._reading[task] = exchange.size + len(exchange.reply)
        task.add_done_callback(self._reading.pop)

    async def finish(self) -> None:
        """Judge what is left. The application has ended, so a probe may now load a model again."""
        await asyncio.gather(*self._reading)
        self._is_ending = True
        self._waiting = deque(
            sorted(self._waiting, key=lambda pending: (not self._traffic.is_current(pending.request), _key(pending)))
        )
        self._changed.set()
        await self._prober

    def stop_probing(self) -> None:
        self._may_probe = False
        self._traffic.interrupt()

    async def _read(self, pending: PendingRequest) -> None:
        try:
            await self._judge_at_once(pending)
        except Exception as error:
            self._record_fault(pending, error)
        while len(self._waiting) > MOST_WAITING or sum(map(_size, self._waiting)) > MOST_WAITING_BYTES:
            self._settle(self._waiting.popleft(), None, "the application left no pause for a probe")
        self._changed.set()

    async def _judge_at_once(self, pending: PendingRequest) -> None:
        exchange, request = pending.exchange, pending.request
        if request.model and exchange.status in (200, 400):
            pending.served = await self._servers.describe(exchange.upstream, request)
            pending.window = await self._window(pending)
            pending.probed = self._probed.get(_key(pending)) or remember(self._probed, _key(pending), ProbeResults())
        pending.reply = reply = await asyncio.to_thread(read_reply, request, bytes(exchange.reply), exchange.encoding)
        exchange.reply.clear()
        if says_too_long(reply.error):
            self._record(pending, "too_long", "the server refused it for its length")
        elif exchange.fault or reply.error or (exchange.status or 200) != 200:
            # The server's own words may quote the prompt, so they are left to the application.
            self._record(
                pending, "failed", exchange.fault or f"the server sent an error, with status {exchange.status}"
            )
        elif not (request.body and reply.done):
            self._record(pending, "unverified", "the application hung up, or the request or its reply can't be read")
        elif (found := without_probes(pending))[1]:
            self._settle(pending, found[0], "the reply's length is not known")
        elif pending.served.info.billing != "free":
            self._settle(
                pending, found[0], "the server is not known to be a free one with a window, so it gets no probes"
            )
        else:
            self._waiting.append(pending)

    async def _window(self, pending: PendingRequest) -> int | None:
        if not pending.served.is_ollama:
            return pending.served.info.loaded.window
        loaded = await self._servers.loaded(pending.served, pending.request) or Loaded()
        # A later request with other settings may have had the model reloaded.
        is_own = self._traffic.load_of(pending.request) is pending.exchange.load
        return (loaded.window if is_own else None) or pending.served.window_asked(pending.request)

    async def _probe_in_pauses(self) -> None:
        while self._waiting or not self._is_ending:
            if self._may_probe:
                await self._traffic.wait_for_a_pause()
            self._changed.clear()
            if pending := await self._take_next():
                await self._probe(pending)
            elif not self._is_ending:
                await self._changed.wait()

    async def _take_next(self) -> PendingRequest | None:
        """The oldest request whose probes would cause no reload."""
        not_loaded = set()
        for pending in list(self._waiting):
            if not self._is_ending and pending.served.is_ollama:
                if _key(pending) in not_loaded:
                    continue
                loaded = await self._servers.loaded(pending.served, pending.request)
                if not loaded or (pending.window and loaded.window not in (None, pending.window)):
                    not_loaded.add(_key(pending))
                    continue
            if any(pending is other for other in self._waiting):  # It may have been pushed out in the meantime.
                self._waiting = deque(other for other in self._waiting if other is not pending)
                return pending
        return None

    async def _probe(self, pending: PendingRequest) -> None:
        try:
            if not self._may_probe:
                raise RequestError("watch was stopped")
            # The name may have been given to a cloud model since, or the server may have been restarted.
            served = await self._servers.describe(pending.exchange.upstream, pending.request, afresh=True)
            loaded = served.is_ollama and await self._servers.loaded(served, pending.request)
            if loaded and pending.window and loaded.window not in (None, pending.window):
                raise RequestError("the server's window has changed")
            current = replace(pending, served=served)
            evidence = await with_probes(current, self._servers)
            self._settle(current, evidence, "the server's counts can't tell")
        except Interrupted:
            self._waiting.appendleft(pending)
        except RequestError as error:
            self._settle(pending, None, f"it could not be probed: {error}")
        except Exception as error:
            self._record_fault(pending, error)

    def _settle(self, pending: PendingRequest, evidence: Evidence | None, why_unverified: str) -> None:
        evidence = evidence or without_probes(pending)[0]
        delivery = pending.delivery(evidence)
        self._log.add(
            verdict_of(pending, delivery, evidence, why_unverified if delivery == "unverified" else ""), pending
        )

    def _record(self, pending: PendingRequest, delivery: Delivery, detail: str) -> None:
        self._log.add(verdict_of(pending, delivery, None, detail), pending)

    def _record_fault(self, pending: PendingRequest, error: Exception) -> None:
        """One strange request must not end the judging of the others, nor show its text in a traceback."""
        pending.exchange.request = replace(pending.request, body={"model": pending.request.model})
        verdict = verdict_of(pending, "unverified", None, f"lcbench failed to judge it ({type(error).__name__})")
        self._log.add(replace(verdict, sent_tokens=None, sent_basis=None, needed_tokens=None), pending)


def _key(pending: PendingRequest) -> tuple[str, str, str]:
    return pending.served.route.address, full_name(pending.request.model), pending.exchange.load.settings


def _size(pending: PendingRequest) -> int:
    return pending.exchange.size + len(pending.reply.text)
