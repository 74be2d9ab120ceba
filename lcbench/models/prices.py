"""What a model's tokens cost: from the user's file, or else from genai-prices."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from lcbench.common.errors import InputError
from lcbench.common.files import read_data, validate
from lcbench.models.base import ServerInfo, Usage
from lcbench.models.sellers import is_another_model, seller_of

# Shorter prompts are not cached, whatever the request asks for.
_CACHE_MINIMUM = {"claude-haiku-4-5": 4096, "claude-opus-4": 4096, "-5-5": 512, "gemini": 4096}
_USUAL_CACHE_MINIMUM = 1024
_GENAI_KEYS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "thinking": "output_reasoning_mtok",
    "cache_read": "cache_read_mtok",
    "cache_write": "cache_write_mtok",
}


@dataclass(frozen=True)
class Rates:
    """US dollars per million tokens, for requests whose prompt is longer than `above`."""

    above: int
    input: float
    output: float
    thinking: float
    cache_read: float
    cache_write: float


@dataclass(frozen=True)
class Price:
    tiers: list[Rates]  # in rising order of `above`, from 0
    source: str
    date: str
    cache_minimum: int = _USUAL_CACHE_MINIMUM

    def rates(self, prompt_tokens: int) -> Rates:
        """A tier applies to the whole request, and cached tokens count towards it."""
        return next((tier for tier in reversed(self.tiers) if prompt_tokens > tier.above), self.tiers[0])

    def parts(self, usage: Usage) -> dict[str, float]:
        rates = self.rates(usage.input or 0)
        read, written, thought = usage.cache_read or 0, usage.cache_write or 0, usage.thinking or 0
        return {
            "input": max(0, (usage.input or 0) - read - written) * rates.input / 1e6,
            "cache_write": written * rates.cache_write / 1e6,
            "cache_read": read * rates.cache_read / 1e6,
            "thinking": thought * rates.thinking / 1e6,
            "output": max(0, (usage.output or 0) - thought) * rates.output / 1e6,
        }

    def cost(self, usage: Usage) -> float:
        return sum(self.parts(usage).values())

    def highest(self, prompt_tokens: int) -> tuple[float, float]:
        """The highest rates in and out for a prompt of up to this many tokens."""
        tiers = [tier for tier in self.tiers if tier.above < max(1, prompt_tokens)]
        return max(tier.input for tier in tiers), max(tier.output for tier in tiers)

    def times(self, factor: float) -> "Price":
        rates = ({kind: factor * getattr(tier, kind) for kind in _GENAI_KEYS} for tier in self.tiers)
        return replace(self, tiers=[Rates(tier.above, **new) for tier, new in zip(self.tiers, rates, strict=True)])

    def at_most(self, usage: Usage) -> float:
        """The dearest way to bill up to this many tokens. `cache_write` says that a write may happen."""
        prompt, reply = usage.input or 0, usage.output or 0
        return max(
            prompt * max(tier.input, tier.cache_write if usage.cache_write else 0) / 1e6
            + reply * max(tier.output, tier.thinking) / 1e6
            for tier in self.tiers
            if tier.above < max(1, prompt)
        )


def cost_of(usage: Usage, price: Price | None) -> float | None:
    if usage.usd is not None:
        return usage.usd
    return price.cost(usage) if price and usage.input else None


Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid")
    input: Dollars
    output: Dollars
    thinking: Dollars | None = None
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


class _Tier(_Entry):
    above: int = Field(gt=0)


class _ModelEntry(_Entry):
    tiers: list[_Tier] = []


def read_prices(path: str | None) -> dict[str, Price]:
    if path is None:
        return {}
    entries = validate(dict[str, _ModelEntry], read_data(Path(path)), Path(path))
    if not entries:
        raise InputError(f"{path} holds no prices. See docs/formats.md for the format, or leave out --prices.")
    prices = {}
    for name, entry in entries.items():
        tiers = [entry, *sorted(entry.tiers, key=lambda tier: tier.above)]
        prices[name] = _price(name, [tier.model_dump() for tier in tiers], Path(path).name, datetime.now(UTC))
    return prices


def price_named(model: str, own: Mapping[str, Price]) -> Price | None:
    """The user's price for a model that answered, whose name may have gained a date or an owner."""
    return own.get(model) or next((price for name, price in own.items() if not is_another_model(name, model)), None)


def find_price(name: str, deployment: ServerInfo, own: dict[str, Price], when: datetime | None = None) -> Price | None:
    """None for a model that is free to run, and for one whose price nobody told us."""
    if price := own.get(name) or own.get(deployment.model):
        return price
    model, price_list, seller = deployment.model, deployment.price_list, seller_of(deployment.model)
    if seller and seller.price_list == price_list:
        model = seller.model
    return listed_price(price_list, model, when)


def listed_price(price_list: str | None, model: str, when: datetime | None = None) -> Price | None:
    if price_list is None:
        return None
    from genai_prices import Usage as Tokens
    from genai_prices import calc_price

    when = when or datetime.now(UTC)
    try:
        found = calc_price(Tokens(input_tokens=1), model, provider_id=price_list, genai_request_timestamp=when)
    except LookupError:
        return None
    listed = {ours: vars(found.model_price).get(theirs) for ours, theirs in _GENAI_KEYS.items()}
    if listed["input"] is None:
        return None
    starts = {0} | {tier.start for rate in listed.values() for tier in getattr(rate, "tiers", ())}
    tiers = [{"above": above} | {kind: _at(rate, above) for kind, rate in listed.items()} for above in sorted(starts)]
    return _price(model, tiers, f"genai-prices {version('genai-prices')}", when)


def _at(rate: Any, above: int) -> float | None:
    if not hasattr(rate, "tiers"):
        return None if rate is None else float(rate)
    return float(next((tier.price for tier in reversed(rate.tiers) if tier.start <= above), rate.base))


def _price(model: str, tiers: list[dict[str, Any]], source: str, when: datetime) -> Price:
    """Kinds of token that have no rate of their own cost what plain input or output does."""
    rates = []
    for tier in tiers:
        plain = {"input": tier["input"], "output": tier["output"] or 0.0}
        usual = {"thinking": plain["output"], "cache_read": plain["input"], "cache_write": plain["input"]}
        special = {kind: rate if tier[kind] is None else tier[kind] for kind, rate in usual.items()}
        rates.append(Rates(tier.get("above", 0), **plain, **special))
    minimum = next((tokens for part, tokens in _CACHE_MINIMUM.items() if part in model), _USUAL_CACHE_MINIMUM)
    return Price(rates, source, when.date().isoformat(), minimum)
