"""Keeps spending under the cap, by writing down the worst case before each paid request."""

import threading
import uuid
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path

from lcbench.analysis.spending import charges_of, is_repriced, spending_of
from lcbench.common.errors import InputError, OverBudget
from lcbench.common.terminal import dollars
from lcbench.ledger.folder import RunFolder
from lcbench.ledger.records import Charge
from lcbench.models.base import Usage
from lcbench.models.prices import Price, cost_of
from lcbench.runner.connection import Connection


def unknown_price(model: str) -> InputError:
    return InputError(
        f"--max-cost can't be kept, because the price of {model} is unknown. "
        "Give it in a --prices file, or use --yes without a cap."
    )


def is_paid(billing: str, price: Price | None) -> bool:
    return billing == "metered" or price is not None


class Budget:
    """The one cap of a command, shared by all its runs and threads."""

    def __init__(self, cap: float | None, agreed: Collection[str] = ()) -> None:
        """`agreed` names the deployments that the user will pay for. A cap is consent for all."""
        self.cap = cap
        self.agreed = agreed
        self._committed: dict[Path | None, float] = {}  # by run folder
        self._in_flight = 0
        self._changed = threading.Condition()

    def include(self, folder: RunFolder, prices: Mapping[str, Price]) -> None:
        """Count what a run has already spent. Nothing of that run may be in flight."""
        spent = spending_of(charges_of(folder), {**folder.manifest().prices, **prices}).at_most
        with self._changed:
            self._committed[folder.path.resolve()] = spent

    def committed(self, run: Path | None) -> float:
        return self._committed.get(run, 0.0)

    def reserve(self, run: Path | None, worst_case: Callable[[], Charge]) -> Charge:
        """The worst case is worked out again after a wait, since a reply may have raised the price."""
        with self._changed:
            while (usd := (charge := worst_case()).usd or 0.0) and self.cap is not None:
                if (total := sum(self._committed.values())) + usd <= self.cap:
                    break
                if not self._in_flight:
                    raise OverBudget(
                        f"Stopped at --max-cost {self.cap:g}: {dollars(total)} is spent or unsettled, and "
                        f"the next request could cost {dollars(usd)}. Raise --max-cost to resume."
                    )
                self._changed.wait()  # the others will mostly cost less than their worst case
            self._committed[run] = self.committed(run) + usd
            self._in_flight += bool(usd)
            return charge

    def release(self, run: Path | None, reserved: float, spent: float) -> None:
        with self._changed:
            self._committed[run] = self.committed(run) - (reserved - spent)
            self._in_flight -= bool(reserved)
            self._changed.notify_all()


class Account:
    """The paid calls of one run. They go into its `spend.jsonl`, if it has a folder."""

    def __init__(self, budget: Budget, folder: RunFolder | None = None) -> None:
        self.budget = budget
        self._folder = folder
        self._run = folder.path.resolve() if folder else None
        self._lock = threading.Lock()
        # For each deployment, the dearest call to each model that was not billed at the deployment's own price.
        self._repriced: dict[str, dict[str | None, Charge]] = {}
        self.total = budget.committed(self._run)  # of the calls that have ended, at most

    def resume(self, connections: Mapping[str, Connection]) -> None:
        """Learn from the run's earlier calls, and bill those whose price is known only now."""
        for charge in {one.id: one for one in self._folder.spend.read()}.values() if self._folder else ():
            connection = connections.get(charge.model)
            if charge.usd is None and charge.billed_as and connection:
                self.settle(charge, connection, charge.usage if charge.settled else None, charge.billed_as)
            else:
                self._learn(charge)

    def reserve(self, connection: Connection, request: str, worst: Usage) -> Charge:
        charge = self.budget.reserve(self._run, lambda: self._worst_case(connection, request, worst))
        try:
            self._write(charge, connection)
        except OSError:
            self.budget.release(self._run, charge.usd or 0.0, 0.0)
            raise
        return charge

    def settle(self, reserved: Charge, connection: Connection, used: Usage | None, answered: str | None) -> None:
        """Without `used`, nobody knows what was billed, so the worst case stands, at the price of what answered."""
        charge = reserved
        try:
            if used == Usage():  # It was turned away. What the user's own code spent before it failed can't be seen.
                usd = None if connection.info.is_function and not connection.price else 0.0
                charge = Charge(reserved.id, reserved.model, reserved.request, used, usd, settled=True)
            else:
                # A reply that doesn't name its model is billed as the dearest that has answered.
                billed_as, price = connection.billed_as(answered or reserved.billed_as, used or reserved.usage)
                charge = replace(reserved, billed_as=billed_as, price=price if billed_as else None)
                if used:
                    charge = replace(charge, usage=used, usd=cost_of(used, price), settled=True)
                elif (billed_as, charge.price) != (reserved.billed_as, reserved.price):
                    charge = replace(charge, usd=price.at_most(reserved.usage) if price else None)
            self._learn(charge)
            if charge != reserved:
                self._write(charge, connection)
        finally:
            with self._lock:
                self.total += charge.usd or 0.0
            self.budget.release(self._run, reserved.usd or 0.0, charge.usd or 0.0)

    def _worst_case(self, connection: Connection, request: str, worst: Usage) -> Charge:
        name, asked = connection.deployment.name, connection.price
        seen = list(self._repriced.get(name, {}).values())
        may_pay = self.budget.cap is not None or name in self.budget.agreed
        if not may_pay and (seen or is_paid(connection.info.billing, asked)):
            sign = f": {seen[0].billed_as or 'a server that reports a cost'} answered" if seen else ""
            raise InputError(
                f"{name} is paid for{sign}. To go on, add --yes, or --max-cost USD with its price in a --prices file."
            )
        plain = Charge(uuid.uuid4().hex[:16], name, request, worst, asked.at_most(worst) if asked else None)
        cases = [plain]
        for earlier in seen:
            price = earlier.price if earlier.billed_as else asked
            listed, billed = price.at_most(earlier.usage) if price else 0.0, earlier.usd or 0.0
            if price and (listed or not billed):
                usd = price.at_most(worst) * (billed / listed if billed > listed else 1)
                cases.append(replace(plain, usd=usd, billed_as=earlier.billed_as, price=earlier.price))
            elif self.budget.cap is not None:
                raise unknown_price(f"{earlier.billed_as}, which answered for {name}," if earlier.billed_as else name)
        return max(cases, key=lambda case: case.usd or 0.0)

    def _learn(self, charge: Charge) -> None:
        with self._lock:
            seen = self._repriced.get(charge.model, {})
            if is_repriced(charge) and (charge.usd or 0) >= (seen.get(charge.billed_as, charge).usd or 0):
                self._repriced[charge.model] = seen | {charge.billed_as: charge}

    def _write(self, charge: Charge, connection: Connection) -> None:
        if self._folder and (charge.model in self._repriced or not connection.is_free):
            self._folder.spend.append(charge)
