"""Runs the named benchmarks, or all of them, and fails if one misses its target."""

import importlib
import sys

BENCHMARKS = (
    "start_up",
    "generator",
    "intervals",
    "search",
    "reading",
    "choose",
    "compaction",
    "compare",
    "report",
    "runs",
    "catalog",
    "recall",
    "ranking",
    "faults",
    "fuzz",
    "hosted",
    "wording",
    "growth",
    "peer",
    "cache_types",
    "watch",
    "agents",
)

if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
    sys.exit(f"There is no benchmark {min(unknown)!r}. Choose from: {', '.join(BENCHMARKS)}.")
missed = 0
for name in sys.argv[1:] or BENCHMARKS:
    print(f"== {name}", flush=True)
    for figure in importlib.import_module(f"benchmarks.{name}").run():
        print(figure, flush=True)
        missed += figure.missed
sys.exit(f"{missed} target(s) missed." if missed else 0)
