"""What a run cost, and what the same requests would cost as traffic."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from lcbench.ledger.folder import RunFolder
from lcbench.ledger.records import Charge, Manifest, Record
from lcbench.models.base import Usage
from lcbench.models.prices import Price, price_named
from lcbench.models.sellers import is_another_model, vendor_of

CACHE_MINUTES = 5  # each use renews it
DAYS_A_MONTH = 30


@dataclass(frozen=True)
class Spending:
    usd: float | None  # None when a price, or all of the bill, is unknown
    unsettled_usd: float  # the worst case of requests whose bill never came back
    at_most: float  # of the requests that have a price
    parts: dict[str, float]  # by kind of token
    is_reported: bool  # the server said what some calls cost


@dataclass(frozen=True)
class Bill:
    spending: Spending
    # For each deployment that was not billed at its own price, the price that its calls came to on average.
    repriced: dict[str, Price | None]
    by_request: dict[str, float]  # what the requests to those deployments cost


def is_repriced(charge: Charge) -> bool:
    """Whether the reply set the cost, by naming another model or a sum."""
    return bool(charge.billed_as) or charge.usage.usd is not None


def bill_of(folder: RunFolder, manifest: Manifest, records: Mapping[str, Record], given: Mapping[str, Price]) -> Bill:
    """`given` holds prices that replace those of the day, for the model under test and for whatever answered."""
    prices, is_alias = manifest.prices, not vendor_of(manifest.deployment.model)
    charges = list({charge.id: charge for charge in charges_of(folder, records)}.values())
    for place, charge in enumerate(charges if given else ()):
        price = given.get(manifest.name) if charge.model == manifest.name else None
        if charge.billed_as:
            price = price_named(charge.billed_as, given) or (price if is_alias and not charge.price else None)
        if price:
            charges[place] = replace(charge, usd=None, price=price if charge.billed_as else None)
    repriced: dict[str, Price | None] = {}
    by_request: dict[str, float] = {}
    for model in {charge.model for charge in charges if is_repriced(charge)}:
        calls = [one for one in charges if one.model == model and one.settled and (one.usage.input or one.usage.usd)]
        costs = [_usd(replace(one, usd=None), prices) for one in calls]
        repriced[model] = None
        if calls and None not in costs:
            by_request |= {one.request: usd or 0.0 for one, usd in zip(calls, costs, strict=True)}
            price = _price(max(calls, key=lambda one: _usd(one, prices) or 0.0), prices)
            listed = math.fsum(price.cost(one.usage) for one in calls) if price else 0.0
            paid = math.fsum(filter(None, costs))
            repriced[model] = price.times(paid / listed) if price and listed else None if paid else price
    return Bill(spending_of(charges, prices), repriced, by_request)


def _price(charge: Charge, prices: Mapping[str, Price]) -> Price | None:
    return charge.price if charge.billed_as else prices.get(charge.model)


def _usd(charge: Charge, prices: Mapping[str, Price]) -> float | None:
    """A charge keeps the price of its day. One that had none takes the price that was given later."""
    usd = charge.usage.usd if charge.usd is None else charge.usd
    if usd is None and (price := _price(charge, prices)):
        return price.cost(charge.usage) if charge.settled else price.at_most(charge.usage)
    return usd


def charges_of(folder: RunFolder, records: Mapping[str, Record] | None = None) -> list[Charge]:
    """The lines of `spend.jsonl`. If some are lost, what the ledger shows of them stands in."""
    manifest, charges = folder.manifest(), folder.spend.read()
    if not manifest.prices and manifest.deployment.billing == "free":
        return charges
    records = folder.records() if records is None else records
    charged = {charge.request for charge in charges}
    for record in records.values():
        model = record.model or manifest.name
        is_paid = model in manifest.prices or (model == manifest.name and manifest.deployment.billing != "free")
        if record.reply and is_paid and record.request not in charged:
            known = record.reply.usage.input is not None
            usage = record.reply.usage if known else Usage(record.evidence.sent.high, record.max_output)
            # The price of another model that answered was in the lost line alone.
            answered = record.reply.model_version
            is_another = manifest.deployment.billing == "metered" and is_another_model(model.split(",")[0], answered)
            charges.append(
                Charge(record.request, model, record.request, usage, None, known, answered if is_another else None)
            )
    # Probes and failed attempts have no line in the ledger, but they are in its running total.
    total = max([manifest.spent_usd, *(record.spent_usd for record in records.values())])
    if (lost := total - spending_of(charges, manifest.prices).at_most) > 1e-9:
        charges.append(Charge("lost", manifest.name, "lost", Usage(), lost))
    return charges


def spending_of(charges: Iterable[Charge], prices: Mapping[str, Price]) -> Spending:
    settled: list[float] = []
    unsettled: list[float] = []
    by_kind: dict[str, float] = defaultdict(float)
    unknown = is_reported = False
    for charge in {charge.id: charge for charge in charges}.values():
        price, usd = _price(charge, prices), _usd(charge, prices)
        unknown |= usd is None
        (settled if charge.settled else unsettled).append(usd or 0.0)
        is_reported |= charge.usage.usd is not None
        if price and charge.settled and charge.usage.usd is None:
            for kind, part in price.parts(charge.usage).items():
                by_kind[kind] += part
    paid, open_ = math.fsum(settled), math.fsum(unsettled)
    unknown |= open_ > 0 and not paid  # a paid run never costs $0
    parts = {kind: round(usd, 10) for kind, usd in by_kind.items()}
    return Spending(None if unknown else round(paid, 10), round(open_, 10), paid + open_, parts, is_reported)


@dataclass(frozen=True)
class TrafficCost:
    per_request_usd: float
    per_request_cached_usd: float  # on average, over hits and misses
    per_month_usd: float
    per_month_cached_usd: float
    cache_hit_share: float


def traffic_cost(price: Price, usage: Usage, shared_tokens: int, requests_per_day: float) -> TrafficCost:
    """`shared_tokens` is the start of the prompt that is the same in every request.

    Requests arrive at random through the day, so one finds the cache alive if another came within its lifetime.
    """
    plain = price.cost(Usage(usage.input, usage.output, usage.thinking))
    cached, hits = plain, 0.0
    if shared_tokens >= price.cache_minimum:
        hits = 1 - math.exp(-requests_per_day * CACHE_MINUTES / (24 * 60))
        hit = price.cost(Usage(usage.input, usage.output, usage.thinking, cache_read=shared_tokens))
        miss = price.cost(Usage(usage.input, usage.output, usage.thinking, cache_write=shared_tokens))
        cached = hits * hit + (1 - hits) * miss
    month = requests_per_day * DAYS_A_MONTH
    return TrafficCost(round(plain, 12), round(cached, 12), round(plain * month, 8), round(cached * month, 8), hits)
