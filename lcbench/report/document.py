"""What a report is made of. All text is plain: each renderer escapes it in its own way."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass

GAP = "-"


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Sequence[str] = ()  # aligned left; the others hold numbers

    @classmethod
    def of(cls, title: str, columns: Mapping[str, Sequence[str]], text_columns: Sequence[str] = ()) -> "Table":
        """A column with nothing in it is left out, unless it is the first."""
        used = [name for place, name in enumerate(columns) if not place or set(columns[name]) - {GAP, "0"}]
        return cls(title, used, list(zip(*map(columns.__getitem__, used), strict=True)), text_columns)


def number(value: float | None, decimals: int = 0) -> str:
    return GAP if value is None else f"{value:,.{decimals}f}"


def percent(value: float | None) -> str:
    return GAP if value is None else f"{value:.0%}"


@dataclass(frozen=True)
class Paragraph:
    text: str
    lead: str = ""  # a few words that stand before it, in bold


@dataclass(frozen=True)
class Picture:
    name: str  # of its files, without the ending
    caption: str


@dataclass(frozen=True)
class Code:
    text: str


@dataclass(frozen=True)
class Bullets:
    lead: str
    items: Sequence[str]


Block = Paragraph | Bullets | Table | Picture | Code


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    folded: bool = False  # a page shows only its title until it is opened


@dataclass(frozen=True)
class Document:
    title: str
    warning: str | None
    sections: Sequence[Section]
    date: str = ""

    @property
    def words(self) -> int:
        return _words(astuple(self))


def _words(part: object) -> int:
    if isinstance(part, list | tuple):
        return sum(map(_words, part))
    return len(part.split()) if isinstance(part, str) else 0
