"""Generating a guide takes time and memory in proportion to its size."""

import tracemalloc

from benchmarks.figure import Figure
from benchmarks.timing import seconds
from lcbench.sources.generator import Generator
from lcbench.sources.recipe import load_recipe


def measure(cards: int) -> tuple[float, int]:
    generator = Generator(load_recipe("larkfield-en"))
    took = seconds(lambda: generator.guide(cards, 0, 1).text, repeats=5)
    tracemalloc.start()
    _ = generator.guide(cards, 0, 1).text
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return took, peak


def run() -> list[Figure]:
    (small_time, small_memory), (large_time, large_memory) = measure(25_000), measure(250_000)
    return [
        Figure("25,000 cards", small_time, "s", at_most=1),
        Figure("250,000 cards against 25,000, time", large_time / small_time, "times", at_most=12),
        Figure("250,000 cards against 25,000, memory", large_memory / small_memory, "times", at_most=12),
    ]
