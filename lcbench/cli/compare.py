"""`lcbench compare`."""

from pathlib import Path
from typing import Any

import click

from lcbench.cli import flags
from lcbench.errors import InputError


@flags.command("compare gemma3:4b gemma3:4b,kv=q4_0", "compare runs/before runs/after --margin 0.02")
@click.argument("baseline")
@click.argument("candidate")
@flags.for_a_run
def compare(baseline: str, candidate: str, out: Path | None, json: bool, dry_run: bool, **values: Any) -> None:
    """Check that a change to a deployment did no harm.

    Give two deployments, or two run folders. Both get the same questions until the answer is known.
    Exit 0 means no worse, 1 worse, and 3 undecided.
    """
    from lcbench.cli.quotes import can_ask, confirm, print_quotes
    from lcbench.comparing import are_runs, compare_sides, failure_of
    from lcbench.experiments.compare import MOST_GUIDES, Compare
    from lcbench.experiments.pair import quote_pair
    from lcbench.options import spec_of
    from lcbench.report.render.terminal import print_blocks, print_json
    from lcbench.terminal import note

    spec = spec_of("compare", **values)
    if dry_run:
        if are_runs(baseline, candidate):
            raise InputError("Comparing two runs sends nothing. Leave out --dry-run.")
        print_quotes(quote_pair((baseline, candidate), Compare(spec), out), as_json=json)
        note(f"That is the longest comparison, of {MOST_GUIDES} guides. It stops as soon as the answer is known.")
        return
    compared, folder = compare_sides(baseline, candidate, spec, out, confirm if can_ask() else None)
    if json:
        print_json(compared.as_json())
    else:
        print_blocks(compared.section().blocks)
    note(f"The figure and a summary for a pull request are compare.png and compare.md, in {folder}.")
    if failure := failure_of(compared):
        raise failure
