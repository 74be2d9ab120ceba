"""Start-up, grading and plots, as a sweep with next to nothing to send, against the first release."""

from collections.abc import Iterator

from benchmarks.figure import Figure
from benchmarks.first_release import first_release, in_turns

ROUNDS = 7


def run() -> Iterator[Figure]:
    with first_release() as release:
        turns = in_turns(["sweep", "sim/perfect", "--cards", "10,25", "--trials", 1], release, ROUNDS)
    yield from turns.figures("a tiny sweep", at_most=0.5)
