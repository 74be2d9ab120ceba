"""Runs a comparison: finds its folder, opens both deployments, and decides whether an earlier one goes on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lcbench.common.errors import Incomplete
from lcbench.common.output import OutputFolder, make_folder
from lcbench.common.terminal import note
from lcbench.experiments.compare import Compare
from lcbench.ledger.claim import RUNS, check_folder, next_folder, numbered_folders, set_aside, slug
from lcbench.ledger.discovery import is_finished
from lcbench.ledger.folder import RunFolder
from lcbench.runner.cost_estimate import CostEstimate, estimate_costs
from lcbench.runner.deployment import Deployment, Named
from lcbench.runner.job import Job
from lcbench.runner.run import Confirm, agree, dry_jobs, follow, jobs_for

SIDES = ("baseline", "candidate")
COMPARISON_FILES = ("compare.json", "compare.md", "compare.png")


@dataclass(frozen=True)
class Pair:
    folder: Path
    stop: Incomplete | None  # why it is not finished

    @property
    def runs(self) -> list[Path]:
        return [self.folder / side for side in SIDES]


def estimate_pair(names: Sequence[Named], compare: Compare, out: Path | None) -> list[CostEstimate]:
    deployments = [Deployment.parse(name, compare.spec) for name in names]
    folder = out or _latest(deployments)
    # A finished comparison will be made again in full.
    with dry_jobs(deployments, compare, [folder / ("new" if _is_finished(folder) else side) for side in SIDES]) as jobs:
        return estimate_costs(jobs)


def run_pair(names: Sequence[Named], compare: Compare, out: Path | None, confirm: Confirm | None) -> Pair:
    deployments = [Deployment.parse(name, compare.spec) for name in names]
    folder = out or _latest(deployments)
    for side in SIDES:
        check_folder(folder / side)
    OutputFolder(folder, COMPARISON_FILES).check()
    with jobs_for(deployments, compare, [folder / side for side in SIDES]) as jobs:
        for job in jobs:
            job.connect(start_servers=True)
        # Old answers say nothing of the server as it is now, so they never pass a new comparison.
        is_over = _is_finished(folder) or compare.spec.fresh
        if out and is_over:
            for side in SIDES:
                if RunFolder(out / side).exists():
                    set_aside(out / side)
        elif not out and folder.exists() and (is_over or not all(map(_can_go_on, jobs))):
            note(f"This is a new comparison. The last one stays in {folder}.")
            folder = next_folder(_name(deployments))
            for job, side in zip(jobs, SIDES, strict=True):
                job.out = folder / side
        allowance = agree([jobs], compare.spec, folder, confirm)
        make_folder(folder)
        try:
            follow(jobs, allowance)
        except Incomplete as stop:
            return Pair(folder, stop)
    return Pair(folder, None)


def _is_finished(folder: Path) -> bool:
    """The baseline is the last to be closed."""
    return bool(is_finished(folder / SIDES[0]))


def _can_go_on(job: Job) -> bool:
    return not (job.out and RunFolder(job.out).exists()) or job.earlier_run() is not None


def _name(deployments: Sequence[Deployment]) -> str:
    return slug(deployments[0].name, "vs", deployments[1].name)


def _latest(deployments: Sequence[Deployment]) -> Path:
    return next(iter(numbered_folders(name := _name(deployments)).values()), RUNS / name)
