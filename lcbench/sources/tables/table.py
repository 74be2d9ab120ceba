"""Named columns of clean cells, whatever the format that they came in."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from lcbench.sources.tables.cells import heading

_LONGEST_NAME = 200  # every card repeats the names
Row = tuple[int, list[str]]  # where it is in the file, and its clean cells


@dataclass
class Table:
    columns: dict[str, Sequence[str]]
    places: Sequence[int]
    unit: str  # what the places count: lines, rows or records
    overlong: frozenset[int] = frozenset()  # rows whose cells may have slipped into the wrong columns
    notes: list[str] = field(default_factory=list)

    def where(self, rows: Sequence[int]) -> str:
        return name_places([self.places[row] for row in rows], self.unit)


def name_places(places: Sequence[int], unit: str, most: int = 5) -> str:
    more = f" and {len(places) - most:,} more" if len(places) > most else ""
    return f"{unit}{'s' * (len(places) > 1)} {', '.join(map(str, places[:most]))}{more}"


def name_columns(headers: Sequence[str], columns: Sequence[Sequence[str]]) -> dict[str, Sequence[str]]:
    """Give each column a name of its own, and leave out those that only a program would write."""
    kept = []
    for number, (header, cells) in enumerate(zip(headers, columns, strict=True), 1):
        name = heading(header)[:_LONGEST_NAME]
        if name and not name.startswith("unnamed: "):
            kept.append((name, cells))
        elif any(cells) and not _is_row_index(cells):
            kept.append((f"column {number}", cells))
    uses = Counter(name for name, _ in kept)
    named: dict[str, Sequence[str]] = {}
    for number, (name, cells) in enumerate(kept, 1):
        while uses[name] > 1 or name in named:
            name = f"{name} ({number})"
        named[name] = cells
    return named


def _is_row_index(cells: Sequence[str]) -> bool:
    return any(all(cell == str(number) for number, cell in enumerate(cells, start)) for start in (0, 1))
