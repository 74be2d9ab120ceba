"""Turns a message into facts: by asking a model, or by keeping it word for word."""

import json
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from lcbench.conversation.history import turns_of
from lcbench.conversation.scenarios import Phrases, Statement
from lcbench.conversation.store import Fact
from lcbench.models.base import Prompt
from lcbench.parsing import spoken_part
from lcbench.parsing.free import plain_words
from lcbench.sources.wording import fill
from lcbench.tasks.reply_format import strict_object

VERBATIM = "verbatim"
USUAL_IMPORTANCE = 5
LONGEST_FACT = 800  # characters, which bounds the prompt and suits small embedders
# Room for a few facts, and for each line of a tool's result to become one.
REPLY_TOKENS, TOKENS_PER_LINE = 160, 60

_MEMBERS = {
    "text": {"type": "string"},
    "importance": {"type": "integer"},
    "standing": {"type": "boolean"},
    "expires": {"anyOf": [{"type": "string"}, {"type": "null"}]},
    "replaces": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
}
SCHEMA = strict_object({"facts": {"type": "array", "items": strict_object(_MEMBERS)}})
_FLAT_OBJECT = re.compile(r'\{(?:[^{}"]|"(?:[^"\\]|\\.)*+")*+\}')


@dataclass(frozen=True)
class Draft:
    text: str
    source: str
    importance: int = USUAL_IMPORTANCE
    standing: bool = False
    expires: datetime | None = None
    replaces: int | None = None  # the id of a stored fact


def verbatim(statement: Statement) -> list[Draft]:
    """The baseline: no model, so nothing is lost, and nothing is ever superseded."""
    lines = statement.tool.result.splitlines() if statement.tool else []
    texts = [(statement.text, "user"), *((line, "tool") for line in lines if line.strip())]
    return [Draft(piece, source) for text, source in texts for piece in _pieces(text)]


def _pieces(text: str) -> list[str]:
    return textwrap.wrap(text, LONGEST_FACT, break_on_hyphens=False) if len(text) > LONGEST_FACT else [text]


def extraction(statement: Statement, known: Sequence[Fact], time: datetime, wording: Phrases) -> tuple[Prompt, int]:
    """The prompt, and the room that its reply needs."""
    values = {
        "known": "\n".join(f"{number}. {fact.text}" for number, fact in enumerate(known, 1)) or "-",
        "date": time.date().isoformat(),
        "message": "\n".join(turn.text for turn in turns_of([statement], wording) if turn.role == "user"),
    }
    lines = len(statement.tool.result.splitlines()) if statement.tool else 0
    return Prompt(fill(wording.extract, values), schema=SCHEMA), REPLY_TOKENS + TOKENS_PER_LINE * min(lines, 100)


def read_drafts(reply: str, statement: Statement, known: Sequence[Fact]) -> Iterator[Draft]:
    """Every complete fact in the reply, even if the reply itself was cut short."""
    for match in _FLAT_OBJECT.finditer(spoken_part(reply)):
        try:
            entry = json.loads(match[0])
        except (ValueError, RecursionError):
            continue
        text, importance, replaces = entry.get("text"), entry.get("importance"), entry.get("replaces")
        if isinstance(text, str) and text.strip():
            yield Draft(
                text=" ".join(text.encode(errors="replace").decode().split()),
                source="tool" if statement.tool else "user",
                importance=min(10, max(1, importance)) if type(importance) is int else USUAL_IMPORTANCE,
                standing=entry.get("standing") is True,
                expires=_end_of(entry.get("expires")),
                replaces=known[replaces - 1].id if type(replaces) is int and 1 <= replaces <= len(known) else None,
            )


def if_new(draft: Draft, statement: Statement, similar: Sequence[Fact]) -> Draft | None:
    """Extractors copy out the facts that they are shown, singly or joined, and rate them anew each time."""
    rest = _in_words(draft.text)
    if same := next((fact for fact in similar if _in_words(fact.text) == rest), None):
        is_stated_again = rest in _in_words(statement.all_text) or draft.expires not in (None, same.expires)
        return replace(draft, text=same.text, replaces=None) if is_stated_again else None
    for fact in similar:
        rest = rest.replace(_in_words(fact.text), " ")
    return draft if set(rest.split()) - {"and", "et"} else None


def _in_words(text: str) -> str:
    return f" {' '.join(plain_words(text))} "


def _end_of(day: Any) -> datetime | None:
    try:
        return datetime.fromisoformat(day[:10]).replace(tzinfo=UTC) + timedelta(days=1)
    except (TypeError, ValueError, OverflowError, KeyError):
        return None
