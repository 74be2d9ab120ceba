"""Runs the first release and this checkout in turns, so that the machine's drift falls on both."""

import compileall
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks.figure import Figure
from benchmarks.timing import CHECKOUT, THIS, Cost, Version, cost_of

COMMIT = "651ec3b"
INTERPRETER = "LCBENCH_FIRST_RELEASE_PYTHON"


@contextmanager
def first_release() -> Iterator[Version]:
    with tempfile.TemporaryDirectory() as source:
        archive = subprocess.run(["git", "archive", COMMIT], cwd=CHECKOUT, stdout=subprocess.PIPE, check=True)
        subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
        # An installed package has its bytecode, so neither side is timed while it compiles.
        for root in (source, CHECKOUT):
            compileall.compile_dir(Path(root, "lcbench"), quiet=1)
        release = Version(os.environ.get(INTERPRETER, sys.executable), Path(source))
        try:
            cost_of(["sweep", "sim/perfect", "--cards", 10], source, release)
        except RuntimeError as error:
            sys.exit(f"{error}\n{COMMIT} doesn't run. Set {INTERPRETER} to a Python that has its dependencies.")
        yield release


@dataclass(frozen=True)
class Turns:
    old: list[Cost]
    new: list[Cost]

    def figures(self, name: str, at_most: float) -> Iterator[Figure]:
        pairs = list(zip(self.old, self.new, strict=True))
        yield Figure(f"{name}, {COMMIT}", median(cost.seconds for cost in self.old), "s")
        yield Figure(f"{name}, now", median(cost.seconds for cost in self.new), "s")
        wall = median(new.seconds / old.seconds for old, new in pairs)
        yield Figure(f"{name}, against {COMMIT}", wall, "times", at_most=at_most)
        yield Figure("the same in CPU time", median(new.cpu_seconds / old.cpu_seconds for old, new in pairs), "times")


def in_turns(arguments: Sequence[object], release: Version, rounds: int) -> Turns:
    """Each run starts in an empty folder, and the side that goes first changes every round."""
    costs: dict[Version, list[Cost]] = {release: [], THIS: []}
    for number in range(rounds):
        for version in (THIS, release) if number % 2 else (release, THIS):
            with tempfile.TemporaryDirectory() as scratch:
                costs[version].append(cost_of(arguments, scratch, version))
    return Turns(costs[release], costs[THIS])
