"""What a run has cost."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from lcbench.ledger.records import Charge
from lcbench.models.prices import Price


@dataclass(frozen=True)
class Spending:
    usd: float | None  # None when a price, or all of the bill, is unknown
    unsettled_usd: float  # the worst case of requests whose bill never came back
    at_most: float  # of the requests that have a price
    parts: dict[str, float]  # by kind of token


def spending_of(charges: Iterable[Charge], prices: Mapping[str, Price]) -> Spending:
    settled: list[float] = []
    unsettled: list[float] = []
    by_kind: dict[str, float] = defaultdict(float)
    unknown = False
    for charge in {charge.id: charge for charge in charges}.values():
        price = prices.get(charge.model)
        # A charge keeps the price of its day. One that had none takes the price that was given later.
        usd = charge.usd
        if usd is None and price:
            usd = price.cost(charge.usage) if charge.settled else price.at_most(charge.usage)
        unknown |= usd is None
        (settled if charge.settled else unsettled).append(usd or 0.0)
        if price and charge.settled:
            for kind, part in price.parts(charge.usage).items():
                by_kind[kind] += part
    paid, open_ = math.fsum(settled), math.fsum(unsettled)
    unknown |= open_ > 0 and not paid  # a paid run never costs $0
    parts = {kind: round(usd, 10) for kind, usd in by_kind.items()}
    return Spending(None if unknown else round(paid, 10), round(open_, 10), paid + open_, parts)


def dollars(usd: float | None) -> str:
    """Cents where they are enough, and three significant digits below a dollar."""
    if usd is None:
        return "unknown"
    if usd >= 1 or usd <= 0:
        return f"${usd:,.2f}"
    whole, _, decimals = f"{usd:.{2 - math.floor(math.log10(usd))}f}".partition(".")
    return f"${whole}.{decimals.rstrip('0').ljust(2, '0')}"
