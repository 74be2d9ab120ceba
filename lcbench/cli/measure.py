"""`lcbench sweep`, `limit` and `memory`."""

from pathlib import Path
from typing import Any

import click

from lcbench.cli import flags


@flags.command("sweep gemma3:4b", "sweep gemma3:4b --num-ctx server --cards 50,100,200")
@click.argument("models", metavar="[MODEL]...", nargs=-1)
@flags.for_a_run
def sweep(models: tuple[str, ...], out: Path | None, json: bool, dry_run: bool, **options: Any) -> None:
    """Measure accuracy against guide size.

    With no MODEL, a small embedded one runs on a private Ollama. The same command resumes a run,
    and more sizes or trials extend it.
    """
    from lcbench.cli.present import measure
    from lcbench.experiments.defaults import with_starter
    from lcbench.experiments.sweep import Sweep

    names, spec = with_starter("sweep", models, options)
    measure(names, Sweep(spec), out, as_json=json, dry_run=dry_run)


@flags.command("limit gemma3:4b", "limit gemma3:4b --relative-target 0.85 --max-cards 800")
@click.argument("model")
@flags.for_a_run
def limit(model: str, out: Path | None, json: bool, dry_run: bool, **options: Any) -> None:
    """Find the effective context with the fewest tokens.

    Each guide has the size that is expected to tell the most for its cost. The same command resumes
    a search, and a finer --precision or a higher --max-cards extends it.
    """
    from lcbench.cli.present import measure
    from lcbench.experiments.limit import Limit
    from lcbench.options import spec_of

    measure([model], Limit(spec_of("limit", **options)), out, as_json=json, dry_run=dry_run)


@flags.command("memory gemma3:4b --messages 10,100,500", "memory gemma3:4b --extractor verbatim")
@click.argument("models", metavar="[MODEL]...", nargs=-1)
@flags.for_a_run
def memory(models: tuple[str, ...], out: Path | None, json: bool, dry_run: bool, **options: Any) -> None:
    """Compare ways to carry a conversation.

    The strategies are none, full, trim, compact and memory. With no MODEL, a small embedded one runs.
    """
    from lcbench.cli.present import measure
    from lcbench.conversation.experiment import Conversation
    from lcbench.experiments.defaults import with_starter

    names, spec = with_starter("memory", models, options)
    measure(names, Conversation(spec), out, as_json=json, dry_run=dry_run)
