"""A large catalog is read and indexed quickly, at a cost in proportion to its rows."""

import csv
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import date, timedelta
from multiprocessing import get_context
from pathlib import Path

from benchmarks.figure import Figure
from lcbench.common.seeded_random import SeededRandom
from lcbench.sources.tables import open_catalog
from lcbench.sources.wording import fill
from lcbench.spec import RunSpec
from lcbench.tasks.strategies import GUIDE_STRATEGIES

_WOODS = ("Oak", "Walnut", "Birch", "Ash", "Maple")
_TOWNS = ("Montréal", "Porto", "Malmö", "Leeds")


def write_catalog(path: Path, rows: int) -> None:
    """As a European spreadsheet saves it, with few repeated values, so that nearly every cell needs work."""
    rng = SeededRandom("catalog benchmark")
    with path.open("w", encoding="cp1252", newline="") as file:
        writer = csv.writer(file, delimiter=";")
        writer.writerows([["Price list"], [], ["SKU", "Name", "Price", "Weight", "Released", "Warehouse", "Notes"]])
        for row in range(rows):
            name = f"{rng.pick(_WOODS)} table {rng.below(10**6)}"
            price, weight = f"{rng.below(10**4)},{rng.below(100):02} €", f"{rng.below(10**4)},5 kg"
            released = date(2020, 1, 1) + timedelta(rng.below(1500))
            notes = f"Comes in {rng.below(9) + 1} boxes.\nWipe with a damp cloth and keep away from heat."
            writer.writerow([f"{row:07}", name, price, weight, f"{released:%d/%m/%Y}", rng.pick(_TOWNS), notes])


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def _read_and_index(path: Path) -> tuple[float, float, float]:
    """Wall time, processor time and peak memory."""
    started, started_work = time.perf_counter(), time.process_time()
    settings = RunSpec(guide=str(path))
    source = open_catalog(settings, 10)
    guide = source.guide(source.max_cards, 0, 1)
    select = GUIDE_STRATEGIES["retrieve"].prepare(guide, RunSpec())
    wanted = guide.cards[0]
    assert wanted in select(fill(source.wording.lookup.one, {"id": wanted.key}))
    return time.perf_counter() - started, time.process_time() - started_work, _peak_megabytes()


def measure(rows: int) -> tuple[float, float, float]:
    """In a fresh process, whose peak memory is that of this work alone."""
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        path = Path(folder) / "catalog.csv"
        write_catalog(path, rows)
        return pool.submit(_read_and_index, path).result()


def run() -> list[Figure]:
    (_, small_work, small_memory), (took, work, memory) = measure(10_000), measure(100_000)
    return [
        Figure("100,000 rows read and indexed", took, "s", at_most=15),
        Figure("100,000 rows, peak memory", memory, "MB", at_most=1000),
        Figure("100,000 rows against 10,000, processor time", work / small_work, "times", at_most=13),
        Figure("100,000 rows against 10,000, memory", memory / small_memory, "times", at_most=12),
    ]
