"""One sitting at a run: opens the model and the folder, skips what is done, and records the rest."""

import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Protocol

from lcbench.errors import Incomplete, LcbenchError, OverBudget
from lcbench.ledger.claim import RUNS, check_writable, claim, slug
from lcbench.ledger.folder import RunFolder
from lcbench.ledger.records import FORMAT, Manifest, Record
from lcbench.models.base import Deployment, Model, ModelOptions, RequestError, Unreachable
from lcbench.models.registry import open_model
from lcbench.runner.pool import Pool
from lcbench.runner.retry import with_retries
from lcbench.runner.sender import Request, Sender
from lcbench.settings import Settings
from lcbench.terminal import note
from lcbench.version import __version__

FAILURES_IN_A_ROW = 5


class Experiment(Protocol):
    """What a benchmark adds to the settings in `run.json`."""

    settings: Settings

    def identity(self) -> dict[str, object]: ...

    def stored(self) -> dict[str, object]: ...


@dataclass(frozen=True)
class Sitting:
    """Where the results are, and why they are not all there."""

    path: Path
    stop: LcbenchError | None


class Session:
    def __init__(self, folder: RunFolder, sender: Sender, settings: Settings, deadline: float | None) -> None:
        self.folder = folder
        self.sender = sender
        self.records = folder.records()
        self.failed: list[Record] = []
        self._settings = settings
        self._deadline = deadline
        self._pool = Pool(settings.concurrency)
        self._failures_in_a_row = 0

    def is_finished(self, request: Request) -> bool:
        return request.id in self.records and self.records[request.id].finished

    def submit(self, group: Sequence[Request], done: Callable[[Request], None]) -> None:
        """Send requests that share a context. The first fills the server's cache, and the rest follow."""

        def job(request: Request) -> None:
            self.ask(request)
            done(request)

        if jobs := [partial(job, request) for request in group]:
            self._pool.submit(jobs[0], jobs[1:])

    def drain(self) -> None:
        self._pool.drain()

    def ask(self, request: Request) -> Record:
        """The record of a request: from the ledger if it is there, else from the model."""
        if self.is_finished(request):
            return self.records[request.id]
        if self._deadline and monotonic() > self._deadline:
            raise OverBudget(f"Stopped at --max-time {self._settings.max_time:g}. Run the same command to resume.")
        record = self.sender.send(request, self.folder.store(request.prompt))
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


def sit(name: str, experiment: Experiment, out: Path | None, work: Callable[[Session], None]) -> Sitting:
    """Run `work` against the named model, in the folder that its settings and deployment belong to."""
    settings = experiment.settings
    deadline = monotonic() + 60 * settings.max_time if settings.max_time else None
    check_writable(out or RUNS)
    with connect(name, settings) as (model, deployment):
        manifest = _manifest(name, experiment, deployment)
        with claim(manifest, slug(name, settings.label), out, fresh=settings.fresh) as folder:
            session = Session(folder, Sender(model, deployment, settings), settings, deadline)
            if finished := sum(record.finished for record in session.records.values()):
                note(f"Resuming {folder.path}, which holds {finished:,} finished requests.")
            try:
                work(session)
                session.drain()
                return Sitting(folder.path, _failures(session.failed) if session.failed else None)
            except OSError as error:
                message = f"Can't write to {folder.path}: {error.strerror}. Mend that, then run the same command."
                raise Incomplete(message) from None
            except LcbenchError as stop:
                if isinstance(stop, OverBudget):
                    folder.write_manifest(replace(folder.manifest(), stopped="budget"))
                return Sitting(folder.path, stop)


@contextmanager
def connect(name: str, settings: Settings) -> Iterator[tuple[Model, Deployment]]:
    with open_model(name, ModelOptions(settings.num_ctx, settings.thinking, settings.pull)) as model:
        try:
            deployment = with_retries(model.describe)
        except Unreachable as error:
            raise Incomplete(str(error)) from None
        except RequestError as error:
            raise Incomplete(f"{name} didn't answer a first request: {error}. Check the server's log.") from None
        yield model, deployment


def _manifest(name: str, experiment: Experiment, deployment: Deployment) -> Manifest:
    settings = experiment.settings
    return Manifest(
        format=FORMAT,
        model=name,
        label=settings.label,
        seed=settings.seed,
        settings=settings.stored() | experiment.stored(),
        identity=deployment.identity() | settings.identity() | experiment.identity(),
        deployment=deployment,
        versions={"lcbench": __version__, "python": platform.python_version()},
        created=datetime.now(UTC).isoformat(timespec="seconds"),
    )


def _failures(failed: Sequence[Record]) -> Incomplete:
    return Incomplete(
        f"{len(failed):,} request(s) failed, the last because: {failed[-1].detail.rstrip('.')}. "
        "Run the same command to retry them."
    )
