"""JSON as models write it, parsed without losing what they wrote.

A repair library won't do here: json-repair turns `12 or 24` into 12 and `2 years` into 2, keeps only the
last of two equal keys, and completes a number that was cut off. Each of these would be a false credit.
"""

import json
import re
from collections.abc import Iterator
from typing import TypeAlias

from lcbench.parsing.wording import HEDGE


class JsonNumber(str):
    """A number as written. Its point is a decimal point whatever the guide's habit."""


# An object is a tuple of pairs, so that a key given twice stays visible.
Members: TypeAlias = tuple[tuple[str, "Node"], ...]
Node: TypeAlias = "Members | list[Node] | str | bool | None"

MAX_DEPTH = 20

_STRICT = json.JSONDecoder(
    object_pairs_hook=tuple, parse_int=JsonNumber, parse_float=JsonNumber, parse_constant=str, strict=False
)
_QUOTED_NAME = r"""(?:"[^"\n]{0,200}+"|'[^'\n]{0,200}+')"""
_ANY_NAME = rf"""(?:{_QUOTED_NAME}|\w[^\n"':=,{{}}\[\]]{{0,80}}+)"""
_NAME = re.compile(rf"({_ANY_NAME}) *+(?::|=>?)")
_COMMENT = r"(?://|#)[^\n]*+|/\*[^*]{0,500}+\*/"
_GAP = re.compile(rf"(?:[\s,;]++|\.\.\.|{_COMMENT})*+")
_SPACE = re.compile(r"\s*+")
_OPENING = re.compile(rf"""\{{(?=\s*+(?:{_NAME.pattern}|//))|\[(?=\s*+(?:\{{|\[?["']))""")
_STRING = re.compile(r""""(?:[^"\\\n]|\\.){0,5000}+"|'(?:[^'\\\n]|\\.|'(?=\w)){0,500}+'""")
# A member's value runs up to the next member, so `12, 24` and `"12" or "24"` stay whole.
_SEPARATOR = rf"""[,;] *+(?:{_NAME.pattern}|[\n"'{{}}\]/#]|\.\.\.|\Z)"""
_REST_OF_MEMBER = re.compile(rf"(?:(?!//|/\*| #|{_QUOTED_NAME} ?:|{_SEPARATOR})[^}}\]\n])*+")
_REST_OF_ITEM = re.compile(r"[^,}\]\n]*+")
_NUMBER = re.compile(r"-?(?:0|[1-9]\d*+)(?:\.\d++)?(?:[eE][-+]?\d++)?")
_REMARK = re.compile(rf"[ ,]*+({_COMMENT})")


def parse_strict(text: str) -> Node:
    """The text as one well-formed JSON document, or None."""
    try:
        node: Node = _STRICT.decode(text)
    except (ValueError, RecursionError):
        return None
    return node


def find_json(text: str, *, cut_off: bool) -> Iterator[tuple[int, int, Node]]:
    """The start, end and content of each object or array in the text, in one pass."""
    parser = _Parser(text, cut_off)
    while opening := _OPENING.search(text, parser.at):
        parser.at = opening.start()
        node = parser.container(depth=0)
        yield opening.start(), parser.at, node


class _Parser:
    def __init__(self, text: str, cut_off: bool) -> None:
        self.text = text
        self.cut_off = cut_off
        self.at = 0

    def container(self, depth: int) -> Node:
        is_object = self.text[self.at] == "{"
        self.at += 1
        node = self._members(depth) if is_object else self._items(depth)
        if self.text.startswith(("}", "]"), self.at):
            self.at += 1
        return node

    def _members(self, depth: int) -> Members:
        members: list[tuple[str, Node]] = []
        while True:
            self._take(_GAP)
            name = self._take(_NAME)
            if not name:
                return tuple(members)
            self._take(_SPACE)
            members.append((_unquoted(name.rstrip(":=> ")), self._value(_REST_OF_MEMBER, depth)))

    def _items(self, depth: int) -> list[Node]:
        items: list[Node] = []
        while True:
            self._take(_GAP)
            # An array that was never closed ends where prose begins.
            if not re.match(r"""[-\d"'{\[]|null|None""", self.text[self.at : self.at + 4]):
                return items
            items.append(self._value(_REST_OF_ITEM, depth))

    def _value(self, rest_pattern: re.Pattern[str], depth: int) -> Node:
        if self.text.startswith(("{", "["), self.at) and depth < MAX_DEPTH:
            return self.container(depth + 1)
        string = self._take(_STRING)
        rest = self._take(rest_pattern).strip()
        if self.cut_off and self.at == len(self.text) and (rest or not string):
            return ""
        written = f"{_unquoted(string)} {rest}".strip()
        remark = _REMARK.match(self.text, self.at)
        if remark and HEDGE.search(remark[1]) and written != "null":
            return ""
        if not string and _NUMBER.fullmatch(rest):
            return JsonNumber(rest)
        return written

    def _take(self, pattern: re.Pattern[str]) -> str:
        match = pattern.match(self.text, self.at)
        if not match:
            return ""
        self.at = match.end()
        return match[0]


def _unquoted(text: str) -> str:
    if not text.startswith(('"', "'")):
        return text
    decoded = parse_strict(text)
    return decoded if isinstance(decoded, str) else text[1:-1]
