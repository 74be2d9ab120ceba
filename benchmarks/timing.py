"""Helpers for timing, in this process and in a fresh one."""

import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

LCBENCH = (sys.executable, "-m", "lcbench")
# Runs a module as a program, then writes its peak resident memory in bytes.
_WATCHED = """
import atexit, resource, runpy, sys
unit = 1 if sys.platform == "darwin" else 1024
atexit.register(lambda: print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit, file=sys.stderr))
runpy.run_module("lcbench", run_name="__main__")
"""


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The best of several tries, which is the one that other processes disturbed least."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return min(times)


def seconds_and_megabytes(arguments: Sequence[object], folder: str | Path) -> tuple[float, float]:
    """The wall time and peak memory of one lcbench command."""
    started = time.perf_counter()
    command = [sys.executable, "-c", _WATCHED, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - started, int(done.stderr.split()[-1]) / 1e6
