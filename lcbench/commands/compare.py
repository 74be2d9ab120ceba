"""`compare` from start to end, for the command line and for Python."""

from collections.abc import Sequence
from pathlib import Path

from lcbench.common.errors import CheckFailed, Incomplete, InputError, LcbenchError
from lcbench.common.output import OutputFolder, make_folder
from lcbench.experiments.compare import Compare
from lcbench.ledger.claim import check_folder, latest_folder, slug
from lcbench.ledger.discovery import is_finished
from lcbench.ledger.folder import RunFolder
from lcbench.ledger.records import OUTPUT_FORMAT
from lcbench.options import parameters
from lcbench.report.change import COMPARISON_FILES, UNFINISHED, Compared, clear_verdict, write_verdict
from lcbench.report.document import Paragraph
from lcbench.report.load import load_run
from lcbench.report.publish import default_folder
from lcbench.runner.cost_estimate import CostEstimate, estimate_costs
from lcbench.runner.deployment import Deployment, Named
from lcbench.runner.run import Confirm, agree, dry_jobs, follow, jobs_for, start_or_resume
from lcbench.spec import RunSpec

# A path is always a run and a function is always a deployment, but a string may be either.
Side = Named | Path
SIDES = ("baseline", "candidate")


def are_runs(baseline: Side, candidate: Side) -> bool:
    found = [_is_run(baseline), _is_run(candidate)]
    if found[0] != found[1]:
        raise InputError(
            f"{baseline if found[0] else candidate} is a folder, and the other is not. Give two deployments "
            "or two runs."
        )
    return found[0]


def _is_run(side: Side) -> bool:
    if isinstance(side, str):
        return RunFolder(Path(side)).exists() or side.startswith(("runs/", "./", "../", "/"))
    return isinstance(side, Path)


def compare_sides(
    baseline: Side, candidate: Side, spec: RunSpec, out: Path | None, confirm: Confirm | None = None
) -> tuple[Compared, Path]:
    """The result, and the folder that it was written to."""
    if out:
        clear_verdict(out)
    if are_runs(baseline, candidate):
        return compare_runs(str(baseline), str(candidate), spec, out)
    assert not isinstance(baseline, Path) and not isinstance(candidate, Path)
    return compare_deployments((baseline, candidate), Compare(spec), out, confirm)


def failure_of(compared: Compared) -> LcbenchError | None:
    """What the command ends with, unless the candidate is no worse."""
    if (verdict := compared.change.verdict) == "no worse":
        return None
    return (CheckFailed if verdict == "worse" else Incomplete)(compared.sentence)


def compare_runs(baseline: str, candidate: str, spec: RunSpec, out: Path | None) -> tuple[Compared, Path]:
    if spec.max_cards:
        raise InputError("Comparing two runs sends nothing. Leave out --max-cards.")
    spec.warn_of_unused("on runs that are finished", *(parameters("compare").keys() - {"cards", "margin"}))
    runs = [load_run(Path(name)) for name in (baseline, candidate)]
    stop = next((f"{run.name} stopped at its budget, so resume it." for run in runs if run.manifest.stopped), "")
    compared = Compared(runs[0], runs[1], spec.margin, spec.cards or (), stop)
    compared.check_comparable()
    folder = out or default_folder(runs, slug(runs[0].name, "vs", runs[1].name), COMPARISON_FILES)
    compared.write(folder, derived=False)
    return compared, folder


def estimate_pair(names: Sequence[Named], compare: Compare, out: Path | None) -> list[CostEstimate]:
    deployments = [Deployment.parse(name, compare.spec) for name in names]
    folder = out or latest_folder(_name(deployments))
    # A finished comparison will be made again in full.
    with dry_jobs(deployments, compare, [folder / ("new" if _is_finished(folder) else side) for side in SIDES]) as jobs:
        return estimate_costs(jobs)


def compare_deployments(
    names: Sequence[Named], compare: Compare, out: Path | None, confirm: Confirm | None
) -> tuple[Compared, Path]:
    deployments, stop = [Deployment.parse(name, compare.spec) for name in names], ""
    folder = out or latest_folder(_name(deployments))
    for side in SIDES:
        check_folder(folder / side)
    OutputFolder(folder, COMPARISON_FILES).check()
    with jobs_for(deployments, compare, [folder / side for side in SIDES]) as jobs:
        for job in jobs:
            job.connect(start_servers=True)
        folder = start_or_resume(jobs, folder, None if out else _name(deployments), is_over=_is_finished(folder))
        allowance = agree([jobs], compare.spec, folder, confirm)
        make_folder(folder)
        try:
            follow(jobs, allowance)
        except Incomplete as error:
            stop = str(error)
    if stop and not (compare.sizes and all(RunFolder(folder / side).exists() for side in SIDES)):
        sentence = f"{UNFINISHED} {stop}"
        summary = {"format": OUTPUT_FORMAT, "verdict": "undecided", "sentence": sentence}
        write_verdict(folder, summary, [Paragraph(sentence)])
        raise Incomplete(sentence)
    before, after = (load_run(folder / side) for side in SIDES)
    compared = Compared(before, after, compare.spec.margin, compare.sizes, stop, compare.never_slipped, compare.series)
    compared.write(folder, derived=True)
    return compared, folder


def _is_finished(folder: Path) -> bool:
    """The baseline is the last to be closed."""
    return bool(is_finished(folder / SIDES[0]))


def _name(deployments: Sequence[Deployment]) -> str:
    return slug(deployments[0].name, "vs", deployments[1].name)
