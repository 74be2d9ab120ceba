"""What a prompt costs in production, at a given rate of requests."""

import math
from dataclasses import dataclass

from lcbench.errors import InputError
from lcbench.models.base import Usage
from lcbench.models.prices import Price

CACHE_MINUTES = 5  # each use renews it
DAYS_A_MONTH = 30
MOST_REQUESTS_A_DAY = 1e12


@dataclass(frozen=True)
class TrafficCost:
    per_request_usd: float
    per_request_cached_usd: float  # on average, over hits and misses
    per_month_usd: float
    per_month_cached_usd: float
    cache_hit_share: float


def check_rate(requests_per_day: float) -> None:
    if not 0 < requests_per_day <= MOST_REQUESTS_A_DAY:
        raise InputError(f"--requests-per-day is {requests_per_day:g}. Give a number above 0, such as 1000.")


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
