"""What `report` does before it writes, for the command line and for Python."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lcbench.analysis.decision import Decision, decide
from lcbench.analysis.run import GradedRun
from lcbench.analysis.spending import check_rate
from lcbench.common.errors import InputError
from lcbench.common.terminal import warn
from lcbench.ledger.discovery import find_runs, is_set_aside
from lcbench.models.prices import Price, read_prices
from lcbench.report.load import load_run
from lcbench.report.publish import check_report_folder
from lcbench.spec import RunSpec, Target, known
from lcbench.tasks import TASKS


@dataclass(frozen=True)
class Contents:
    runs: list[GradedRun]
    decision: Decision | None
    name: str  # of the folder that holds the runs, if one was given


def prepare_report(
    paths: Sequence[Path], spec: RunSpec, guide_cards: int | None, requests_per_day: float | None, out: Path | None
) -> Contents:
    """Each path is a run, or a folder that holds runs."""
    tasks = known(spec.tasks or (), TASKS, "task")
    if guide_cards is None and (requests_per_day is not None or tasks):
        given = "--tasks" if requests_per_day is None else "--requests-per-day"
        raise InputError(f"{given} is for a decision, which needs the size of your guide. Add --guide-cards N.")
    if guide_cards is not None and guide_cards < 1:
        raise InputError(f"--guide-cards is {guide_cards}. Give a whole number of 1 or more.")
    if requests_per_day is not None:
        check_rate(requests_per_day)
    target = spec.goal if spec.target or spec.relative_target else None
    prices = read_prices(spec.prices)
    # A requirement must not pass because the run that misses it was left out.
    runs = list(_load(paths, target, prices, strict=spec.is_gate))
    if not runs:
        raise InputError(f"No run in {', '.join(map(str, paths))} can be read. Restore one, or give another folder.")
    if out:
        check_report_folder(out, runs)
    name = paths[0].resolve().name if len(paths) == 1 and len(runs) > 1 else ""
    return Contents(runs, decide(runs, guide_cards, requests_per_day, tasks) if guide_cards else None, name)


def _load(
    paths: Sequence[Path], target: Target | None, prices: Mapping[str, Price], *, strict: bool
) -> Iterator[GradedRun]:
    seen = set()
    for path in paths:
        found = find_runs(path)
        # The old answers of a run that was made again would pass for a second deployment.
        current = [run for run in found if run == path or not is_set_aside(run)] or found
        for run in current:
            if run.resolve() in seen:
                continue
            try:
                yield load_run(run, target, prices)
                seen.add(run.resolve())
            except InputError as error:
                if strict or run == path or len(current) == 1:
                    raise
                warn(f"{run} is left out. {error}")
