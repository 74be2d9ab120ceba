"""Helpers for timing, in this process and in a fresh one."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
LCBENCH = (sys.executable, "-m", "lcbench")
# Runs a module as a program, then writes its CPU seconds and its peak resident memory in bytes.
_WATCHED = """
import atexit, resource, runpy, sys, time
unit = 1 if sys.platform == "darwin" else 1024
peak = lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
atexit.register(lambda: print(time.process_time(), peak(), file=sys.stderr))
runpy.run_module("lcbench", run_name="__main__")
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    megabytes: float


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The best of several tries, which is the one that other processes disturbed least."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def cost_of(arguments: Sequence[object], folder: str | Path, env: Mapping[str, str] | None = None) -> Cost:
    """Runs one lcbench command in a fresh process."""
    command = [sys.executable, "-c", _WATCHED, *map(str, arguments)]
    env = {**os.environ, **(env or {}), "PYTHONPATH": str(CHECKOUT)}
    started = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, check=False)
    taken = time.perf_counter() - started
    if done.returncode:
        raise RuntimeError(done.stderr)
    cpu_seconds, peak = done.stderr.split()[-2:]
    return Cost(taken, float(cpu_seconds), int(peak) / 1e6)
