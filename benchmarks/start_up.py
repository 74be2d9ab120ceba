"""How long `lcbench --help` takes."""

import subprocess

from benchmarks.figure import Figure
from benchmarks.timing import LCBENCH, seconds


def run() -> list[Figure]:
    took = seconds(lambda: subprocess.run([*LCBENCH, "--help"], capture_output=True, check=True), repeats=5)
    return [Figure("lcbench --help", took, "s", at_most=0.4)]
