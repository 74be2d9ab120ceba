"""Reads what an XLSX workbook shows into a table."""

import io
import re
from collections.abc import Mapping
from typing import Any
from xml.parsers import expat

from lcbench.common.errors import InputError
from lcbench.common.terminal import one_line
from lcbench.sources.office import Package
from lcbench.sources.tables.cells import clean, exact, listed, quoted
from lcbench.sources.tables.columns import only_match
from lcbench.sources.tables.table import (
    MAX_BYTES,
    MAX_CELLS,
    CatalogTable,
    Row,
    check_limit,
    find_table,
    name_places,
    squeezed,
)
from lcbench.spec import RunSpec

_LAST_COLUMN = 16_384
_LITERAL = r'"[^"]*"|\\.|[-/ ()+]'
_CODE_FORMAT = re.compile(rf"(?:{_LITERAL})*+(?:0(?:{_LITERAL})*+){{2,30}}")  # 00000, 000\-00 or "SKU-"0000
_BLANK_FORMAT = re.compile(r'(?:"")?(?:;(?:"")?){3}')


class _Layout:
    """What calamine doesn't tell about a sheet: its extent before it is loaded, what is hidden, and number formats."""

    def __init__(self, xml: bytes, formats: Mapping[str, str]) -> None:
        self.hidden_rows: set[int] = set()
        self.formats: dict[tuple[int, int], str] = {}
        self._by_style = formats
        self._hides_column: dict[int, bool] = {}
        self._hides_others = False
        self._row = self._column = self._height = self._width = self._filled = 0
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start
        parser.Parse(xml, True)
        self.hidden_columns = {at for at in range(self._width) if self._hides_column.get(at + 1, self._hides_others)}

    def check_size(self, name: str) -> None:
        """calamine holds a sheet as one rectangle, so a small file with one far cell could take all memory."""
        area = self._height * self._width
        if area > 1_000_000 + 50 * self._filled:
            raise InputError(
                f"The sheet {quoted(name)} has only {self._filled:,} filled cells, but they reach to row "
                f"{self._height:,} and column {_letters(self._width)}. Delete the stray cells outside the table."
            )
        check_limit(area, MAX_CELLS, "cells, counting the empty ones up to the last that is filled")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if tag == "c":
            self._column += 1
            if place := attributes.get("r"):
                letters = place.rstrip("0123456789")
                self._row, self._column = int(place[len(letters) :]), 0
                for letter in letters.upper():
                    self._column = 26 * self._column + ord(letter) - ord("@")
            if code := self._by_style.get(attributes.get("s", "0")):
                self.formats[self._row, self._column] = code
        elif tag in ("v", "is"):
            self._filled += 1
            self._height, self._width = max(self._height, self._row), max(self._width, self._column)
            check_limit(self._width, _LAST_COLUMN, "columns")
        elif tag == "row":
            self._row, self._column = int(attributes.get("r", self._row + 1)), 0
            if _is_hidden(attributes, "ht"):
                self.hidden_rows.add(self._row)
        elif tag == "col" and "min" in attributes:
            span = range(int(attributes["min"]), min(int(attributes["max"]), _LAST_COLUMN) + 1)
            self._hides_column |= dict.fromkeys(span, _is_hidden(attributes, "width"))
        elif tag == "sheetFormatPr":
            self._hides_others = _is_hidden(attributes, "defaultColWidth")


def _is_hidden(attributes: Mapping[str, str], size: str) -> bool:
    """Filters and collapsed groups set `hidden` too. Under one unit, no character fits."""
    return attributes.get("hidden") in ("1", "true") or float(attributes.get(size, 1)) < 1


