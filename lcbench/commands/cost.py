"""The rows of `lcbench cost`."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields

from lcbench.analysis.spending import CACHE_MINUTES, DAYS_A_MONTH, TrafficCost, traffic_cost
from lcbench.commands.tokens import own_count
from lcbench.common.errors import LcbenchError
from lcbench.common.terminal import dollars
from lcbench.ledger.records import OUTPUT_FORMAT
from lcbench.models.base import Usage
from lcbench.models.prices import Price
from lcbench.models.registry import assumed_info, tokens_per_character
from lcbench.report.document import Table, number
from lcbench.report.render.terminal import print_json, print_table, say
from lcbench.runner.connection import price_of
from lcbench.runner.deployment import Deployment
from lcbench.spec import RunSpec


@dataclass(frozen=True)
class CostRow:
    model: str
    tokens: int
    estimated: bool  # from the number of characters
    output_tokens: int
    price: Price | None
    cost: TrafficCost | None
    local: bool


def estimate(name: str, prompt: str | int, output: int, requests_per_day: float, own: dict[str, Price]) -> CostRow:
    """`prompt` is a text, or its number of tokens."""
    deployment = Deployment.parse(name, RunSpec())
    info = assumed_info(deployment.model, deployment.options)
    tokens = prompt if isinstance(prompt, int) else round(len(prompt) * tokens_per_character(name))
    estimated = isinstance(prompt, str)
    if isinstance(prompt, str) and info.billing != "free":
        with suppress(LcbenchError):  # no key, or no way to count: the figure is then labelled as an estimate
            tokens, estimated = own_count(name, prompt, may_generate=False), False
    price = price_of(deployment, info, own)
    cost = traffic_cost(price, Usage(tokens, output), tokens, requests_per_day) if price else None
    return CostRow(deployment.name, tokens, estimated, output, price, cost, info.billing == "free")


def print_estimates(estimates: Sequence[CostRow], requests_per_day: float, *, as_json: bool) -> None:
    if as_json:
        no_cost = dict.fromkeys(field.name for field in fields(TrafficCost))
        rows = [asdict(found) for found in estimates]
        models = [(row.pop("cost") or no_cost) | row for row in rows]
        print_json({"format": OUTPUT_FORMAT, "requests_per_day": requests_per_day, "models": models})
        return
    header = ("model", "input tokens", "per request", "with caching", "per month", "per month with caching")
    output = estimates[0].output_tokens
    title = f"{requests_per_day:,.10g} requests a day for {DAYS_A_MONTH} days, {output:,} output tokens each"
    print_table(Table(title, header, [_row(found) for found in estimates], ["model"]))
    for found in estimates:
        say(f"{found.model}: {' '.join(_remarks(found))}")


def _row(found: CostRow) -> list[str]:
    tokens = f"{'about ' if found.estimated else ''}{number(found.tokens)}"
    if found.cost is None:
        return [found.model, tokens, *["local" if found.local else "unknown"] * 4]
    cost = found.cost
    amounts = (cost.per_request_usd, cost.per_request_cached_usd, cost.per_month_usd, cost.per_month_cached_usd)
    return [found.model, tokens, *map(dollars, amounts)]


def _remarks(found: CostRow) -> Iterator[str]:
    price, cost = found.price, found.cost
    if found.estimated:
        yield "The tokens are an estimate from the length of the text."
    if price is None or cost is None:
        local = "It runs on your hardware, where a sweep shows seconds and tokens per second."
        yield local if found.local else "Its price is unknown. Give it in a --prices file."
        return
    for below, tier in zip(price.tiers, price.tiers[1:], strict=False):
        yield (
            f"Above {tier.above:,} tokens the whole request costs {dollars(tier.input)} per million input tokens, "
            f"not {dollars(below.input)}."
        )
    if found.tokens < price.cache_minimum:
        yield f"Prompts under {price.cache_minimum:,} tokens are not cached."
    else:
        dearer = ", so caching costs more than it saves" if cost.per_month_cached_usd > cost.per_month_usd else ""
        yield f"A cache that lasts {CACHE_MINUTES} minutes would serve {cost.cache_hit_share:.0%} of requests{dearer}."
    yield f"Prices from {price.source}, as of {price.date}."
