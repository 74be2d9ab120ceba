"""Throughput and memory against loopback servers. A bare SDK loop takes turns with the sweeps, to show the ceiling."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from statistics import fmean

from benchmarks.figure import Figure
from benchmarks.timing import CHECKOUT, Cost, cost_of
from tests.servers.anthropic import FakeAnthropic
from tests.servers.compatible import FakeCompatible

DELAY, CONCURRENCY, REQUESTS, ROUNDS = 0.2, 32, 1600, 2
Server = FakeAnthropic | FakeCompatible


def sweep(server: Server, options: str) -> Cost:
    with tempfile.TemporaryDirectory() as scratch:
        return cost_of(["sweep", server.name, "--yes", *options.split()], scratch, env=server.env)


def busy_sweep(server: Server) -> None:
    sweep(server, f"--cards 10 --trials {REQUESTS // 2} --concurrency {CONCURRENCY}")


def bare_sdk(server: Server) -> None:
    command = [sys.executable, "-m", "benchmarks.bare_sdk", server.name, str(REQUESTS), str(CONCURRENCY)]
    subprocess.run(command, cwd=CHECKOUT, env=os.environ | server.env, check=True)


def share_of_ideal(kind: type[Server], send: Callable[[Server], None]) -> float:
    """From the first request to the last reply, as the server sees them. The control's requests are included."""
    arrivals: list[float] = []
    with kind(delay=DELAY, fault=lambda number: arrivals.append(time.perf_counter())) as server:
        send(server)
    return len(arrivals) * DELAY / CONCURRENCY / (arrivals[-1] + DELAY - arrivals[0])


def run() -> Iterator[Figure]:
    sides = [
        ("openai/", FakeCompatible, busy_sweep, 0.9),
        ("Claude", FakeAnthropic, busy_sweep, 0.9),
        ("a bare loop on Anthropic's SDK", FakeAnthropic, bare_sdk, None),
    ]
    rounds = [[share_of_ideal(kind, send) for _, kind, send, _ in sides] for _ in range(ROUNDS)]
    for (name, _, _, target), shares in zip(sides, zip(*rounds, strict=True), strict=True):
        yield Figure(f"{name}, {CONCURRENCY} in flight, share of the ideal rate", fmean(shares), at_least=target)
    with FakeAnthropic(window=2_000_000) as server:
        megabytes = sweep(server, "--cards 25000 --trials 3").megabytes
    yield Figure("a sweep at 25,000 cards, peak memory", megabytes, "MB", at_most=500)
