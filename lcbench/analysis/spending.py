"""What a run has cost."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from lcbench.ledger.folder import RunFolder
from lcbench.ledger.records import Charge, Record
from lcbench.models.base import Usage
from lcbench.models.prices import Price


@dataclass(frozen=True)
class Spending:
    usd: float | None  # None when a price, or all of the bill, is unknown
    unsettled_usd: float  # the worst case of requests whose bill never came back
    at_most: float  # of the requests that have a price
    parts: dict[str, float]  # by kind of token


def charges_of(folder: RunFolder, records: Mapping[str, Record] | None = None) -> list[Charge]:
    """The lines of `spend.jsonl`. If some are lost, what the ledger shows of them stands in."""
    manifest, charges = folder.manifest(), folder.spend.read()
    if not manifest.prices and manifest.deployment.billing == "free":
        return charges
    records = folder.records() if records is None else records
    charged = {charge.request for charge in charges}
    for record in records.values():
        model = record.model or manifest.key
        is_paid = model in manifest.prices or (model == manifest.key and manifest.deployment.billing != "free")
        if record.reply and is_paid and record.request not in charged:
            known = record.reply.usage.input is not None
            usage = record.reply.usage if known else Usage(record.evidence.sent.high, record.max_output)
            charges.append(Charge(record.request, model, record.request, usage, None, settled=known))
    # Probes and failed attempts have no line in the ledger, but they are in its running total.
    total = max((record.spent_usd for record in records.values()), default=0.0)
    if (lost := total - spending_of(charges, manifest.prices).at_most) > 1e-9:
        charges.append(Charge("lost", manifest.key, "lost", Usage(), lost))
    return charges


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
