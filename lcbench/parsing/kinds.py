"""What a question asks for, and what was read in reply."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class AnswerKind:
    """The sort of value that a question asks for."""

    type: Literal["months", "number", "date", "text", "ids"]
    field: str = ""  # picks the right member of a nested object, or column of a table
    decimal_comma: bool = False  # settles "1,234" and "1.234"
    day_first: bool = False  # settles 01/02/2024


@dataclass(frozen=True, slots=True)
class Reading:
    """What a reply says to one question; `value` is in canonical form."""

    status: Literal["value", "abstained", "none"]
    value: str | None = None


ABSTAINED = Reading("abstained")
NONE = Reading("none")


def reading_of(value: str | None) -> Reading:
    return NONE if value is None else Reading("value", value)


def agreed(readings: Iterable[Reading]) -> Reading:
    """The reading that all share. Two different answers to one question are a hedge."""
    distinct = set(readings)
    return distinct.pop() if len(distinct) == 1 else NONE
