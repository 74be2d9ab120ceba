"""What the commands that send requests share: run each model, then publish and print the results."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from lcbench.analysis.findings import Findings, load_findings
from lcbench.analysis.summary import summary_of
from lcbench.errors import LcbenchError
from lcbench.ledger.claim import slug
from lcbench.models.registry import split_name
from lcbench.report.publish import publish
from lcbench.report.text import print_json, print_results
from lcbench.runner.session import Sitting
from lcbench.terminal import note

P = TypeVar("P")


def measure(
    run: Callable[[str, P, Path | None], Sitting],
    models: Sequence[str],
    plan: P,
    out: Path | None,
    *,
    as_json: bool,
) -> list[Findings]:
    names = list(dict.fromkeys(models))
    for name in names:
        split_name(name)
    runs, stop = [], None
    for name in names:
        try:
            sitting = run(name, plan, out / slug(name) if out and len(names) > 1 else out)
        except LcbenchError as error:
            stop = error
            break
        runs.append(load_findings(sitting.path))
        if stop := sitting.stop:
            break
    # What was measured before a stop is still worth showing.
    if runs and (stop is None or any(found.graded for found in runs)):
        present(runs, None, as_json=as_json)
    if stop:
        raise stop
    return runs


def present(runs: Sequence[Findings], out: Path | None, *, as_json: bool) -> None:
    if as_json:
        print_json(summary_of(runs))
    else:
        print_results(runs)
    plots = publish(runs, out)
    note(f"Answers are in {', '.join(str(run.folder.path) for run in runs)}, and plots in {plots}.")
