"""Throughput and memory against loopback servers."""

import os
import tempfile
import time
from collections.abc import Iterator

from benchmarks.figure import Figure
from benchmarks.timing import seconds_and_megabytes
from tests.servers.anthropic import FakeAnthropic
from tests.servers.compatible import FakeCompatible

DELAY, CONCURRENCY, REQUESTS = 0.2, 32, 1600


def sweep(server: FakeAnthropic | FakeCompatible, options: str) -> tuple[float, float]:
    os.environ.update(server.env)
    with tempfile.TemporaryDirectory() as scratch:
        return seconds_and_megabytes(["sweep", server.name, "--yes", *options.split()], scratch)


def rate(name: str, kind: type[FakeAnthropic | FakeCompatible]) -> Iterator[Figure]:
    arrivals: list[float] = []
    with kind(delay=DELAY, fault=lambda number: arrivals.append(time.perf_counter())) as server:
        total, _ = sweep(server, f"--cards 10 --trials {REQUESTS // 2} --concurrency {CONCURRENCY}")
    sending = arrivals[-1] + DELAY - arrivals[0]
    ideal = len(arrivals) * DELAY / CONCURRENCY
    yield Figure(f"{name}, --concurrency {CONCURRENCY}, share of the ideal rate", ideal / sending, at_least=0.9)
    yield Figure(f"{name}, start-up, grading and plotting", total - sending, "s")


def run() -> Iterator[Figure]:
    yield from rate("openai/", FakeCompatible)
    yield from rate("Claude", FakeAnthropic)
    with FakeAnthropic(window=2_000_000) as server:
        yield Figure("a sweep at 25,000 cards, peak memory", sweep(server, "--cards 25000")[1], "MB", at_most=500)
