"""One sitting at a run: opens the model and the folder, skips what is done, and records the rest."""

import platform
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Protocol

from lcbench.errors import Incomplete, LcbenchError, OverBudget
from lcbench.ledger.claim import claim, slug
from lcbench.ledger.folder import RunFolder
from lcbench.ledger.records import FORMAT, Manifest, Record
from lcbench.models.base import Deployment
from lcbench.runner.budget import Budget
from lcbench.runner.link import Link, connect
from lcbench.runner.pool import Pool
from lcbench.runner.sender import Request, Sender
from lcbench.settings import Settings
from lcbench.terminal import note
from lcbench.version import __version__

FAILURES_IN_A_ROW = 5


class Experiment(Protocol):
    """A benchmark, with its settings checked."""

    settings: Settings

    def identity(self) -> dict[str, object]:
        """What else must be equal for two runs to share a folder."""

    def stored(self) -> dict[str, object]:
        """The settings that it resolved, for `run.json`."""

    def outline(self, deployment: Deployment) -> Iterable[Sequence[Request]]:
        """The requests that it may send, in groups that share a context, for a quote."""

    def run(self, session: "Session") -> None: ...


@dataclass(frozen=True)
class Sitting:
    """Where the results are, and why they are not all there."""

    path: Path
    stop: LcbenchError | None


class Session:
    def __init__(self, folder: RunFolder, link: Link, deadline: float | None) -> None:
        self.folder = folder
        self.link = link
        self._sender = Sender(link)
        self.records = folder.records()
        self.failed: list[Record] = []
        self._settings = link.settings
        self._deadline = deadline
        self._pool = Pool(link.settings.concurrency)
        self._failures_in_a_row = 0

    def is_finished(self, request: Request) -> bool:
        return request.id in self.records and self.records[request.id].finished

    def submit(self, group: Sequence[Request], done: Callable[[Request], None]) -> None:
        """Send requests that share a context. The first fills the server's cache, and the rest follow."""

        def job(request: Request) -> None:
            self.ask(request)
            done(request)

        if jobs := [partial(job, replace(request, shared=len(group) > 1)) for request in group]:
            self._pool.submit(jobs[0], jobs[1:])

    def drain(self) -> None:
        self._pool.drain()

    def ask(self, request: Request) -> Record:
        """The record of a request: from the ledger if it is there, else from the model."""
        if self.is_finished(request):
            return self.records[request.id]
        if self._deadline and monotonic() > self._deadline:
            raise OverBudget(f"Stopped at --max-time {self._settings.max_time:g}. Run the same command to resume.")
        record = self._sender.send(request, self.folder.store(request.prompt))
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
        if self._failures_in_a_row >= FAILURES_IN_A_ROW:
            raise _failures(self.failed)


def sit(name: str, experiment: Experiment, out: Path | None, deadline: float | None, elsewhere: float) -> Sitting:
    """Run the experiment on one model, in the folder that its settings and deployment belong to."""
    settings = experiment.settings
    with connect(name, settings) as link:
        manifest = manifest_of(experiment, [link])
        with claim(manifest, slug(name, settings.label), out, fresh=settings.fresh) as folder:
            link.budget = Budget(folder.spend, manifest.prices, settings.max_cost, elsewhere)
            session = Session(folder, link, deadline)
            if finished := sum(record.finished for record in session.records.values()):
                note(f"Resuming {folder.path}, which holds {finished:,} finished requests.")
            try:
                experiment.run(session)
                session.drain()
                return Sitting(folder.path, _failures(session.failed) if session.failed else None)
            except OSError as error:
                message = f"Can't write to {folder.path}: {error.strerror}. Mend that, then run the same command."
                raise Incomplete(message) from None
            except LcbenchError as stop:
                if isinstance(stop, OverBudget):
                    folder.write_manifest(replace(folder.manifest(), stopped="budget"))
                return Sitting(folder.path, stop)


def manifest_of(experiment: Experiment, links: Sequence[Link]) -> Manifest:
    """The first link is the model under test."""
    settings, deployment = experiment.settings, links[0].deployment
    return Manifest(
        format=FORMAT,
        model=links[0].name,
        label=settings.label,
        seed=settings.seed,
        settings=settings.stored() | experiment.stored(),
        identity=deployment.identity() | settings.identity() | experiment.identity(),
        deployment=deployment,
        prices={link.name: link.price for link in links if link.price},
        versions={"lcbench": __version__, "python": platform.python_version()},
        created=datetime.now(UTC).isoformat(timespec="seconds"),
    )


def _failures(failed: Sequence[Record]) -> Incomplete:
    return Incomplete(
        f"{len(failed):,} request(s) failed, the last because: {failed[-1].detail.rstrip('.')}. "
        "Run the same command to retry them."
    )
