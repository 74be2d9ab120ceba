"""`compare` from start to end, for the command line and for Python."""

from pathlib import Path

from lcbench.common.errors import CheckFailed, Incomplete, InputError, LcbenchError
from lcbench.experiments.compare import Compare
from lcbench.experiments.pair import COMPARISON_FILES, run_pair
from lcbench.ledger.claim import slug
from lcbench.ledger.folder import RunFolder
from lcbench.ledger.records import OUTPUT_FORMAT
from lcbench.options import parameters
from lcbench.report.change import UNFINISHED, Compared, clear_verdict, write_verdict
from lcbench.report.document import Paragraph
from lcbench.report.load import load_run
from lcbench.report.publish import default_folder
from lcbench.runner.deployment import Named
from lcbench.runner.run import Confirm
from lcbench.spec import RunSpec

# A path is always a run and a function is always a deployment, but a string may be either.
Side = Named | Path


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
    return compare_deployments(baseline, candidate, Compare(spec), out, confirm)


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


def compare_deployments(
    baseline: Named, candidate: Named, compare: Compare, out: Path | None, confirm: Confirm | None
) -> tuple[Compared, Path]:
    pair = run_pair((baseline, candidate), compare, out, confirm)
    if pair.stop and not (compare.sizes and all(RunFolder(path).exists() for path in pair.runs)):
        sentence = f"{UNFINISHED} {pair.stop}"
        write_verdict(
            pair.folder, {"format": OUTPUT_FORMAT, "verdict": "undecided", "sentence": sentence}, [Paragraph(sentence)]
        )
        raise Incomplete(sentence)
    before, after = map(load_run, pair.runs)
    stop = str(pair.stop or "")
    compared = Compared(before, after, compare.spec.margin, compare.sizes, stop, compare.never_slipped, compare.series)
    compared.write(pair.folder, derived=True)
    return compared, pair.folder
