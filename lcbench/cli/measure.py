"""The commands that measure: `sweep`, `limit`, `choose`, `memory` and `compare`."""

from pathlib import Path
from typing import Any

import click

from lcbench.cli import flags
from lcbench.common.errors import InputError


@flags.command("sweep gemma3:4b", "sweep gemma3:4b --num-ctx server --cards 50,100,200")
@click.argument("models", metavar="[MODEL]...", nargs=-1)
@flags.for_a_run
def sweep(models: tuple[str, ...], out: Path | None, json: bool, dry_run: bool, **options: Any) -> None:
    """Measure accuracy against guide size.

    With no MODEL, a small embedded one runs on a private Ollama. The same command resumes a run,
    and more sizes or trials extend it.
    """
    from lcbench.cli.present import measure
    from lcbench.commands.starter import with_starter
    from lcbench.experiments.sweep import Sweep

    names, spec = with_starter("sweep", models, options)
    measure(names, Sweep(spec), out, as_json=json, dry_run=dry_run)


@flags.command("limit gemma3:4b", "limit gemma3:4b --relative-target 0.85 --max-cards 800")
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@flags.for_a_run
def limit(models: tuple[str, ...], out: Path | None, json: bool, dry_run: bool, **options: Any) -> None:
    """Find the effective context with the fewest tokens.

    It is the search of a sweep, without the rest of the curve. The same command resumes it,
    and a finer --precision or a higher --max-cards extends it.
    """
    from lcbench.cli.present import measure
    from lcbench.experiments.sweep import Sweep
    from lcbench.options import spec_of

    measure(models, Sweep(spec_of("limit", **options)), out, as_json=json, dry_run=dry_run)


@flags.command(
    "choose --tokens 12k --max-memory 16", "choose gemma3:4b gemma3:4b,kv=q8_0 claude-haiku-5-5 --tokens 32k"
)
@click.argument("models", metavar="[MODEL]...", nargs=-1)
@flags.for_a_run
def choose(models: tuple[str, ...], out: Path | None, json: bool, dry_run: bool, **options: Any) -> None:
    """Find the cheapest, then the fastest, model that is reliable on prompts of --tokens.

    With no MODEL, all chat models of your Ollama take part. Exit 0 means a choice, 1 that none
    qualifies, and 3 undecided.
    """
    from lcbench.cli.present import can_ask, confirm, print_estimates
    from lcbench.commands import choose as command
    from lcbench.common.terminal import note
    from lcbench.report.render.terminal import print_json, print_table, say

    names, policy = command.policy_for(models, options)
    if dry_run:
        print_estimates(command.estimate(names, policy), as_json=json)
        note("That is if each is asked until it is confirmed. Most drop out sooner.")
        return
    choice = command.choose_among(names, policy, out, confirm if can_ask() else None)
    if json:
        print_json(choice.as_json())
    else:
        print_table(choice.table())
    if choice.runs:
        note(f"The runs are in {choice.path}, and `lcbench report` on that folder gives the details.")
    if choice.failure:
        raise choice.failure
    if not json:
        say(choice.sentence)


@flags.command("memory gemma3:4b --messages 10,100,500", "memory --scenarios locomo10.json")
@click.argument("models", metavar="[MODEL]...", nargs=-1)
@flags.for_a_run
def memory(models: tuple[str, ...], out: Path | None, json: bool, dry_run: bool, **options: Any) -> None:
    """Compare ways to carry a conversation.

    The strategies are none, full, trim, compact and memory. With no MODEL, a small embedded one runs.
    no-model only scores what each strategy sends, and is the default for LoCoMo.
    """
    from lcbench.cli.present import measure
    from lcbench.commands.starter import conversation_for

    measure(*conversation_for(models, options), out, as_json=json, dry_run=dry_run)


@flags.command("compare gemma3:4b gemma3:4b,kv=q4_0", "compare runs/before runs/after --margin 0.02")
@click.argument("baseline")
@click.argument("candidate")
@flags.for_a_run
def compare(baseline: str, candidate: str, out: Path | None, json: bool, dry_run: bool, **values: Any) -> None:
    """Check that a change to a deployment did no harm.

    Give two deployments, or two run folders. Both get the same questions until the answer is known.
    Exit 0 means no worse, 1 worse, and 3 undecided.
    """
    from lcbench.cli.present import can_ask, confirm, print_estimates
    from lcbench.commands.compare import are_runs, compare_sides, estimate_pair, failure_of
    from lcbench.common.terminal import note
    from lcbench.experiments.compare import MOST_GUIDES, Compare
    from lcbench.options import spec_of
    from lcbench.report.render.terminal import print_blocks, print_json

    spec = spec_of("compare", **values)
    if dry_run:
        if are_runs(baseline, candidate):
            raise InputError("Comparing two runs sends nothing. Leave out --dry-run.")
        print_estimates(estimate_pair((baseline, candidate), Compare(spec), out), as_json=json)
        note(f"That is the longest comparison, of {MOST_GUIDES} guides. It stops as soon as the answer is known.")
        return
    compared, folder = compare_sides(baseline, candidate, spec, out, confirm if can_ask() else None)
    if json:
        print_json(compared.as_json())
    else:
        print_blocks(compared.blocks())
    note(f"The figure and a summary for a pull request are compare.png and compare.md, in {folder}.")
    if failure := failure_of(compared):
        raise failure
