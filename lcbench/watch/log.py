"""Verdicts wait for the summary in a temporary file, so that memory doesn't grow with their number."""

import json
import os
import pickle
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

from lcbench.common.output import open_own_lines
from lcbench.common.redaction import redact
from lcbench.common.terminal import warn
from lcbench.watch.pending import PendingRequest
from lcbench.watch.request import full_name
from lcbench.watch.rereading import Earlier, Speed, explain
from lcbench.watch.traffic import remember
from lcbench.watch.verdict import RequestVerdict

_LINE_START = b'{"number":'


class Log:
    def __init__(self, spool: IO[bytes], saved: IO[bytes] | None, show: Callable[[RequestVerdict], None]) -> None:
        self.speeds: dict[str, Speed] = {}  # by model
        self._spool, self._saved, self._show = spool, saved, show
        self._size = 0
        self._recent: dict[int, Earlier] = {}
        self._reports_cached: dict[tuple[str, str], bool] = {}  # by model and route

    def add(self, verdict: RequestVerdict, pending: PendingRequest) -> None:
        pickle.dump(verdict, self._spool)
        self._size += 1
        if verdict.reading and verdict.reading.cached:
            remember(self._reports_cached, (full_name(verdict.model), verdict.route), True)
        remember(self._recent, verdict.number, _as_earlier(verdict))
        self._show(verdict := self._explained(verdict, self._recent))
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
        """Their use of the cache is explained anew, since more is known by now of each model's speed."""
        self._spool.seek(0)
        found: list[RequestVerdict] = [pickle.load(self._spool) for _ in range(self._size)]
        earlier = {verdict.number: _as_earlier(verdict) for verdict in found}
        return [self._explained(verdict, earlier) for verdict in sorted(found, key=lambda verdict: verdict.number)]

    def _explained(self, verdict: RequestVerdict, known: dict[int, Earlier]) -> RequestVerdict:
        reading, model = verdict.reading, full_name(verdict.model)
        if not reading:
            return verdict
        overlap = reading.overlap
        earlier = known.get(overlap.earlier, Earlier(0, None))
        if not earlier.sent:
            earlier = earlier._replace(sent=round(reading.sent * overlap.earlier_size / overlap.size))
        reports_cached = (model, verdict.route) in self._reports_cached
        return replace(verdict, cache=explain(reading, earlier, self.speeds.get(model), reports_cached=reports_cached))


def _as_earlier(verdict: RequestVerdict) -> Earlier:
    return Earlier(verdict.reading.sent, verdict.reading.loss) if verdict.reading else Earlier(0, None)


@contextmanager
def open_log(save: Path | None, show: Callable[[RequestVerdict], None]) -> Iterator[Log]:
    with tempfile.TemporaryFile() as spool, ExitStack() as stack:
        saved = stack.enter_context(open_own_lines(save, _LINE_START)) if save else None
        if saved and saved.seek(0, os.SEEK_END):
            # A watch that was killed may have left half a line.
            saved.seek(-1, os.SEEK_END)
            saved.write(b"" if saved.read(1) == b"\n" else b"\n")
        yield Log(spool, saved, show)


def _without_secrets(value: object, secrets: list[str]) -> object:
    if isinstance(value, dict):
        return {redact(name, secrets): _without_secrets(each, secrets) for name, each in value.items()}
    if isinstance(value, list):
        return [_without_secrets(each, secrets) for each in value]
    return redact(value, secrets) if isinstance(value, str) else value