def _letters(column: int) -> str:
    return _letters((column - 1) // 26) + chr(ord("A") + (column - 1) % 26) if column else ""


def read_workbook(data: bytes, spec: RunSpec) -> CatalogTable:
    try:
        sheets, hidden = _load(data, spec.sheet)
    except (InputError, KeyboardInterrupt):
        raise
    except BaseException as error:  # A panic in the Rust reader is not an Exception.
        cause = one_line(str(error) or type(error).__name__, 80)
        raise InputError(f"It can't be read as a workbook ({cause}). Save it again as XLSX or CSV.") from None
    tables = [name for name, (rows, _) in sheets.items() if _holds_a_table(rows)] or list(sheets)[:1]
    if len(tables) != 1:
        raise InputError(f"It has {len(tables)} sheets with data: {listed(tables)}. Choose one with --sheet.")
    table = _visible_table(*sheets[tables[0]], spec)
    if len(sheets) > 1:
        table.notes.append(f"Read the sheet {quoted(tables[0])}, the only one with a table (--sheet chooses another).")
    if hidden:
        table.notes.append(f"Left out hidden sheets: {listed(hidden)} (--sheet chooses one).")
    return table


def _visible_table(rows: list[Row], layout: _Layout, spec: RunSpec) -> CatalogTable:
    notes = []
    if hidden := [number for number, _ in rows if number in layout.hidden_rows]:
        notes.append(f"Left out as hidden or filtered: {name_places(hidden, 'row')}.")
        rows = [row for row in rows if row[0] not in layout.hidden_rows]
    if blank := sorted({row for (row, _), code in layout.formats.items() if _BLANK_FORMAT.fullmatch(code)}):
        notes.append(f"Left out cells whose format shows nothing: {name_places(blank, 'row')}.")
    try:
        table = find_table(rows, "row", spec.key)
        headers = dict(enumerate(table.headers))
        shown = {squeezed(name) for at, name in headers.items() if at not in layout.hidden_columns}
        # Only its whole name asks for a hidden column: "price" must not uncover "Cost price".
        asked = {squeezed(name) for name in (spec.key, spec.field) if name} - shown - {""}
        unasked = (at for at in sorted(layout.hidden_columns) if squeezed(headers.get(at, "")) not in asked)
        if names := {at: headers.get(at) or _letters(at + 1) for at in unasked if any(row[at] for _, row in rows)}:
            notes.append(f"Left out hidden columns: {listed(names.values())} (--key or --field asks for one).")
            rows = [(number, ["" if at in names else cell for at, cell in enumerate(row)]) for number, row in rows]
            table = find_table(rows, "row", spec.key)
    except InputError as error:
        raise InputError(" ".join([str(error), *notes])) from None
    table.notes += notes
    return table


def _load(data: bytes, wanted: str | None) -> tuple[dict[str, tuple[list[Row], _Layout]], list[str]]:
    """The filled rows and the layout of each sheet that may hold the catalog, and the names of hidden sheets."""
    from python_calamine import CalamineWorkbook

    package = Package(data, MAX_BYTES)
    links = package.links(package.main)
    listing = package.tree(package.main).iterfind("sheets/sheet")
    found = {sheet.attrib["name"]: sheet for sheet in listing if links[sheet.attrib["id"]][0] == "worksheet"}
    hidden = [name for name, sheet in found.items() if sheet.get("state", "visible") != "visible" and wanted is None]
    names = [name for name in found if name not in hidden] if wanted is None else [only_match("--sheet", wanted, found)]
    formats = next((_formats(package, part) for kind, part in links.values() if kind == "styles"), {})
    sheets = {}
    with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
        for name in names:
            layout = _Layout(package.read(links[found[name].attrib["id"]][1]), formats)
            layout.check_size(name)
            cells = book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
            rows = [
                (number, [_text(cell, layout.formats.get((number, at))) for at, cell in enumerate(row, 1)])
                for number, row in enumerate(cells, 1)
                if row.count("") < len(row)
            ]
            sheets[name] = rows, layout
    return sheets, hidden


def _formats(package: Package, part: str) -> dict[str, str]:
    """By cell style, the number formats that make a code of a number or hide the cell."""
    styles = package.tree(part)
    codes = {}
    for entry in styles.iterfind("numFmts/numFmt"):
        code = re.sub(r"\[[^][]*\]", "", entry.get("formatCode", ""))  # Colours and locales stand in brackets.
        if match := _BLANK_FORMAT.fullmatch(code) or _CODE_FORMAT.fullmatch(code.partition(";")[0]):
            codes[entry.get("numFmtId")] = match[0]
    used = enumerate(style.get("numFmtId") for style in styles.iterfind("cellXfs/xf"))
    return {str(at): codes[number] for at, number in used if number in codes}


def _holds_a_table(rows: list[Row]) -> bool:
    return sum(len(row) - row.count("") > 1 for _, row in rows) > 1


def _text(cell: Any, code: str | None) -> str:
    if code and _BLANK_FORMAT.fullmatch(code):
        return ""
    if type(cell) not in (int, float):
        return clean(str(cell))
    number = exact(repr(cell))
    if not code or not number.isdigit():
        return number
    pieces = re.findall(f"{_LITERAL}|0", code)
    digits, shown = list(number), ""
    for at, piece in reversed(list(enumerate(pieces))):
        if piece != "0":
            shown = piece.removeprefix("\\").strip('"') + shown
        elif at == pieces.index("0"):  # The first placeholder takes all digits that are left.
            shown = ("".join(digits) or "0") + shown
        else:
            shown = (digits.pop() if digits else "0") + shown
    return number if shown == number else clean(shown)
