"""`lcbench limit`."""

from pathlib import Path
from typing import Any

import click

from lcbench.cli.options import MODEL, QUESTIONS, RUN, TARGET, example, names, options


@click.command(epilog=example("limit gemma3:4b", "limit gemma3:4b --relative-target 0.85 --max-cards 800"))
@click.argument("model")
@click.option("--max-cards", type=int, metavar="N", help="The largest guide to try. Default: 3000.")
@click.option("--precision", default=1.5, metavar="FACTOR", help="Stop when within this factor. Default: 1.5.")
@click.option("--tasks", type=names, metavar="NAME", help="One kind of question. Default: lookup.")
@options(*QUESTIONS, *MODEL, *TARGET, *RUN)
def limit(
    model: str, max_cards: int | None, precision: float, out: Path | None, json: bool, dry_run: bool, **values: Any
) -> None:
    """Find the effective context with the fewest tokens.

    Each guide has the size that is expected to tell the most for its cost. The same command resumes
    a search, and a finer --precision or a higher --max-cards extends it.
    """
    from lcbench.cli.measure import measure
    from lcbench.experiments.limit import Limit
    from lcbench.settings import Settings

    measure([model], Limit(Settings.of(**values), max_cards, precision), out, as_json=json, dry_run=dry_run)
