"""`lcbench cost`."""

from typing import Any

import click

from lcbench.cli import flags
from lcbench.errors import InputError

_COUNT = click.IntRange(0, 10**9)


@flags.command("cost claude-haiku-5-5 gemini-3.6-flash --cards 3000 --requests-per-day 1000")
@click.argument("arguments", metavar="MODEL... [FILE]", nargs=-1, required=True)
@flags.one_size
@click.option("--tokens", type=_COUNT, metavar="N", help="The size of the prompt, if you know it.")
@click.option("--output-tokens", type=_COUNT, default=0, metavar="N", help="Of each reply. Default: 0.")
@flags.traffic
@flags.as_json
def cost(
    arguments: tuple[str, ...],
    cards: int | None,
    tokens: int | None,
    output_tokens: int,
    requests_per_day: float | None,
    json: bool,
    **values: Any,
) -> None:
    """Price a prompt per request and per month.

    The prompt is --cards N, --tokens N or a FILE. Without --requests-per-day, it is sent once a day.
    """
    from lcbench.analysis.traffic import check_rate
    from lcbench.cli.cost_table import estimate, print_estimates
    from lcbench.cli.subject import models_and_text
    from lcbench.models.prices import read_prices
    from lcbench.options import spec_of

    models, text = models_and_text(arguments, cards, spec := spec_of("cost", **values))
    prompt = text if tokens is None else tokens
    if prompt is None or (text and tokens is not None):
        raise InputError("Give exactly one of --cards N, --tokens N and FILE.")
    if not models:
        raise InputError("No model was named. Give one, such as claude-haiku-5-5.")
    rate = 1 if requests_per_day is None else requests_per_day
    check_rate(rate)
    own = read_prices(spec.prices)
    print_estimates([estimate(name, prompt, output_tokens, rate, own) for name in models], rate, as_json=json)
