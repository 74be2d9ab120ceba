"""Keeps spending under the cap, by writing down the worst case before each paid request."""

import threading
import uuid
from dataclasses import replace

from lcbench.analysis.spending import dollars, spending_of
from lcbench.errors import OverBudget
from lcbench.ledger.journal import Journal
from lcbench.ledger.records import Charge
from lcbench.models.base import Usage
from lcbench.models.prices import Price


class Budget:
    def __init__(
        self, journal: Journal[Charge], prices: dict[str, Price], cap: float | None, elsewhere: float = 0.0
    ) -> None:
        """`elsewhere` is what the other models of the same command have spent."""
        self._journal = journal
        self._prices = prices
        self._cap = cap
        earlier = spending_of(journal.read(), prices)
        self._committed = elsewhere + earlier.at_most
        self._in_flight = 0
        self._changed = threading.Condition()

    def reserve(self, model: str, request: str, worst: Usage) -> Charge:
        price = self._prices.get(model)
        charge = Charge(uuid.uuid4().hex[:16], model, request, worst, price.at_most(worst) if price else None)
        needed = charge.usd or 0.0
        with self._changed:
            while self._cap is not None and self._committed + needed > self._cap:
                if not self._in_flight:
                    raise OverBudget(
                        f"Stopped at --max-cost {self._cap:g}: {dollars(self._committed)} is spent or unsettled, and "
                        f"the next request could cost {dollars(needed)}. Raise --max-cost to resume."
                    )
                self._changed.wait()  # the others will mostly cost less than their worst case
            self._committed += needed
            self._in_flight += 1
        try:
            self._journal.append(charge)
        except OSError:
            self._release(needed)
            raise
        return charge

    def settle(self, reserved: Charge, used: Usage | None) -> None:
        """Without `used`, nobody knows what was billed, so the reservation stands."""
        price = self._prices.get(reserved.model)
        saved = 0.0
        try:
            if used is not None:
                settled = replace(reserved, usage=used, usd=price.cost(used) if price else None, settled=True)
                self._journal.append(settled)
                saved = (reserved.usd or 0.0) - (settled.usd or 0.0)
        finally:
            self._release(saved)

    def _release(self, usd: float) -> None:
        with self._changed:
            self._committed -= usd
            self._in_flight -= 1
            self._changed.notify_all()
