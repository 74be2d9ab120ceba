"""`compare` on real Granite: its verdict on each KV-cache type."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figure import Figure
from lcbench.commands.compare import compare_deployments
from lcbench.experiments.compare import Compare
from lcbench.options import spec_of

MODEL = "granite-4.0-350m"
EXPECTED = {f"{MODEL},kv=q4_0": "worse", f"{MODEL},kv=q8_0": "no worse"}


def run() -> Iterator[Figure]:
    for candidate, expected in EXPECTED.items():
        with tempfile.TemporaryDirectory() as scratch:
            found, _ = compare_deployments(MODEL, candidate, Compare(spec_of("compare")), Path(scratch, "run"), None)
        print(found.sentence, *found.notes())
        name = f"{candidate} is found {expected}, after {len(found.guides)} guides"
        yield Figure(name, found.change.verdict == expected, at_least=1)
