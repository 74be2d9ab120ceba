"""Keeps spending under the cap, by writing down the worst case before each paid request."""

import threading
import uuid
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from lcbench.analysis.spending import charges_of, dollars, spending_of
from lcbench.errors import OverBudget
from lcbench.ledger.folder import RunFolder
from lcbench.ledger.records import Charge
from lcbench.models.base import Usage
from lcbench.models.prices import Price


class Budget:
    """The one cap of a command, shared by all its runs and threads."""

    def __init__(self, cap: float | None) -> None:
        self._cap = cap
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

    def reserve(self, run: Path | None, usd: float) -> None:
        with self._changed:
            while usd and self._cap is not None and (total := sum(self._committed.values())) + usd > self._cap:
                if not self._in_flight:
                    raise OverBudget(
                        f"Stopped at --max-cost {self._cap:g}: {dollars(total)} is spent or unsettled, and "
                        f"the next request could cost {dollars(usd)}. Raise --max-cost to resume."
                    )
                self._changed.wait()  # the others will mostly cost less than their worst case
            self._committed[run] = self.committed(run) + usd
            self._in_flight += 1

    def release(self, run: Path | None, unspent: float) -> None:
        with self._changed:
            self._committed[run] -= unspent
            self._in_flight -= 1
            self._changed.notify_all()


class Account:
    """The paid calls of one run. They go into its `spend.jsonl`, if it has a folder."""

    def __init__(self, budget: Budget, folder: RunFolder | None = None) -> None:
        self._budget = budget
        self._folder = folder
        self._run = folder.path.resolve() if folder else None
        self._lock = threading.Lock()
        self.total = budget.committed(self._run)  # of the calls that have ended, at most

    def reserve(self, model: str, price: Price | None, request: str, worst: Usage) -> Charge:
        charge = Charge(uuid.uuid4().hex[:16], model, request, worst, price.at_most(worst) if price else None)
        self._budget.reserve(self._run, charge.usd or 0.0)
        try:
            self._write(charge)
        except OSError:
            self._budget.release(self._run, charge.usd or 0.0)
            raise
        return charge

    def settle(self, reserved: Charge, price: Price | None, used: Usage | None) -> None:
        """Without `used`, nobody knows what was billed, so the reservation stands."""
        unspent = 0.0
        try:
            if used is not None:
                settled = replace(reserved, usage=used, usd=price.cost(used) if price else None, settled=True)
                self._write(settled)
                unspent = (reserved.usd or 0.0) - (settled.usd or 0.0)
        finally:
            with self._lock:
                self.total += (reserved.usd or 0.0) - unspent
            self._budget.release(self._run, unspent)

    def _write(self, charge: Charge) -> None:
        if self._folder:
            self._folder.spend.append(charge)
