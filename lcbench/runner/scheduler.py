"""Sends what an experiment submits, skips what the ledger already holds, and records the rest."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from time import monotonic

from lcbench.errors import Incomplete, InputError, OverBudget
from lcbench.ledger.folder import RunFolder
from lcbench.ledger.records import Record
from lcbench.runner.client import Link
from lcbench.runner.pool import Pool
from lcbench.runner.request import Request, Sender

FAILURES_IN_A_ROW = 5


def _version(record: Record) -> str | None:
    """Of the model under test."""
    return record.reply.model_version if record.reply and record.model is None else None


class Session:
    def __init__(self, folder: RunFolder, link: Link, links: Mapping[str, Link], deadline: float | None) -> None:
        """`link` is the model under test, and `links` holds its helpers too."""
        self.folder = folder
        self.link = link
        self.links = links
        self.records = folder.records()
        self.failed: list[Record] = []
        self._senders = {name: Sender(other) for name, other in links.items()}
        self._settings = link.settings
        self._deadline = deadline
        # The link limits what is in flight. Spare workers count and store prompts meanwhile, so no slot stands idle.
        self._pool = Pool(link.settings.concurrency * 3 // 2, self._halt)
        self._failures_in_a_row = 0
        self._versions = {_version(record) for record in self.records.values()} - {None}

    def has_finished(self, request: str) -> bool:
        return request in self.records and self.records[request].finished

    def submit(self, group: Sequence[Request], done: Callable[[Request], None]) -> None:
        """Send requests that share a context. The first fills the server's cache, and the rest follow."""

        def job(request: Request) -> None:
            self.ask(request)
            done(request)

        waiting = [request for request in group if not self.has_finished(request.id)]
        if jobs := [partial(job, replace(request, shared=len(waiting) > 1)) for request in waiting]:
            self._pool.submit(jobs[0], jobs[1:])

    def drain(self) -> None:
        self._pool.drain()

    def _halt(self, error: BaseException) -> None:
        for link in self.links.values():
            link.halt(error)

    def abandon(self) -> None:
        """Wait for the replies that are on their way. They are paid for, and the folder is still ours."""
        with suppress(Exception):
            self._pool.drain()

    def ask(self, request: Request) -> Record:
        """The record of a request: from the ledger if it is there, else from the model."""
        if self.has_finished(request.id):
            return self.records[request.id]
        if self._deadline and monotonic() > self._deadline:
            raise OverBudget(f"Stopped at --max-time {self._settings.max_time:g}. Run the same command to resume.")
        record = self._senders[request.model or self.link.name].send(request, self.folder.store(request.prompt))
        # A router answers with many versions in one sitting. One version, and then another, is a change.
        if len(self._versions) == 1 and (version := _version(record)) and version not in self._versions:
            raise InputError(
                f"{self.folder.path} holds answers from {next(iter(self._versions))}, and now {version} answers. "
                "Add --fresh."
            )
        earlier = self.records.get(request.id)
        if not (earlier and earlier.status == record.status == "not_sent"):
            self.folder.ledger.append(record)
        self.records[request.id] = record
        self._count_failures(record)
        return record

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
        return Incomplete(
            f"{len(self.failed):,} request(s) failed, the last because: {self.failed[-1].detail.rstrip('.')}. "
            "Run the same command to retry them."
        )
