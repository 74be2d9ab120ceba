"""How long recall takes as one user's facts pile up. The query's embedding is left out."""

import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.figure import Figure
from benchmarks.timing import seconds
from lcbench.conversation.store import FactStore

FEW, MANY = 2_000, 20_000
DIMENSIONS = 384
START = datetime(2026, 1, 1, tzinfo=UTC)
NOW = START + timedelta(days=30)


def run() -> list[Figure]:
    rng = np.random.default_rng(0)
    query = rng.normal(size=DIMENSIONS).tolist()

    def fill(store: FactStore, numbers: range) -> None:
        for number in numbers:
            vector, time = rng.normal(size=DIMENSIONS).tolist(), START + timedelta(minutes=number)
            store.add("ana", f"Fact {number}.", vector, source="user", time=time, importance=1 + number % 10)

    def recall_ms(store: FactStore, repeats: int = 1) -> float:
        return 1000 * seconds(lambda: store.recall("ana", query, NOW), repeats)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "facts.sqlite"
        with FactStore(path) as store:
            fill(store, range(FEW))
            few = recall_ms(store, 50)
            adding = seconds(lambda: fill(store, range(FEW, MANY))) / (MANY - FEW)
        with FactStore(path) as store:
            cold = recall_ms(store)
            many = recall_ms(store, 50)
            after_adding = []
            for number in range(MANY, MANY + 9):
                fill(store, range(number, number + 1))
                after_adding.append(recall_ms(store))
    return [
        Figure(f"recall from {FEW:,} facts", few, "ms"),
        Figure(f"recall from {MANY:,} facts", many, "ms", at_most=50),
        Figure("time for ten times the facts", many / few, "x", at_most=MANY / FEW),
        Figure(f"recall from {MANY:,} facts just after adding one", median(after_adding), "ms", at_most=50),
        Figure(f"first recall from {MANY:,} facts, which reads them from the file", cold, "ms"),
        Figure("adding a fact", 1000 * adding, "ms"),
    ]
