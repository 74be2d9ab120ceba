"""The calls of a simulated agent. It sees only what is left of the request after any cut."""

import re
from functools import cache
from typing import Any, Literal

from lcbench.common.files import GENERATORS, read_data
from lcbench.models.base import ToolCall, as_text

Skill = Literal["results", "rules", "tools"]
CHARACTERS_A_CARD = 190  # with its code, and its share of the turns around it


def call_for(question: str, seen: str, lost: Skill | None) -> ToolCall | None:
    """None unless this is one of the task's requests. `lost` says what it has forgotten, if anything."""
    for wording in _wordings():
        for name, action in wording["actions"].items():
            for request in action["requests"]:
                if asked := re.fullmatch(_pattern(request, id="(.+)"), question):
                    return _call(wording, name, asked[1], seen, lost)
    return None


def _call(wording: dict[str, Any], name: str, key: str, seen: str, lost: Skill | None) -> ToolCall:
    if lost == "tools":
        name = next(other for other in wording["actions"] if other != name)
    line = rf"(?m)^[^\n]{{0,60}}?(?<![\w-]){re.escape(key)}(?![\w-])[^\n]*?"
    code = re.search(line + _pattern(wording["card"], code=r"(\w+)"), seen)
    rule = re.search(_pattern(wording["rule"], tool=name, code=r"(\w+)"), seen)
    arguments = {"stock_code": code[1] if code and lost != "results" else key}
    return ToolCall(name, as_text(arguments | ({"approval": rule[1]} if rule and lost != "rules" else {})))


def _pattern(sentence: str, **slots: str) -> str:
    return re.sub(r"\\\{(\w+)\\\}", lambda slot: slots[slot[1]], re.escape(sentence))


@cache
def _wordings() -> list[dict[str, Any]]:
    return list(read_data(GENERATORS / "agent.toml").values())
