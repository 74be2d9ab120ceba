"""What the commands that send requests share: the estimate, the consent, and the printed results."""

import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

import click

from lcbench.analysis.decision import Decision
from lcbench.analysis.gate import enforce
from lcbench.analysis.run import GradedRun
from lcbench.common.terminal import dollars, duration, note
from lcbench.ledger.records import OUTPUT_FORMAT
from lcbench.options import changed, paths_of
from lcbench.report.document import Table, number
from lcbench.report.load import load_run
from lcbench.report.publish import publish
from lcbench.report.render.terminal import print_blocks, print_json, print_table, say
from lcbench.report.sections.contents import results_blocks
from lcbench.report.sections.decision import decision_section
from lcbench.report.summary import summary_of
from lcbench.runner import run
from lcbench.runner.cost_estimate import CostEstimate
from lcbench.runner.policy import Policy


def measure(models: Sequence[str], policy: Policy, out: Path | None, *, as_json: bool, dry_run: bool) -> None:
    if dry_run:
        print_estimates(run.dry_run(models, policy, out), as_json=as_json)
        return
    paths, stop = run.run(models, policy, out, confirm if can_ask() else None)
    runs = list(map(load_run, paths))
    # What was measured before a stop is still worth showing.
    if runs and (as_json or stop is None or any(found.graded for found in runs)):
        folder = present(runs, partial(publish, runs), None, as_json=as_json, paths=paths_of(policy.spec))
        details = f" `{shlex.join(['lcbench', 'report', *map(str, paths)])}` gives the details." * (len(runs) > 1)
        note(f"Answers are in {', '.join(map(str, paths))}, and plots in {folder}.{details}")
    if stop:
        raise stop
    enforce(runs, policy.spec.require_cards, policy.spec.require_tokens)


def present(
    runs: Sequence[GradedRun],
    write: Callable[[], Path],
    decision: Decision | None,
    *,
    as_json: bool,
    paths: Mapping[str, object],
) -> Path:
    """The files come first, since nobody may be reading what is printed. But results are printed even if they fail."""
    try:
        return write()
    finally:
        if as_json:
            print_json(summary_of(runs) | ({"decision": asdict(decision)} if decision else {}))
        else:
            print_blocks(decision_section(decision).blocks if decision else ())
            if len(runs) == 1 or not decision:  # Several runs get one table.
                print_blocks(results_blocks([_with_paths(run, paths) for run in runs]))


def _with_paths(run: GradedRun, paths: Mapping[str, object]) -> GradedRun:
    """A run stores only the names of its files, but a command to paste needs their paths."""
    spec = changed(run.manifest.spec, paths)
    return run if spec == run.manifest.spec else replace(run, manifest=replace(run.manifest, spec=spec))


def print_estimates(estimates: Sequence[CostEstimate], *, as_json: bool = False) -> None:
    if as_json:
        print_json({"format": OUTPUT_FORMAT, "dry_run": True, "models": [asdict(estimate) for estimate in estimates]})
        return
    header = ("model", "requests", "input tokens", "tokens are", "output tokens at most", "cost")
    rows = [
        (
            estimate.model,
            number(estimate.requests),
            number(estimate.input_tokens),
            "an estimate" if estimate.estimated else "counted",
            number(estimate.max_output_tokens),
            _cost(estimate),
        )
        for estimate in estimates
    ]
    print_table(Table("Requests still to send", header, rows, ("model", "tokens are", "cost")))
    for estimate in estimates:
        if estimate.price:
            earlier = f" Already spent: {dollars(estimate.spent_usd)}." if estimate.spent_usd else ""
            say(f"{estimate.model}: prices from {estimate.price.source}, as of {estimate.price.date}.{earlier}")
        if estimate.seconds is not None:
            say(f"{estimate.model}: about {duration(estimate.seconds)}, at the speed of its earlier answers.")
        if estimate.high_if_passing_usd is not None:
            say(
                f"{estimate.model}: if it never misses, these are the requests, and they cost at most "
                f"{dollars(estimate.high_if_passing_usd)}. The high cost allows for the dearest way of asking, which "
                "--reply json rules out, and for a search that uses up its budget, which --trials rules out."
            )
    if any(estimate.price for estimate in estimates):
        say("The low cost has terse replies and a cache that always hits. The high one has neither.")


def _cost(estimate: CostEstimate) -> str:
    if estimate.high_usd is None:
        return "unknown"
    return f"{dollars(estimate.low_usd)} to {dollars(estimate.high_usd)}" if estimate.is_paid else "free (local)"


def can_ask() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def confirm(estimates: Sequence[CostEstimate]) -> bool:
    with redirect_stdout(sys.stderr):
        print_estimates(estimates)
        return click.confirm("Send these requests?", err=True)
