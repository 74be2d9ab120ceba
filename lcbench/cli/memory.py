"""`lcbench memory`."""

from pathlib import Path
from typing import Any

import click

from lcbench.cli.options import CARRYING, MODEL, RUN, example, given, options


@click.command(epilog=example("memory gemma3:4b --messages 10,100,500", "memory gemma3:4b --extractor verbatim"))
@click.argument("models", metavar="[MODEL]...", nargs=-1)
@options("strategy", "trials", "seed", "recipe", *CARRYING, *MODEL, *RUN)
def memory(models: tuple[str, ...], out: Path | None, json: bool, dry_run: bool, **values: Any) -> None:
    """Compare ways to carry a conversation.

    The strategies are none, full, trim, compact and memory. With no MODEL, a small embedded one runs.
    """
    from lcbench.cli.measure import measure
    from lcbench.conversation.experiment import Conversation
    from lcbench.experiments.defaults import with_starter
    from lcbench.settings import Settings

    models, chosen = with_starter("memory", models, given(values), out)
    measure(models, Conversation(Settings.of(**chosen)), out, as_json=json, dry_run=dry_run)
