"""What the commands that send requests share: the estimate, the consent, and the printed results."""

import sys
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict, replace
from pathlib import Path

import click

from lcbench.analysis.decision import Decision
from lcbench.analysis.gate import enforce
from lcbench.analysis.run import Findings
from lcbench.analysis.spending import dollars
from lcbench.common.terminal import note
from lcbench.ledger.records import FORMAT
from lcbench.options import changed, paths_of
from lcbench.report.document import Table, number
from lcbench.report.load import load_findings
from lcbench.report.publish import publish
from lcbench.report.render.terminal import print_json, print_results, print_section, print_table, say
from lcbench.report.sections.overview import decision_section
from lcbench.report.summary import summary_of
from lcbench.runner import run
from lcbench.runner.forecast import Quote
from lcbench.runner.policy import Policy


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


def print_quotes(quotes: Sequence[Quote], *, as_json: bool = False) -> None:
    if as_json:
        print_json({"format": FORMAT, "dry_run": True, "models": [asdict(quote) for quote in quotes]})
        return
    header = ("model", "requests", "input tokens", "tokens are", "output tokens at most", "cost")
    rows = [
        (
            quote.model,
            number(quote.requests),
            number(quote.input_tokens),
            "an estimate" if quote.estimated else "counted",
            number(quote.max_output_tokens),
            _cost(quote),
        )
        for quote in quotes
    ]
    print_table(Table("Requests still to send", header, rows, ("model", "tokens are", "cost")))
    for quote in quotes:
        if quote.price:
            earlier = f" Already spent: {dollars(quote.spent_usd)}." if quote.spent_usd else ""
            say(f"{quote.model}: prices from {quote.price.source}, as of {quote.price.date}.{earlier}")
        if quote.high_if_passing_usd is not None:
            say(
                f"{quote.model}: if it passes on short guides at once, these are the requests, and they cost at most "
                f"{dollars(quote.high_if_passing_usd)}. The high cost allows for trying other ways of asking, and for "
                "keeping the dearest. --reply json rules that out."
            )
    if any(quote.price for quote in quotes):
        say("The low cost has terse replies and a cache that always hits. The high one has neither.")


def _cost(quote: Quote) -> str:
    if quote.high_usd is None:
        return "unknown"
    return f"{dollars(quote.low_usd)} to {dollars(quote.high_usd)}" if quote.is_paid else "free (local)"


def can_ask() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def confirm(quotes: Sequence[Quote]) -> bool:
    with redirect_stdout(sys.stderr):
        print_quotes(quotes)
        return click.confirm("Send these requests?", err=True)
