"""`lcbench tokens`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import click

from lcbench.cli import flags
from lcbench.errors import InputError, LcbenchError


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
    from lcbench.cli.subject import models_and_text
    from lcbench.models.tokenizers import count_with_sentencepiece, count_with_tiktoken
    from lcbench.options import spec_of
    from lcbench.report.document import Table, number
    from lcbench.report.render.terminal import print_json, print_table
    from lcbench.truncation.counting import own_count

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
