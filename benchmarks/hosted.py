"""Throughput and memory against a loopback server that speaks Anthropic's protocol."""

import os
import tempfile
import time

from benchmarks.figure import Figure
from benchmarks.timing import seconds_and_megabytes
from tests.servers.anthropic import FakeAnthropic

DELAY, CONCURRENCY, REQUESTS = 0.2, 32, 1600


def sweep(server: FakeAnthropic, options: str) -> tuple[float, float]:
    os.environ.update(server.env)
    with tempfile.TemporaryDirectory() as scratch:
        return seconds_and_megabytes(["sweep", server.name, "--yes", *options.split()], scratch)


def run() -> list[Figure]:
    arrivals: list[float] = []
    with FakeAnthropic(delay=DELAY, fault=lambda number: arrivals.append(time.perf_counter())) as server:
        total, _ = sweep(server, f"--cards 10 --trials {REQUESTS // 2} --concurrency {CONCURRENCY}")
    sending = arrivals[-1] + DELAY - arrivals[0]
    ideal = len(arrivals) * DELAY / CONCURRENCY
    with FakeAnthropic(window=2_000_000) as server:
        _, megabytes = sweep(server, "--cards 25000")
    return [
        Figure(f"--concurrency {CONCURRENCY}, share of the ideal rate", ideal / sending, at_least=0.9),
        Figure("start-up, grading and plotting", total - sending, "s"),
        Figure("a sweep at 25,000 cards, peak memory", megabytes, "MB", at_most=500),
    ]
