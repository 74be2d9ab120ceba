"""What `report` does before it writes, for the command line and for Python."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lcbench.analysis.decision import Decision, decide
from lcbench.analysis.run import GradedRun
from lcbench.common.errors import InputError
from lcbench.common.terminal import warn
from lcbench.ledger.discovery import find_runs, is_set_aside
from lcbench.models.prices import Price, read_prices
from lcbench.report.load import load_run
from lcbench.report.publish import check_report_folder, publish
from lcbench.spec import RunSpec, Target, known
from lcbench.tasks import TASKS


@dataclass(frozen=True)
class Contents:
    runs: list[GradedRun]
    decision: Decision | None
    name: str  # of the folder that holds the runs, if one was given
    formats: Sequence[str]
    out: Path | None

    def write(self) -> Path:
        return publish(self.runs, self.out, name=self.name, pages=True, decision=self.decision, formats=self.formats)


def prepare_report(paths: Sequence[Path], spec: RunSpec, out: Path | None) -> Contents:
    """Each path is a run, or a folder that holds runs."""
    tasks, has_size = known(spec.tasks or (), TASKS, "task"), spec.guide_cards or spec.guide_tokens
    if not has_size and (spec.requests_per_day or tasks):
        given = "--requests-per-day" if spec.requests_per_day else "--tasks"
        raise InputError(f"{given} is for a decision, which needs a size. Add --guide-cards N or --guide-tokens N.")
    target = spec.goal if spec.target or spec.relative_target else None
    prices = read_prices(spec.prices)
    # A requirement must not pass because the run that misses it was left out.
    runs = list(_load(paths, target, prices, strict=spec.is_gate))
    if not runs:
        raise InputError(f"No run in {', '.join(map(str, paths))} can be read. Restore one, or give another folder.")
    if out:
        check_report_folder(out, runs)
    name = paths[0].resolve().name if len(paths) == 1 and len(runs) > 1 else ""
    decision = decide(runs, spec.guide_cards, spec.requests_per_day, tasks, spec.guide_tokens) if has_size else None
    return Contents(runs, decision, name, spec.formats, out)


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
