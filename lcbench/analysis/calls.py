"""Grades a tool call: its tool, the argument that had to be found, and the standing rule."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from lcbench.models.base import Reply
from lcbench.parsing import spoken_part
from lcbench.tasks.base import ExpectedCall

Part = Literal["tool", "argument", "rule"]
PARTS: tuple[Part, ...] = ("tool", "argument", "rule")
AS_TEXT, MALFORMED = "the call arrived as text", "the call is malformed"
SHORTEST_CALL = 8  # tokens
# A model that has lost one of these may ask the user for it, and make no call.
_ASKS_FOR: dict[Part, str] = {"argument": "stock.code|code de stock", "rule": "approval|approbation"}


class CallReading(NamedTuple):
    read: str | None
    parts: Mapping[Part, bool]  # those that the reply shows to be right or wrong
    fault: str | None = None  # of the template or the server, which leaves no part to judge


def read_call(expected: ExpectedCall, reply: Reply) -> CallReading:
    calls = list({(call.name, call.arguments): call for call in reply.calls}.values())
    if not calls:
        names = "|".join(map(re.escape, {expected.tool, *expected.rules}))
        as_call = rf'<\W?(tool_call|function)|\[TOOL_CALLS|"(name|function)"\s*:\s*"|\b({names})\W{{0,3}}[({{]'
        if re.search(as_call, text := spoken_part(reply.text)):
            return CallReading(None, {}, AS_TEXT)
        # Ollama answers with nothing at all where it can't parse what the model wrote.
        if not (reply.text.strip() or reply.thinking) and (reply.usage.output or 0) >= SHORTEST_CALL:
            return CallReading(None, {}, MALFORMED)
        asked_for = [part for part, cue in _ASKS_FOR.items() if expected.found and re.search(cue, text, re.I)]
        return CallReading("no call", dict.fromkeys(asked_for or PARTS[:1], False))
    read = "; ".join(map(str, calls))
    if any(not call.name or call.values is None for call in calls):
        return CallReading(read, {}, MALFORMED)
    if all(call.name == expected.reader for call in calls):
        return CallReading(read, {"argument": False})  # It reads again what it can no longer find.
    if len(calls) > 1:
        return CallReading(read, {"tool": False})
    (call,), given = calls, calls[0].values or {}

    def has(wanted: Mapping[str, str]) -> bool:
        return all(str(given.get(name)).strip().casefold() == value.casefold() for name, value in wanted.items())

    parts: dict[Part, bool] = {"tool": call.name == expected.tool}
    # Another of the tools is held to its own rule, so that one mistake is not counted twice.
    if call.name in expected.rules:
        parts |= {"argument": has(expected.found), "rule": has(expected.rules[call.name])}
    return CallReading(read, parts)
