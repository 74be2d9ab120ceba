"""How long `lcbench runs` takes to list 100 runs."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from benchmarks.figure import Figure
from benchmarks.timing import LCBENCH, seconds

RUNS = 100


def run() -> list[Figure]:
    with tempfile.TemporaryDirectory() as folder:

        def lcbench(*words: str) -> bytes:
            return subprocess.run([*LCBENCH, *words], cwd=folder, capture_output=True, check=True).stdout

        lcbench("sweep", "sim/forgetful", "--out", "runs/0")
        for number in range(1, RUNS):
            shutil.copytree(Path(folder, "runs/0"), Path(folder, f"runs/{number}"))
        assert lcbench("runs").count(b"reliable to") >= RUNS
        took = seconds(lambda: lcbench("runs"), repeats=5)
    return [Figure(f"lcbench runs, on {RUNS} runs", took, "s", at_most=1)]
