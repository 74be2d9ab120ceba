"""Users' regular expressions, which may be wrong or slow."""

import math
import re
import unicodedata
import warnings
from functools import lru_cache
from re import _parser  # type: ignore[attr-defined]
from typing import Any

import regex

SECONDS = 0.25
LONGEST = 2000
# Counted repeats are unrolled when a pattern is compiled, where no time-out applies.
MOST_REPEATS = 100_000

# A character is "w" in a word, "n" as a line break, and otherwise "o". The edge of the text is "e".
_ANY = "wone"
# For each pair of characters between which a match may stand, the anchors that it passed on its way there.
_Places = dict[tuple[str, str], set[int]]


@lru_cache(maxsize=4096)
def compiled(pattern: str) -> "regex.Pattern[str]":
    """Raises ValueError with the reason. Case never matters, nor whether an accent is a character of its own."""
    if len(pattern) > LONGEST:
        raise ValueError(f"it is over {LONGEST:,} characters long")
    if math.prod(max(1, int(count)) for count in regex.findall(r"\{\s*(\d+)", pattern)) > MOST_REPEATS:
        raise ValueError("its counted repeats are too large")
    try:
        return regex.compile(unicodedata.normalize("NFC", pattern), regex.IGNORECASE)
    except Exception as error:  # the compiler raises several kinds on odd input
        raise ValueError(str(error)) from None


def found(pattern: str, text: str) -> bool | None:
    """None when the search took too long to tell."""
    try:
        return compiled(pattern).search(unicodedata.normalize("NFC", text), timeout=SECONDS) is not None
    except (TimeoutError, ValueError, MemoryError):
        return None


def cannot_match(pattern: str) -> bool:
    """Whether an anchor rules out the pattern or one of its alternatives, as in `$40`, `2^10` or `($|€)40`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            # Only `re` exposes a parse tree, and it doesn't know the named classes of `regex`.
            tree = _parser.parse(re.sub(r"\\[pP]\{[^}]*\}|\[:\^?\w+:\]", r"\\D", pattern))
        anchors: set[int] = set()
        ends = _advance(tree, {(a, b): set() for a in _ANY for b in _ANY}, tree.state.flags, anchors)
    except (re.error, RecursionError, OverflowError):
        return False
    return not ends or anchors != set().union(*ends.values())


def _advance(items: Any, places: _Places, flags: int, anchors: set[int]) -> _Places:
    """Where a match may stand after these items. What isn't understood is taken to match anything."""
    for item in items:
        kind, value = str(item[0]), item[1]
        if kind == "AT":
            anchors.add(id(item))
            places = {pair: seen | {id(item)} for pair, seen in places.items() if _holds(str(value), *pair, flags)}
        elif kind == "SUBPATTERN":
            places = _advance(value[3], places, flags | value[1], anchors)
        elif kind == "BRANCH":
            places = _merged([_advance(branch, places, flags, anchors) for branch in value[1]])
        elif kind.endswith("_REPEAT"):
            once = _advance(value[2], places, flags, anchors)
            again = {pair: seen for pair, seen in _anywhere(once).items() if pair[0] != "e" and value[1] > 1}
            places = _merged([once, again, places if value[0] == 0 else {}])
        elif kind in ("LITERAL", "NOT_LITERAL", "ANY", "IN"):
            taken = "won"
            if kind == "LITERAL":
                taken = "n" if value == ord("\n") else "w" if regex.match(r"\w", chr(value)) else "o"
            places = _merged([{(b, c): seen for c in _ANY} for (_, b), seen in places.items() if b in taken])
        elif not kind.startswith("ASSERT"):
            places = _anywhere(places)
    return places


def _holds(anchor: str, before: str, after: str, flags: int) -> bool:
    if anchor.endswith("BOUNDARY"):
        return ((before == "w") != (after == "w")) == (anchor == "AT_BOUNDARY")
    edges = "en" if flags & re.MULTILINE and not anchor.endswith("STRING") else "e"
    return (before if "BEGINNING" in anchor else after) in edges


def _anywhere(places: _Places) -> _Places:
    return _merged([{(a, b): seen for a in _ANY for b in _ANY} for seen in places.values()])


def _merged(ways: list[_Places]) -> _Places:
    return {pair: set().union(*(way.get(pair, ()) for way in ways)) for pair in set().union(*ways)}
