"""One deployment's part in a command: its connections, its run folder and its scheduler."""

import platform
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from lcbench.analysis.delivery import delivery_of, tokens_sent
from lcbench.analysis.spending import is_repriced
from lcbench.common.errors import Incomplete, InputError, OverBudget
from lcbench.common.terminal import age, note
from lcbench.ledger.claim import claim, resumable, slug
from lcbench.ledger.discovery import is_finished
from lcbench.ledger.folder import RunFolder
from lcbench.ledger.records import RUN_FORMAT, Manifest
from lcbench.models.base import Reply, ServerInfo
from lcbench.models.prices import Price
from lcbench.models.registry import assumed_info, is_private
from lcbench.runner.budget import Account, Budget, is_paid
from lcbench.runner.client import Client
from lcbench.runner.connection import Connection, connect, price_of
from lcbench.runner.deployment import Deployment
from lcbench.runner.policy import Policy
from lcbench.runner.request import Request
from lcbench.runner.scheduler import Allowance, Scheduler
from lcbench.runner.sender import Sender
from lcbench.version import __version__


class Job:
    def __init__(
        self, deployment: Deployment, policy: Policy, out: Path | None, own_prices: Mapping[str, Price]
    ) -> None:
        self.deployment = deployment
        self.policy = policy
        self.out = out
        self.path: Path | None = None  # the folder, once it is claimed
        # Each model once, and the one under test first.
        self.deployments = {deployment.name: deployment}
        self.deployments |= {
            helper.name: helper for helper in policy.helpers.values() if helper.name != deployment.name
        }
        self.connections: dict[str, Connection] = {}
        self._own_prices = own_prices
        self._open = ExitStack()

    def close(self) -> None:
        self._open.close()
        self.connections.clear()

    def connect(self, *, start_servers: bool = False) -> None:
        """Nothing is generated or loaded. A private server is started only on request, since that can take minutes."""
        for name, deployment in self.deployments.items():
            if name not in self.connections and (start_servers or not is_private(deployment.model, deployment.options)):
                self.connections[name] = self._open.enter_context(connect(deployment, self._own_prices))

    def info(self, name: str) -> ServerInfo:
        model = self.deployments[name]
        return self.connections[name].info if name in self.connections else assumed_info(model.model, model.options)

    def prices(self) -> dict[str, Price]:
        prices = {name: price_of(model, self.info(name), self._own_prices) for name, model in self.deployments.items()}
        return {name: price for name, price in prices.items() if price}

    def earlier_run(self) -> RunFolder | None:
        """The run that this job would resume, as far as that shows before the model is loaded."""
        unknown = ["loaded window", *(f"{role}'s digest" for role in self.policy.helpers)]
        if self.deployment.name not in self.connections:
            address = self.info(self.deployment.name).address
            unknown += ["provider", "server version", "model digest", *["address"] * (not address)]
        earlier = self._resumable(unknown)
        return None if earlier is None or self._is_stale_for_a_gate(earlier) else earlier

    def _resumable(self, unknown: Collection[str] = ()) -> RunFolder | None:
        return None if self.policy.spec.fresh else resumable(self.manifest(), self._folder_name, self.out, unknown)

    def _is_stale_for_a_gate(self, earlier: RunFolder) -> bool:
        """A gate measures now, so it continues only what a gate began and did not finish."""
        return self.policy.spec.is_gate and (
            is_finished(earlier.path) is not False or not earlier.manifest().spec.is_gate
        )

    @contextmanager
    def scheduler(self, allowance: Allowance) -> Iterator[Scheduler]:
        """Load the models and lock the folder. At the end, every reply that was on its way is in the ledger."""
        self.connect(start_servers=True)
        embedder = self.policy.helpers.get("embedder")
        for name in self.deployments:
            if name == self.deployment.name or not (embedder and name == embedder.name):
                self.connections[name] = self.connections[name].loaded()
        manifest = self.manifest()
        if manifest.deployment.is_function:
            self.deployment.spec.warn_of_unused("on your own function", "max_output")
        fresh = self.policy.spec.fresh or self._must_start_again()
        with claim(manifest, self._folder_name, self.out, fresh=fresh) as folder:
            self.path = folder.path
            allowance.budget.include(folder, {})
            connections = {name: self.connections[name] for name in self.deployments}
            connections[self.deployment.name] = replace(
                connections[self.deployment.name], info=folder.manifest().deployment
            )
            scheduler = Scheduler(folder, connections, allowance)
            finished = [record.time for record in scheduler.records.values() if record.finished]
            if finished:
                note(f"Resuming {folder.path}, which holds {len(finished):,} finished requests.")
            try:
                yield scheduler
                scheduler.drain()
                scheduler.remember(requests=len(scheduler.records), spent_usd=scheduler.spent_usd)
            except OSError as error:
                message = f"Can't write to {folder.path}: {error.strerror}. Mend that, then run the same command."
                raise Incomplete(message) from None
            except Exception as error:
                scheduler.abandon()
                stopped = "budget" if isinstance(error, OverBudget) else scheduler.manifest.stopped
                scheduler.remember(stopped=stopped, spent_usd=scheduler.spent_usd)
                raise
            if finished and not scheduler.sent:
                note(
                    f"Nothing was left to send, so these answers are {age(min(finished))}. A change to the server "
                    "since then, such as its KV-cache type, can't be seen from here. --fresh measures again."
                )
            if failures := scheduler.failures():
                raise failures

    @property
    def _folder_name(self) -> str:
        command = self.policy.spec.command
        return slug(self.deployment.model, self.deployment.spec.label, None if command == "sweep" else command)

    def manifest(self) -> Manifest:
        spec, options, info = self.deployment.spec, self.deployment.options, self.info(self.deployment.name)
        return Manifest(
            format=RUN_FORMAT,
            model=self.deployment.model,
            name=self.deployment.name,
            label=spec.label,
            seed=spec.seed,
            spec=spec,
            identity=info.identity() | {"kv": options.kv, "flash": options.flash} | self.policy.identity(),
            digests={role: self.info(one.name).digest for role, one in self.policy.helpers.items()}
            | self.policy.digests(),
            deployment=info,
            all_cards=self.policy.all_cards,
            prices=self.prices(),
            versions={"lcbench": __version__, "python": platform.python_version()},
            created=datetime.now(UTC).isoformat(timespec="seconds"),
        )

    def _must_start_again(self) -> bool:
        # A function in memory may depend on any object of the caller's, so only `out` says that it is the same one.
        if self.deployment.options.function and not self.out:
            return True
        if (earlier := self._resumable()) is None:
            return False
        if self._is_stale_for_a_gate(earlier):
            note(f"A requirement is measured anew, so the answers in {earlier.path} are not used.")
            return True
        connection = self.connections[self.deployment.name]
        if code := connection.model.changed_since(_replies_in(earlier)):
            change = f"{earlier.path} measured other code: {code}"
        elif _window_has_grown(earlier, connection):
            change = f"The server now takes a prompt that it cut or refused in {earlier.path}"
        else:
            return False
        if self.out:
            raise InputError(f"{change}. Choose another --out, or add --fresh.")
        note(f"{change}, so this is a new run.")
        return True


def _replies_in(run: RunFolder) -> Iterator[Reply]:
    """The ledger is read only if a model looks at them."""
    yield from (record.reply for record in run.records().values() if record.reply and not record.model)


def _window_has_grown(earlier: RunFolder, connection: Connection) -> bool:
    """For a server that doesn't report its window, the only way to know is to send a lost prompt again."""
    info = connection.info
    reported = info.identity()["loaded window"] or info.sizes_window or info.refuses_overflow
    # No run is open yet to charge it to.
    if reported or is_paid(info.billing, connection.price) or any(map(is_repriced, earlier.spend.read())):
        return False
    lost = [r for r in earlier.records().values() if r.questions and delivery_of(r) in ("cut", "too_long")]
    if not lost:
        return False
    record = min(lost, key=tokens_sent)
    # Some servers count the room for the reply when they refuse.
    room = record.max_output if record.status == "too_long" else 0
    again = Request(record.request, record.cell, earlier.restore(record.prompt), [], room)
    now = Sender(Client(connection, Account(Budget(None)))).send(again, record.prompt)
    # A gateway's count clears no prompt, but one that has grown shows a change.
    return delivery_of(replace(now, evidence=replace(now.evidence, unconfirmed=False))) == "whole"
