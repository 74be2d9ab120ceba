"""Writes a guide as an agent's history, in which the cards are the results of a tool."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import count, groupby
from typing import Any

from lcbench.common.files import GENERATORS, read_data, validate
from lcbench.models.base import Turn, call_id, tool_use
from lcbench.sources.guide import Guide
from lcbench.sources.wording import StrictModel, fill

READER = "read_stock_list"
CARDS_A_PAGE = 5


class Action(StrictModel):
    description: str
    requests: list[str]


class AgentWording(StrictModel):
    system: str
    rules: str
    rule: str
    user_rules: str
    card: str
    read: str
    given: str
    noted: str
    go_on: str
    reader: str
    stock_code: str
    approval: str
    actions: dict[str, Action]

    @property
    def reader_tool(self) -> dict[str, Any]:
        return tool(READER, self.reader, {"page": {"type": "integer"}})


@cache
def agent_wording(language: str) -> AgentWording:
    """A language that has none gets English, as it does for the form of a reply."""
    known = read_data(path := GENERATORS / "agent.toml")
    return validate(AgentWording, known.get(language) or known["en"], path)


def tool(name: str, description: str, required: dict[str, Any]) -> dict[str, Any]:
    parameters = {"type": "object", "properties": required, "required": list(required)}
    return {"name": name, "description": description, "parameters": parameters}


def history_of(guide: Guide, wording: AgentWording) -> tuple[Turn, ...]:
    """It ends with the assistant's turn, so that the user speaks next."""
    turns: list[Turn] = []
    pages = count(1)
    for are_turns, same in groupby(guide.passages, lambda card: bool(card.turns)):
        cards = list(same)
        turns += [turn for card in cards for turn in card.turns]
        for start in range(0, 0 if are_turns else len(cards), CARDS_A_PAGE):
            text, page = "\n".join(card.text for card in cards[start : start + CARDS_A_PAGE]), next(pages)
            if guide.tools:
                asked = Turn("user", fill(wording.read, {"page": str(page)}))
                turns += [asked, *tool_use(0, READER, f'{{"page": {page}}}', text)]
            else:
                turns.append(Turn("user", f"{wording.given}\n{text}"))
            turns.append(Turn("assistant", wording.noted))
    return tuple(_numbered(_alternating([*turns, Turn("user")], wording)))[:-1]


def _alternating(turns: Iterable[Turn], wording: AgentWording) -> Iterator[Turn]:
    """Many templates and services refuse two turns of one side, or a user's turn straight after a result."""
    before = "assistant"
    for turn in turns:
        if turn.role == "user" and before != "assistant":
            yield Turn("assistant", wording.noted)
        elif turn.role == before == "assistant":
            yield Turn("user", wording.go_on)
        yield turn
        before = turn.role


def _numbered(turns: Iterable[Turn]) -> Iterator[Turn]:
    """A session may be repeated, and each call needs an ID of its own. Results follow in the order of their calls."""
    calls, results = count(1), count(1)
    for turn in turns:
        if turn.role == "tool":
            yield replace(turn, call_id=call_id(next(results)))
        else:
            yield replace(turn, calls=tuple(replace(call, id=call_id(next(calls))) for call in turn.calls))
