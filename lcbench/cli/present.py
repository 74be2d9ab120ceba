"""What the commands that send requests share: run each model, then publish and print the results."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from lcbench.analysis.decision import Decision
from lcbench.analysis.findings import Findings
from lcbench.analysis.gate import enforce
from lcbench.cli.quotes import can_ask, confirm, print_quotes
from lcbench.options import changed, paths_of
from lcbench.report.publish import publish
from lcbench.report.render.terminal import print_json, print_results, print_section
from lcbench.report.sections.overview import decision_section
from lcbench.report.summary import summary_of
from lcbench.results import load_findings
from lcbench.runner import run
from lcbench.runner.policy import Policy
from lcbench.terminal import note


def measure(models: Sequence[str], policy: Policy, out: Path | None, *, as_json: bool, dry_run: bool) -> list[Findings]:
    if dry_run:
        print_quotes(run.dry_run(models, policy, out), as_json=as_json)
        return []
    paths, stop = run.run(models, policy, out, confirm if can_ask() else None)
    runs = list(map(load_findings, paths))
    # What was measured before a stop is still worth showing.
    if runs and (as_json or stop is None or any(found.graded for found in runs)):
        present(runs, None, as_json=as_json, paths=paths_of(policy.spec))
    if stop:
        raise stop
    enforce(runs, policy.spec.require_cards, policy.spec.require_tokens)
    return runs


def present(
    runs: Sequence[Findings],
    out: Path | None,
    *,
    as_json: bool,
    name: str = "",
    pages: bool = False,
    decision: Decision | None = None,
    paths: Mapping[str, object] | None = None,
) -> None:
    # The files come first, since nobody may be reading what is printed. But results are printed even if they fail.
    try:
        folder = publish(runs, out, name=name, pages=pages, decision=decision)
    finally:
        if as_json:
            print_json(summary_of(runs) | ({"decision": asdict(decision)} if decision else {}))
        else:
            if decision:
                print_section(decision_section(decision))
            print_results([_with_paths(run, paths or {}) for run in runs])
    if pages:
        note(f"The report is {folder / 'report.html'}. The one-page brief is {folder / 'brief.pdf'}.")
    else:
        note(f"Answers are in {', '.join(str(found.folder.path) for found in runs)}, and plots in {folder}.")


def _with_paths(run: Findings, paths: Mapping[str, object]) -> Findings:
    """A run stores only the names of its files, but a command to paste needs their paths."""
    spec = changed(run.manifest.spec, paths)
    return run if spec == run.manifest.spec else replace(run, manifest=replace(run.manifest, spec=spec))
