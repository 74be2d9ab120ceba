"""`lcbench sweep`."""

from pathlib import Path
from typing import Any

import click

from lcbench.cli.options import MODEL, QUESTIONS, RUN, TARGET, example, given, options


@click.command(epilog=example("sweep gemma3:4b", "sweep gemma3:4b --num-ctx server --cards 50,100,200"))
@click.argument("models", metavar="[MODEL]...", nargs=-1)
@options("cards", "tokens", "tasks", "trials", *QUESTIONS, *MODEL, *TARGET, *RUN)
def sweep(models: tuple[str, ...], out: Path | None, json: bool, dry_run: bool, **values: Any) -> None:
    """Measure accuracy against guide size.

    With no MODEL, a small embedded one runs on a private Ollama. The same command resumes a run,
    and more sizes or trials extend it.
    """
    from lcbench.cli.measure import measure
    from lcbench.experiments.defaults import with_starter
    from lcbench.experiments.sweep import Sweep
    from lcbench.settings import Settings

    models, chosen = with_starter("sweep", models, given(values), out)
    measure(models, Sweep(Settings.of(**chosen)), out, as_json=json, dry_run=dry_run)
