"""`lcbench generate`."""

from typing import Any

import click

from lcbench.cli.options import SOURCE, example, options


@click.command(epilog=example("generate --cards 400 --seed 7"))
@click.option("--cards", type=int, required=True, metavar="N", help="The size of the guide.")
@click.option("--trial", type=click.IntRange(min=1), default=1, metavar="N", help="Which trial's guide. Default: 1.")
@options(*SOURCE)
def generate(cards: int, trial: int, **values: Any) -> None:
    """Print the guide that a sweep would send, one card a line."""
    from lcbench.settings import Settings
    from lcbench.sources.choice import check_size, open_source
    from lcbench.terminal import printable

    settings = Settings.of(**values).source
    source = open_source(settings)
    check_size(cards, source)
    print(printable(source.guide(cards, settings.seed, trial).text))
