"""A model's own count of a text."""

from lcbench.deployment import Deployment
from lcbench.errors import InputError
from lcbench.models.base import Prompt, RequestError
from lcbench.runner.budget import Account, Budget
from lcbench.runner.client import Client
from lcbench.runner.connection import connect
from lcbench.runner.sender import Sender
from lcbench.spec import RunSpec
from lcbench.truncation.delivery import delivery_of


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
