"""The commands on a guide or a file: `generate`, `tokens` and `cost`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click

from lcbench.cli import flags
from lcbench.common.errors import InputError, LcbenchError

_COUNT = click.IntRange(0, 10**9)


@flags.command("generate --cards 400 --seed 7")
@click.option("--cards", type=int, required=True, metavar="N", help="The size of the guide.")
@click.option("--trial", type=click.IntRange(min=1), default=1, metavar="N", help="Which trial's guide. Default: 1.")
def generate(cards: int, trial: int, **values: Any) -> None:
    """Print the guide that a sweep would send, one card a line."""
    from lcbench.common.terminal import printable
    from lcbench.options import spec_of
    from lcbench.sources.choice import check_size, open_source

    spec = spec_of("generate", **values)
    source = open_source(spec)
    check_size(cards, source)
    print(printable(source.guide(cards, spec.seed, trial).text))


@flags.command("tokens gemma3:4b --cards 800 --tiktoken o200k_base", "tokens notes.txt --tiktoken gpt2")
@click.argument("arguments", metavar="[MODEL]... [FILE]", nargs=-1)
@flags.one_size
@click.option("--tiktoken", multiple=True, metavar="NAME", help="An encoding. Default, if nothing else: o200k_base.")
@click.option("--sentencepiece", multiple=True, metavar="FILE", help="A model file, or hf:OWNER/REPOSITORY/FILE.")
@flags.as_json
def tokens(
    arguments: tuple[str, ...],
    cards: int | None,
    tiktoken: tuple[str, ...],
    sentencepiece: tuple[str, ...],
    json: bool,
    **values: Any,
) -> None:
    """Count one guide or file under several tokenizers.

    A MODEL gives its own count, which includes its chat template. Both options can be repeated.
    """
    from lcbench.commands.tokens import models_and_text, own_count
    from lcbench.models.tokenizers import count_with_sentencepiece, count_with_tiktoken
    from lcbench.options import spec_of
    from lcbench.report.document import Table, number
    from lcbench.report.render.terminal import print_json, print_table

    models, text = models_and_text(arguments, cards, spec_of("tokens", **values))
    if text is None:
        raise InputError("There is nothing to count. Give a FILE, or --cards N.")
    encodings = [name for names in tiktoken for name in names.split(",")]
    kinds: list[tuple[str, Any, Callable[[str, str], int]]] = [
        ("tiktoken", encodings if encodings or models or sentencepiece else ["o200k_base"], count_with_tiktoken),
        ("sentencepiece", sentencepiece, count_with_sentencepiece),
        ("model", models, partial(own_count, may_generate=True)),
    ]
    counts: list[dict[str, Any]] = []
    for kind, names, count in kinds:
        for name in names:
            try:
                counts.append({"tokenizer": name, "kind": kind, "tokens": count(name, text), "error": None})
            except LcbenchError as error:  # the other counts are still wanted
                counts.append({"tokenizer": name, "kind": kind, "tokens": None, "error": str(error)})

    if json:
        print_json({"format": 1, "characters": len(text), "cards": cards, "counts": counts})
    else:
        rows = [
            (row["tokenizer"], row["kind"], number(count), number(count and count / (cards or len(text) / 100), 1))
            for row in counts
            for count in [row["tokens"]]
        ]
        header = ("tokenizer", "kind", "tokens", "per card" if cards else "per 100 characters")
        print_table(Table(f"{len(text):,} characters", header, rows, header[:2]))
    if errors := [row["error"] for row in counts if row["error"]]:
        raise InputError(" ".join(errors))


@flags.command("cost claude-haiku-5-5 gemini-3.6-flash --cards 3000 --requests-per-day 1000")
@click.argument("arguments", metavar="MODEL... [FILE]", nargs=-1, required=True)
@flags.one_size
@click.option("--tokens", type=_COUNT, metavar="N", help="The size of the prompt, if you know it.")
@click.option("--output-tokens", type=_COUNT, default=0, metavar="N", help="Of each reply. Default: 0.")
@flags.as_json
def cost(
    arguments: tuple[str, ...],
    cards: int | None,
    tokens: int | None,
    output_tokens: int,
    json: bool,
    **values: Any,
) -> None:
    """Price a prompt per request and per month.

    The prompt is --cards N, --tokens N or a FILE. Without --requests-per-day, it is sent once a day.
    """
    from lcbench.commands.cost import estimate, print_estimates
    from lcbench.commands.tokens import models_and_text
    from lcbench.models.prices import read_prices
    from lcbench.options import spec_of

    models, text = models_and_text(arguments, cards, spec := spec_of("cost", **values))
    prompt = text if tokens is None else tokens
    if prompt is None or (text and tokens is not None):
        raise InputError("Give exactly one of --cards N, --tokens N and FILE.")
    if not models:
        raise InputError("No model was named. Give one, such as claude-haiku-5-5.")
    rate, own = spec.requests_per_day or 1, read_prices(spec.prices)
    print_estimates([estimate(name, prompt, output_tokens, rate, own) for name in models], rate, as_json=json)
