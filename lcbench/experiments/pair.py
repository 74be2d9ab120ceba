"""Runs a comparison: finds its folder, opens both deployments, and decides whether an earlier one goes on."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from lcbench.deployment import Deployment, Named
from lcbench.errors import Incomplete
from lcbench.experiments.compare import Compare
from lcbench.ledger.claim import RUNS, check_folder, set_aside, slug
from lcbench.ledger.folder import RunFolder
from lcbench.ledger.status import is_finished
from lcbench.models.base import PRIVATE_ADDRESS
from lcbench.output import OutputFolder, make_folder
from lcbench.runner.forecast import Quote
from lcbench.runner.job import Job
from lcbench.runner.run import Confirm, agree, jobs_for, quotes_for, server_of
from lcbench.terminal import note

SIDES = ("baseline", "candidate")
COMPARISON_FILES = ("compare.json", "compare.md", "compare.png")


@dataclass(frozen=True)
class Pair:
    folder: Path
    stop: Incomplete | None  # why it is not finished

    @property
    def runs(self) -> list[Path]:
        return [self.folder / side for side in SIDES]


def quote_pair(names: Sequence[Named], compare: Compare, out: Path | None) -> list[Quote]:
    deployments = [Deployment.parse(name, compare.settings.model) for name in names]
    folder = out or _latest(deployments)
    # A finished comparison will be made again in full.
    return quotes_for(deployments, compare, [folder / ("new" if _is_finished(folder) else side) for side in SIDES])


def run_pair(names: Sequence[Named], compare: Compare, out: Path | None, confirm: Confirm | None) -> Pair:
    deployments = [Deployment.parse(name, compare.settings.model) for name in names]
    folder = out or _latest(deployments)
    for side in SIDES:
        check_folder(folder / side)
    OutputFolder(folder, COMPARISON_FILES).check()
    with jobs_for(deployments, compare, [folder / side for side in SIDES]) as jobs:
        for job in jobs:
            job.connect(start_servers=True)
        if _is_finished(folder) or compare.settings.limits.fresh or not (out or all(map(_can_go_on, jobs))):
            folder = _start_again(folder, jobs, in_place=out is not None)
        allowance = agree(jobs, jobs, folder, confirm)
        make_folder(folder)
        unload = any(job.info(job.deployment.name).address == PRIVATE_ADDRESS for job in jobs)
        try:
            with jobs[0].scheduler(allowance) as baseline:
                compare.run(baseline, against_a_function=jobs[1].info(jobs[1].deployment.name).is_function)
                if unload:  # two copies of a model may not fit in memory
                    baseline.client.unload()
                with jobs[1].scheduler(allowance) as candidate:
                    if unload:
                        candidate.client.unload()
                    take_turns = unload or server_of(jobs[0]) == server_of(jobs[1])
                    compare.run_both(baseline, candidate, take_turns=take_turns, unload=unload)
        except Incomplete as stop:
            return Pair(folder, stop)
    return Pair(folder, None)


def _is_finished(folder: Path) -> bool:
    """The baseline is the last to be closed."""
    return bool(is_finished(folder / SIDES[0]))


def _can_go_on(job: Job) -> bool:
    return not (job.out and RunFolder(job.out).exists()) or job.earlier_run() is not None


def _latest(deployments: Sequence[Deployment]) -> Path:
    name = slug(deployments[0].name, "vs", deployments[1].name)
    found = {
        int(match[1] or 1): path
        for path in RUNS.glob(f"{name}*")
        if (match := re.fullmatch(r"(?:--(\d+))?", path.name[len(name) :]))
    }
    return found[max(found)] if found else RUNS / name


def _start_again(folder: Path, jobs: Sequence[Job], *, in_place: bool) -> Path:
    """Old answers say nothing of the server as it is now, so they never pass a new comparison."""
    if in_place:
        for job in jobs:
            if job.out and RunFolder(job.out).exists():
                set_aside(job.out)
    elif folder.exists():
        name, _, number = folder.name.rpartition("--") if re.search(r"--\d+$", folder.name) else (folder.name, "", "1")
        note(f"This is a new comparison. The last one stays in {folder}.")
        folder = folder.with_name(f"{name}--{int(number) + 1}")
        for job, side in zip(jobs, SIDES, strict=True):
            job.out = folder / side
    return folder
