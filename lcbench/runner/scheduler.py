"""Sends what a policy asks for, skips what the ledger already holds, and records the rest."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any

from lcbench.analysis.delivery import window_ended_reply
from lcbench.analysis.grading import Graded, grade, judgement_of
from lcbench.common.errors import Incomplete, InputError, OverBudget
from lcbench.common.terminal import warn
from lcbench.ledger.folder import RunFolder
from lcbench.ledger.records import CONVERSATION_TASK, Cell, Record
from lcbench.models.base import RequestError
from lcbench.runner.budget import Account, Budget
from lcbench.runner.client import Client
from lcbench.runner.connection import Connection
from lcbench.runner.policy import Groups, RunState
from lcbench.runner.pool import Pool
from lcbench.runner.request import Request
from lcbench.runner.sender import Sender
from lcbench.spec import RunSpec

FAILURES_IN_A_ROW = 5


class Allowance:
    """The time and money of one command, which all its runs share."""

    def __init__(self, spec: RunSpec, agreed: Collection[str]) -> None:
        self.spec = spec
        self.budget = Budget(spec.max_cost, agreed)
        self.interrupted = False
        self._deadline = monotonic() + 60 * (spec.max_time or math.inf)

    @property
    def seconds_left(self) -> float:
        return self._deadline - monotonic()

    def check(self) -> None:
        """Raises if no further request may start."""
        if self.interrupted:
            raise KeyboardInterrupt
        if self.seconds_left < 0:
            raise OverBudget(f"Stopped at --max-time {self.spec.max_time:g}. Run the same command to resume.")


class Scheduler(RunState):
    def __init__(self, folder: RunFolder, connections: Mapping[str, Connection], allowance: Allowance) -> None:
        """The first connection is to the model under test, and the others are to its helpers."""
        concurrency = allowance.spec.concurrency
        self.folder, self.path, self.manifest = folder, folder.path, folder.manifest()
        self.records: dict[str, Record] = folder.records()
        self._graded: dict[str, Graded] = {}
        self.failed: list[Record] = []
        self.sent = 0
        self._allowance = allowance
        self._account = Account(allowance.budget, folder)
        self._account.resume(connections)
        self.clients = {name: Client(other, self._account, concurrency) for name, other in connections.items()}
        self.client = next(iter(self.clients.values()))
        self._senders = {name: Sender(client) for name, client in self.clients.items()}
        # The client limits what is in flight. Spare workers count and store prompts meanwhile, so no slot is idle.
        self._pool = Pool(concurrency * 3 // 2, self._halt)
        # Why a helper, or the model under test (None), is no longer held to a schema.
        self._schema_faults = {
            record.model: record.schema_fault
            for record in self.records.values()
            if record.schema_fault and record.cell.purpose != "forced"
        }
        for name, client in self.clients.items():
            if not client.info.takes_schema:
                self._schema_faults[None if client is self.client else name] = "the server takes no JSON schema"
        self._failures_in_a_row = 0
        # For a paid model: whether the first reply at each task, strategy and size ran out of tokens.
        self._ran_out: dict[tuple[str, str, int], bool] = {}
        for record in self.records.values():
            self._note_first_reply(record)
        self._versions = {_version(record) for record in self.records.values()} - {None}

    @property
    def spent_usd(self) -> float:
        return self._account.total

    def remember(self, **changes: Any) -> None:
        super().remember(**changes)
        self.folder.write_manifest(self.manifest)

    def graded(self, wanted: Callable[[Cell], bool], *, complete: bool = False) -> list[Graded]:
        self.drain()
        if complete and (failures := self.failures()):
            raise failures
        records = [record for record in self.records.values() if record.questions and wanted(record.cell)]
        for record in records:
            known = self._graded.get(record.request)
            if known is None or known.record is not record or record.questions[0].rubric:
                judgement = judgement_of(record.request, self.records, self.manifest.spec.judge)
                self._graded[record.request] = grade(record, judgement)
        return [self._graded[record.request] for record in records]

    def embed(self, model: str, texts: Sequence[str]) -> tuple[list[list[float]], int]:
        return self.clients[model].embed(texts)

    def cut_texts(self, model: str) -> Set[str]:
        return self.clients[model].cut_texts

    def submit(self, groups: Groups, done: Callable[[Record], None]) -> None:
        """Send unfinished requests. The first of each group fills the server's cache for all that follow."""

        def job(request: Request) -> None:
            done(self.ask(request))

        self._pool.submit([[partial(job, request) for request in group] for group in groups])

    def measure(self, request: Request) -> int:
        self._allowance.check()
        try:
            return self._senders[self.client.name].measure(request.prompt, request.cell.task)
        except RequestError as error:
            raise Incomplete(
                f"{self.client.name} couldn't count a prompt: {error}. Check the server, or give --cards."
            ) from None

    def drain(self) -> None:
        self._pool.drain()

    def unload(self) -> None:
        """Free the model's memory for another one."""
        self.drain()
        self._senders[self.client.name].unload()

    def _halt(self, error: BaseException) -> None:
        for client in self.clients.values():
            client.halt(error)

    def abandon(self) -> None:
        """Wait for the replies that are on their way. They are paid for, and the folder is still ours."""
        with suppress(Exception):
            self._pool.drain()

    def ask(self, request: Request) -> Record:
        """The record of a request: from the ledger if it is there, else from the model."""
        if self.has_finished(request.id):
            return self.records[request.id]
        self._allowance.check()
        self.sent += 1
        record = self._send(request)
        if record.cell.purpose == "forced" and record.status == "failed":
            # The answers can be scored without it, so it is no outage, and they keep their own schema.
            self.folder.ledger.append(record)
            return record
        if record.schema_fault and record.status == "failed" and record.prompt.schema:
            self.folder.ledger.append(record)
            if self._schema_faults.setdefault(request.model, record.schema_fault) is record.schema_fault:
                warn(
                    f"{request.model or self.client.name} is asked without a schema from now on: {record.schema_fault}."
                )
            record = self._send(request)
        # Stop if the model's version changed since the run began. A router's many versions are no change.
        if len(self._versions) == 1 and (version := _version(record)) and version not in self._versions:
            raise InputError(
                f"{self.folder.path} holds answers from {next(iter(self._versions))}, and now {version} answers. "
                "Add --fresh."
            )
        earlier = self.records.get(request.id)
        if not (earlier and earlier.status == record.status == "not_sent"):
            self.folder.ledger.append(record)
        self.records[request.id] = record
        self._note_first_reply(record)
        self._count_failures(record)
        return record

    def _note_first_reply(self, record: Record) -> None:
        cell, reply = record.cell, record.reply
        is_guide_question = cell.purpose == "answer" and cell.task != CONVERSATION_TASK
        if reply and is_guide_question and self.client.info.billing != "free":
            is_cut_short = reply.finish == "length" and not window_ended_reply(record)
            ran_out = is_cut_short and all(answer.outcome == "out_of_tokens" for answer in grade(record).answers)
            self._ran_out.setdefault((cell.task, cell.strategy, cell.size), ran_out)

    def _send(self, request: Request) -> Record:
        fault = self._schema_faults.get(request.model, "") if request.prompt.schema else ""
        if fault:
            request = request.without_schema()
        sender, cell = self._senders[request.model or self.client.name], request.cell
        stored = self.folder.store(request.prompt)
        if self._ran_out.get((cell.task, cell.strategy, cell.size)):
            detail = "the first reply at this size ran out of tokens, so no more were bought"
            record = replace(sender.unsent(request, stored), status="not_sent", limit="output", detail=detail)
        else:
            record = sender.send(request, stored)
        return replace(record, spent_usd=self._account.total, schema_fault=fault or record.schema_fault)

    def _count_failures(self, record: Record) -> None:
        if record.status != "failed" or record.limit:
            self._failures_in_a_row = 0
            return
        self.failed.append(record)
        self._failures_in_a_row += 1
        if self._failures_in_a_row >= FAILURES_IN_A_ROW and (failures := self.failures()):
            raise failures

    def failures(self) -> Incomplete | None:
        if not self.failed:
            return None
        last = self.failed[-1]
        advice = (
            "Retrying won't help until that is mended, on the server or in the options. Finished requests are kept."
        )
        if last.temporary:
            advice = "Run the same command to retry them."
        elif self.client.info.is_function:
            advice = "Run the same command to retry them. A change to your code starts a new run."
        return Incomplete(
            f"{len(self.failed):,} request(s) failed, the last ({last.request}) because: "
            f"{last.detail.rstrip('.')}. {advice}"
        )


def _version(record: Record) -> str | None:
    """The version of the model under test that answered."""
    return record.reply.model_version if record.reply and record.model is None else None
