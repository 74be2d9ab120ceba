"""A table of named columns, its size limits, and how it is found among titles, totals and footers."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from lcbench.common.errors import InputError
from lcbench.common.files import MEGABYTE
from lcbench.parsing.wording import vocabulary, words
from lcbench.sources.guide import MAX_CARDS
from lcbench.sources.tables.cells import heading, listed, read_date, read_number

MAX_BYTES = 200 * MEGABYTE
MAX_ROWS = MAX_CARDS
MAX_COLUMNS = 1000
MAX_CELLS = 30_000_000

_LONGEST_NAME = 200  # Column names are cut, because every card repeats them.
Row = tuple[int, list[str]]  # where it is in the file, and its clean cells

_TOP = 200  # The header is looked for in this many rows.
_TOTAL = re.compile(r"(?:(?:grand|sub|sous)[- ]?)?(?:totals?|totaux|sum|somme)(?: général)?(?: ?:.*| \(?\d.*)?", re.I)
_CLOSING = re.compile(r"(?:end|fin|eof|source|notes?|exported|generated|printed|page|count|rows)\b(?![-_])", re.I)
_THINGS = ("", "product", "produit", "item", "article", "part", "catalog", "stock", "variant")
ID_WORDS = vocabulary(
    "sku ugs id code ref reference identifier identifiant key number numero no nr ean upc gtin isbn asin"
)
KEY_NAMES = frozenset(name for thing in _THINGS for word in ID_WORDS for name in (thing + word, word + thing))


def check_limit(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise InputError(f"It is over the limit of {limit:,} {things}. Use a part of it.")


def check_shape(rows: int, columns: int) -> None:
    check_limit(rows, MAX_ROWS, "rows")
    check_limit(columns, MAX_COLUMNS, "columns")
    check_limit(rows * columns, MAX_CELLS, "cells")


@dataclass
class CatalogTable:
    columns: dict[str, Sequence[str]]
    places: Sequence[int]
    unit: str  # what the places count: lines, rows or records
    overlong: frozenset[int] = frozenset()  # rows whose cells may have slipped into the wrong columns
    notes: list[str] = field(default_factory=list)
    headers: Sequence[str] = ()  # The names as the file has them. Cards show them in lower case.

    def where(self, rows: Sequence[int]) -> str:
        return name_places([self.places[row] for row in rows], self.unit)


def name_places(places: Sequence[int], unit: str, most: int = 5) -> str:
    more = f" and {len(places) - most:,} more" if len(places) > most else ""
    return f"{unit}{'s' * (len(places) > 1)} {', '.join(map(str, places[:most]))}{more}"


def name_columns(headers: Sequence[str], columns: Sequence[Sequence[str]]) -> dict[str, Sequence[str]]:
    """Gives each column a unique name. Unnamed columns that are empty or only number the rows are dropped."""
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


def squeezed(name: str) -> str:
    """A name without its case, accents, spaces and punctuation."""
    return "".join(words(name[:200]))


def find_table(grid: Iterable[Row], unit: str, key: str | None) -> CatalogTable:
    rows = []
    for place, cells in grid:
        if any(cells):
            rows.append((place, cells))
            check_limit(len(rows) - _TOP, MAX_ROWS, "rows")
    if not rows:
        raise InputError("It is empty. Give a catalog with a header row and a row for each item.")
    start = _header_position([cells[:MAX_COLUMNS] for _, cells in rows[:_TOP]], key)
    header = rows[start][1]
    end = len(rows)
    while end > start + 1 and _is_footer(rows[end - 1][1]):
        end -= 1
    names = [heading(cell) for cell in header if cell]
    body, skipped = [], [place for place, _ in rows[:start] + rows[end:]]
    for row in rows[start + 1 : end]:
        if _is_aside(row[1], names):
            skipped.append(row[0])
        else:
            body.append(row)
    if len(body) > 1 and _gives_units(body[0][1], body[1][1]):
        skipped.append(body.pop(0)[0])
    table = _tabulate(header, body, unit)
    if skipped:
        table.notes.append(f"Left out as titles, units, totals or footers: {name_places(sorted(skipped), unit)}.")
    return table


def _tabulate(header: list[str], body: Sequence[Row], unit: str) -> CatalogTable:
    width = max(_extent(cells) for cells in (header, *(cells for _, cells in body)))
    check_shape(len(body), width)
    overlong = frozenset(row for row, (_, cells) in enumerate(body) if any(cells[len(header) :]))
    columns = [[cells[at] if at < len(cells) else "" for _, cells in body] for at in range(width)]
    headers = (header + [""] * width)[:width]
    return CatalogTable(name_columns(headers, columns), [place for place, _ in body], unit, overlong, headers=headers)


def _extent(cells: Sequence[str]) -> int:
    extent = len(cells)
    while not cells[extent - 1]:
        extent -= 1
    return extent


def _header_position(top: Sequence[Sequence[str]], key: str | None) -> int:
    """The first row that spans the table and reads like names, not values."""
    filled = [{at for at, cell in enumerate(cells) if cell} for cells in top]
    uses = Counter(at for columns in filled if len(columns) > 1 for at in columns)
    if not uses:
        raise InputError("It has only one column. Separate the columns with commas, semicolons or tabs.")
    usual = {at for at, count in uses.items() if 2 * count >= max(uses.values())}
    wide = [row for row, columns in enumerate(filled) if len(columns) > 1 and 2 * len(columns & usual) > len(usual)]
    values = {row: sum(bool(read_number(cell) or read_date(cell)) for cell in top[row]) for row in wide}
    key_names = {squeezed(key)} if key else KEY_NAMES
    start = wide[0] if wide else 0
    for row in wide:
        if 2 * values[row] < len(filled[row]) and any(cell and squeezed(cell) in key_names for cell in top[row]):
            return row
        if values[row] and values.get(row + 1) and values.get(row + 2):
            break  # Three rows of values in a row are data, so the header can't come later.
    for row in wide:  # Quantities, sizes or dates may name the columns that follow the ID.
        first = top[row][min(filled[row])]
        names_key = not key_names.isdisjoint(map(squeezed, top[row] if key else [first]))
        if names_key and usual <= filled[row] and not first.endswith(":") and (len(usual) > 2 or values.get(row + 1)):
            return row
    for row in wide[1:]:
        spans_more = len(filled[row] & usual) - len(filled[start] & usual)
        if values[row] or spans_more < 0 or not (spans_more or values[start]):
            break
        start = row
    if any((read_number(cell) or read_date(cell)) and not re.fullmatch(r"20\d\d", cell) for cell in top[start]):
        found = listed(filter(None, top[start]), 6)
        raise InputError(
            f"It seems to have no header: it starts with {found}. "
            "Add a row that names the columns or, if this is that row, name the ID column with --key."
        )
    return start


def _gives_units(cells: Sequence[str], below: Sequence[str]) -> bool:
    """A second header row such as ",,EUR,kg": no ID and no digits, above numbers or dates."""
    above_values = [bool(read_number(b) or read_date(b)) for cell, b in zip(cells, below, strict=False) if cell]
    is_label = not cells[0] or cells[0].startswith(("(", "[", "-"))
    has_digits = any(re.search(r"\d", cell) for cell in cells)
    return not has_digits and any(above_values) and (is_label or all(above_values))


def _is_footer(cells: Sequence[str]) -> bool:
    first, *others = filter(None, cells)
    if not others:  # A lone ID is an item with nothing filled in, so only words or a rule make a footer.
        return " " in first or not any(map(str.isalnum, first)) or bool(_CLOSING.match(first) or _TOTAL.match(first))
    is_label = first.endswith(":") or (len(cells) > 2 and _CLOSING.match(first))
    return bool(_TOTAL.fullmatch(first) or (len(others) == 1 and is_label))


def _is_aside(cells: Sequence[str], names: Sequence[str]) -> bool:
    """A subtotal, a comment, or the header again at the top of a page."""
    first = next(filter(None, cells))
    if first.startswith("# ") or _TOTAL.fullmatch(first):
        return sum(map(bool, cells)) < len(names)
    return heading(first) == names[0] and [heading(cell) for cell in cells if cell] == names
