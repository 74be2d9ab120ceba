"""What a report is made of. All text is plain: each renderer escapes it in its own way."""

from collections.abc import Sequence
from dataclasses import dataclass

from lcbench.report.sections.sizes import Table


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


Block = Paragraph | Table | Picture | Code


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Document:
    title: str
    warning: str | None
    sections: Sequence[Section]
