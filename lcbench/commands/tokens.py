"""The text that `tokens` and `cost` are asked about, and a model's own count of it."""

from collections.abc import Sequence
from pathlib import Path

from lcbench.analysis.delivery import delivery_of
from lcbench.common.errors import InputError
from lcbench.common.files import MEGABYTE, read_text
from lcbench.models.base import Prompt, RequestError
from lcbench.options import parameters
from lcbench.runner.budget import Account, Budget
from lcbench.runner.client import Client
from lcbench.runner.connection import connect
from lcbench.runner.deployment import Deployment
from lcbench.runner.sender import Sender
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


def own_count(name: str, text: str, *, may_generate: bool) -> int:
    """Includes the chat template. A local server that can't count has to read the whole text."""
    with connect(Deployment.parse(name, RunSpec()), {}) as connection:
        try:
            if count := connection.count(Prompt(text)):
                return count
        except RequestError as error:
            raise InputError(f"{name} can't count this text: {error}. Try a shorter one.") from None
        if not (may_generate and connection.is_free):
            raise InputError(f"{name} has no free way to count tokens. Use --tiktoken or --sentencepiece.")
        record = Sender(Client(connection.loaded(), Account(Budget(None)))).send_unread(text)
    if delivery_of(record) != "whole" or not (record.reply and record.reply.usage.input):
        raise InputError(
            f"{name} gave no count of the whole text ({record.detail or delivery_of(record)}). Try a shorter one."
        )
    return record.reply.usage.input
