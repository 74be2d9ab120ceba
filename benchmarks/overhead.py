"""A sweep on real Ollama against a bare HTTP loop over the same requests.

Each side has a server of its own, so neither finds the other's prompts in its cache. They take turns: once the sweep
has recorded an answer, its clock stops while the bare loop sends the same request.

The sweep's time is all of `run`: connecting, calibration, writing guides, the requests, the delivery check and the
ledger. The bare loop's is its POSTs alone. Imports, loading the model, grading and plots are in neither. The way of
asking is given, so there is no control, whose requests both sides would send.
"""

import json
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import httpx2

from benchmarks.figure import Figure
from lcbench.common.errors import OverBudget
from lcbench.experiments.sweep import Sweep
from lcbench.ledger.records import Record
from lcbench.models.base import Call, ModelOptions
from lcbench.models.embedded import private_ollama
from lcbench.models.ollama import Ollama
from lcbench.options import spec_of
from lcbench.runner.request import Request
from lcbench.runner.run import run as run_experiment
from lcbench.runner.scheduler import Scheduler

MODEL = "smollm2-135m"
# A slow machine stops at the time limit, which both sides share. They have then still sent the same requests.
SETTINGS = spec_of(cards=(10, 25, 50), trials=3, reply="json", ask="together", max_time=1.5)


class BareLoop:
    def __init__(self, client: httpx2.Client, model: Ollama) -> None:
        self._client, self._model = client, model
        self.seconds = 0.0
        self.records: list[Record] = []
        self.replies: list[bytes] = []

    def repeat(self, record: Record, scheduler: Scheduler) -> None:
        call = Call(record.max_output, window=record.evidence.window, sampling=scheduler.client.info.sampling)
        body = self._model.body(scheduler.folder.restore(record.prompt), call)
        started = time.perf_counter()
        reply = self._client.post("/api/chat", json=body).raise_for_status()
        self.seconds += time.perf_counter() - started
        self.records.append(record)
        self.replies.append(reply.content)

    def same_replies(self) -> int:
        """Replies that differ take different times, which would blur the comparison."""
        texts = (
            "".join(json.loads(line).get("message", {}).get("content", "") for line in reply.splitlines())
            for reply in self.replies
        )
        return sum(bool(r.reply and r.reply.text == text) for r, text in zip(self.records, texts, strict=True))


def timed_sweep(url: str, bare: BareLoop) -> float:
    ask, paused = Scheduler.ask, 0.0

    def ask_then_repeat(scheduler: Scheduler, request: Request) -> Record:
        nonlocal paused
        record = ask(scheduler, request)
        stopped = time.perf_counter()
        if record.reply:
            bare.repeat(record, scheduler)
        paused += time.perf_counter() - stopped
        return record

    with (
        tempfile.TemporaryDirectory() as scratch,
        mock.patch.dict(os.environ, OLLAMA_HOST=url),
        mock.patch.object(Scheduler, "ask", ask_then_repeat),
    ):
        started = time.perf_counter()
        _, stop = run_experiment([f"ollama/{MODEL}"], Sweep(SETTINGS), Path(scratch, "run"))
        taken = time.perf_counter() - started - paused
    if stop and not isinstance(stop, OverBudget):
        raise stop
    return taken


def loaded(url: str) -> Ollama:
    """With the window that a sweep starts with, so that neither side waits for the model to load again."""
    model = Ollama(MODEL, ModelOptions(), url)
    model.describe()
    model.load()
    model.close()
    return model


def measure(own_url: str, bare_url: str) -> Iterator[Figure]:
    loaded(own_url)
    with httpx2.Client(base_url=bare_url, timeout=600, trust_env=False) as client:
        bare = BareLoop(client, loaded(bare_url))
        swept = timed_sweep(own_url, bare)
    in_requests = sum(record.seconds for record in bare.records)
    yield Figure("requests", len(bare.records))
    yield Figure("with the same reply on both sides", bare.same_replies())
    yield Figure("bare loop", bare.seconds, "s")
    yield Figure("sweep, in the same requests", in_requests, "s")
    yield Figure("sweep, in calibration and its own work", swept - in_requests, "s")
    yield Figure("sweep against the bare loop", swept / bare.seconds, "times", at_most=1.03)


def run() -> Iterator[Figure]:
    with private_ollama(MODEL) as own_url, private_ollama(MODEL) as bare_url:
        yield from measure(own_url, bare_url)
