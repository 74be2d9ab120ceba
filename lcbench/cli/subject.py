"""The text that `tokens` and `cost` are asked about: a generated guide, or a file."""

from collections.abc import Sequence
from pathlib import Path

from lcbench.errors import InputError
from lcbench.files import MEGABYTE, read_text
from lcbench.options import parameters
from lcbench.sources.choice import check_size, open_source
from lcbench.spec import RunSpec

_TEXT_SUFFIXES = (".txt", ".md", ".csv", ".tsv", ".json", ".jsonl", ".html")


def models_and_text(arguments: Sequence[str], cards: int | None, spec: RunSpec) -> tuple[list[str], str | None]:
    """An argument that names a file is the text, and the others are models."""
    files = [word for word in arguments if Path(word).is_file() or word.lower().endswith(_TEXT_SUFFIXES)]
    models = [word for word in dict.fromkeys(arguments) if word not in files]
    if len(files) + (cards is not None) > 1:
        raise InputError("More than one text was given. Give one FILE, or --cards N.")
    if cards is not None:
        source = open_source(spec)
        check_size(cards, source)
        return models, source.guide(cards, spec.seed, 1).text
    spec.warn_of_unused("without --cards", *parameters("generate"))
    if not files:
        return models, None
    text = read_text(Path(files[0]), 100 * MEGABYTE)
    if "\0" in text or not text.strip():
        raise InputError(f"{files[0]} is empty or is not plain text. Save it as text first.")
    return models, text
