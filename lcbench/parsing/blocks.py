"""Splits a reply into data (JSON and tables) and the prose around it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from lcbench.parsing.cleanup import (
    LIST_MARKER,
    finished_part,
    sentences,
    spoken_part,
    without_citations,
    without_markup,
)
from lcbench.parsing.loose_json import JsonNumber, Node, find_json, parse_strict
from lcbench.parsing.wording import EXAMPLE

_RULE = re.compile(r"[\s|:+-]+")


@dataclass(frozen=True)
class Data:
    node: Node


@dataclass(frozen=True)
class Prose:
    lines: list[str]  # without markup; blank lines are kept
    listed: list[bool]  # whether each was an item of a list


def split_blocks(reply: str, *, cut_off: bool) -> list[Data | Prose]:
    """The blocks of a reply, in order. Data that is introduced as an example is left out."""
    text = spoken_part(without_citations(reply))
    decoded = parse_strict(text)
    if isinstance(decoded, str) and not isinstance(decoded, JsonNumber):
        text, cut_off = spoken_part(decoded), False
    blocks: list[Data | Prose] = []
    previous = None
    for block in _blocks(text, cut_off):
        if not (isinstance(block, Data) and _announces_example(previous)):
            blocks.append(block)
        previous = block
    return blocks


def _announces_example(block: Data | Prose | None) -> bool:
    if not isinstance(block, Prose):
        return False
    last_line = next(line for line in reversed(block.lines) if line)
    return bool(EXAMPLE.search(sentences(last_line)[-1]))


def _blocks(text: str, cut_off: bool) -> Iterator[Data | Prose]:
    position = 0
    for start, end, node in find_json(text, cut_off=cut_off):
        yield from _tables_and_prose(text[position:start])
        yield Data(node)
        position = end
    rest = text[position:]
    yield from _tables_and_prose(finished_part(rest) if cut_off and not rest.endswith("|") else rest)


def _tables_and_prose(text: str) -> Iterator[Data | Prose]:
    for has_cells, group in groupby(text.split("\n"), key=lambda line: "|" in line):
        lines = list(group)
        if has_cells and len(lines) > 2 and _RULE.fullmatch(lines[1]):
            header = _cells(lines[0])
            yield Data([tuple(zip(header, _cells(row), strict=False)) for row in lines[2:]])
        elif any(cleaned := [without_markup(line.strip("| ")) for line in lines]):
            yield Prose(cleaned, [bool(LIST_MARKER.match(line)) for line in lines])


def _cells(row: str) -> list[str]:
    return [without_markup(cell) for cell in row.strip().removeprefix("|").removesuffix("|").split("|")]
