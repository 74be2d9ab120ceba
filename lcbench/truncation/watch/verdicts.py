"""What is kept of a request once it is judged: numbers, and its text only if the user asked for that."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from lcbench.ledger.records import Evidence
from lcbench.models.ollama_replies import SERVER_WINDOW_FIX
from lcbench.output import open_own_lines
from lcbench.redaction import redact
from lcbench.terminal import warn
from lcbench.truncation.delivery import Delivery, ceilings
from lcbench.truncation.watch.evidence import Case
from lcbench.truncation.watch.requests import COMPLETIONS

GUESS_MARGIN = 1.5
_SHORTEST_SECRET = 7


@dataclass(frozen=True)
class Verdict:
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


def verdict_of(case: Case, delivery: Delivery, evidence: Evidence | None = None, detail: str = "") -> Verdict:
    request, count, (fewest, most) = case.request, case.reply.count, case.reply.written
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
        room = max(room, (case.window or 0) + 1)
    is_kept = delivery == "cut" and evidence and (evidence.full_counts or count in ceilings(case.window))
    return Verdict(
        case.exchange.number,
        request.route,
        _redacted(request.model, case.exchange.secrets),
        case.exchange.status,
        delivery,
        detail,
        sent_tokens=tokens if request.body else None,
        sent_basis=basis if request.body else None,
        kept_tokens=count if is_kept else None,
        reply_tokens=most if case.reply.done and fewest == most else None,
        window=case.window,
        advertised_tokens=case.served.info.advertised_tokens,
        needed_tokens=room + most if request.body else None,
        fix=_fix(case),
    )


def _fix(case: Case) -> str | None:
    if not case.served.is_ollama:
        return case.served.info.window_fix
    if case.request.route != COMPLETIONS:
        return 'send "options": {"num_ctx": {tokens}} with each request'
    # The Modelfile's window wins over the server's default.
    if "num_ctx" in case.served.parameters:
        return "set PARAMETER num_ctx {tokens} in the Modelfile, since /v1 ignores num_ctx"
    return f"{SERVER_WINDOW_FIX}, since /v1 ignores num_ctx"


class Log:
    """Verdicts wait for the summary in a temporary file, so that memory doesn't grow with their number."""

    def __init__(self, spool: IO[str], saved: IO[bytes] | None, show: Callable[[Verdict], None]) -> None:
        self._spool = spool
        self._saved = saved
        self._show = show

    def add(self, verdict: Verdict, case: Case) -> None:
        self._spool.write(json.dumps(vars(verdict)) + "\n")
        self._show(verdict)
        if self._saved:
            try:
                texts = {"request": case.request.body, "reply": case.reply.text or case.reply.error}
                line = verdict.public() | {
                    name: _without_secrets(v, case.exchange.secrets) for name, v in texts.items()
                }
                self._saved.write(json.dumps(line).encode() + b"\n")
            except (OSError, RecursionError) as error:
                warn(f"Request {verdict.number} was not saved ({error}). Check the free space for --save.")

    def verdicts(self) -> list[Verdict]:
        self._spool.seek(0)
        return sorted((Verdict(**json.loads(line)) for line in self._spool), key=lambda verdict: verdict.number)


@contextmanager
def open_log(save: Path | None, show: Callable[[Verdict], None]) -> Iterator[Log]:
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
