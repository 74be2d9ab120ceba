"""`lcbench generate`."""

from typing import Any

import click

from lcbench.cli import flags


@flags.command("generate --cards 400 --seed 7")
@click.option("--cards", type=int, required=True, metavar="N", help="The size of the guide.")
@click.option("--trial", type=click.IntRange(min=1), default=1, metavar="N", help="Which trial's guide. Default: 1.")
def generate(cards: int, trial: int, **values: Any) -> None:
    """Print the guide that a sweep would send, one card a line."""
    from lcbench.options import spec_of
    from lcbench.sources.choice import check_size, open_source
    from lcbench.terminal import printable

    spec = spec_of("generate", **values)
    source = open_source(spec)
    check_size(cards, source)
    print(printable(source.guide(cards, spec.seed, trial).text))
