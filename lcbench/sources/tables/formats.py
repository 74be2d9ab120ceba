"""Recognises a file's format by its content, and reads CSV and XLSX into a table."""

import csv
import io
import math
import re
import zipfile
from collections.abc import Iterator, Sequence

from lcbench.errors import InputError
from lcbench.files import MEGABYTE, decode
from lcbench.settings import SourceSettings
from lcbench.sources.tables.cells import clean, exact, listed, quoted
from lcbench.sources.tables.columns import choose_part
from lcbench.sources.tables.json_records import read_json
from lcbench.sources.tables.separator import find_separator
from lcbench.sources.tables.table import MAX_BYTES, MAX_CELLS, MAX_ROWS, CatalogTable, Row, check_limit, find_table
from lcbench.terminal import one_line

_ADVICE = "Save the catalog as CSV, TSV, XLSX, JSON or JSON Lines."
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": f"It is an old Excel file, or has a password. {_ADVICE}",
    b"%PDF-": "It is a PDF. Give it to --documents; --guide takes a table.",
    b"\x1f\x8b": "It is compressed. Unpack it first.",
}

# A header such as <ID>,<PRICE> is not markup.
_MARKUP = re.compile(r"\s*+<(?:[?!]|[\w:.-]++(?:\s[^<>]*+)?>(?![,;|]|\t<))")
_DECLARED = re.compile(r'"?sep=([^\n"])"?[,;\t]*\n', re.IGNORECASE)
_MAX_LINES = 10 * MAX_ROWS

_FILLED_CELL = re.compile(rb""" r=["']([A-Z]{1,7})(\d{1,10})["'][^<>/]{0,200}>""")
_Sheet = list[list[object]]


def read_table(data: bytes, suffix: str, settings: SourceSettings) -> CatalogTable:
    if data.startswith(b"PK\x03\x04"):
        return read_workbook(data, settings.sheet, settings.key)
    for signature, problem in _OTHER_FORMATS.items():
        if data.startswith(signature):
            raise InputError(problem)
    text = decode(data).lstrip("\ufeff").rstrip("\0\x1a")
    head = text[:10_000]
    if head.count("\0") > 1 + len(head) // 1000:  # Database exports hold a few NULs. Many mean binary data.
        raise InputError(f"It is not text. {_ADVICE}")
    if head.startswith("```"):  # Text copied from a chat keeps its code fence.
        text = "\n" + text.partition("\n")[2].rstrip().removesuffix("```")
    if _MARKUP.match(head) and (head.lstrip().startswith("<?xml") or "</" in head):
        language = "HTML" if re.search(r"<(?:html|table)\b", head) and "<?xml" not in head else "XML"
        raise InputError(
            f"It is {language}, which --guide doesn't read. Export the catalog as CSV, XLSX or JSON instead, "
            "or import this file into a spreadsheet and save that as CSV."
        )
    start = "".join(text[:1000].split())
    if start.startswith(('{"', "[{", "[[")) or (start and suffix in (".json", ".jsonl", ".ndjson")):
        return read_json(text, settings)
    return find_table(read_delimited(text), "line", settings.key)


def read_delimited(text: str) -> Iterator[Row]:
    declared = _DECLARED.match(text)
    separator = declared[1] if declared else find_separator(text)
    check_limit(text.count(separator), MAX_CELLS, "cells")
    check_limit(text.count("\n"), _MAX_LINES, "lines")
    if '"' not in text and "\n\n" not in text:  # Every line is a row, so a huge file is refused without parsing it.
        check_limit(text.count("\n") - 1000, MAX_ROWS, "rows")
    lines = text.split("\n")
    if declared:
        lines[0] = ""
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    done = 0
    try:
        for cells in reader:
            if reader.line_num > done + 1:
                _check_quotes(lines[done : reader.line_num], separator)
            yield done + 1, [clean(cell) for cell in cells]
            done = reader.line_num
    except csv.Error:
        raise InputError(
            f"Line {done + 1} has a quotation mark that is not closed, or a cell of over "
            f'{csv.field_size_limit():,} characters. Correct it there; inside a quoted cell, write " twice.'
        ) from None


def _check_quotes(lines: Sequence[str], separator: str) -> None:
    """A stray quotation mark would silently swallow the rows after it, so a row of several lines must be exact."""
    padding = re.compile(rf'(?<=") +(?={re.escape(separator)}|$)')
    list(csv.reader((padding.sub("", line) for line in lines), delimiter=separator, skipinitialspace=True, strict=True))


def read_workbook(data: bytes, sheet: str | None, key: str | None) -> CatalogTable:
    try:
        _check_size(data)
        sheets = _load(data, sheet)
    except (InputError, KeyboardInterrupt):
        raise
    except BaseException as error:  # A panic in the Rust reader is not an Exception.
        cause = one_line(str(error), 80)
        raise InputError(f"It can't be read as a workbook ({cause}). Save it again as XLSX or CSV.") from None
    tables = [name for name, rows in sheets.items() if _holds_a_table(rows)] or list(sheets)[:1]
    if len(tables) != 1:
        raise InputError(f"It has {len(tables)} sheets with data: {listed(tables)}. Choose one with --sheet.")
    grid = ((number, [_text(cell) for cell in row]) for number, row in enumerate(sheets[tables[0]], 1))
    table = find_table(grid, "row", key)
    if len(sheets) > 1:
        table.notes.append(f"Read the sheet {quoted(tables[0])}, the only one with a table (--sheet chooses another).")
    return table


def _check_size(data: bytes) -> None:
    """The reader holds a sheet as one rectangle, so a small file with one far cell could take all memory."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = [part for part in archive.infolist() if not part.filename.startswith("xl/media/")]
        check_limit(math.ceil(sum(part.file_size for part in parts) / MEGABYTE), MAX_BYTES // MEGABYTE, "MB unpacked")
        archive.getinfo("xl/workbook.xml")
        cells = 0
        for part in parts:
            with archive.open(part) as file:
                cells += _area(file.read(part.file_size + 1))
        check_limit(cells, MAX_CELLS, "cells, counting the empty ones up to the last that is filled")


def _area(xml: bytes) -> int:
    height, letters = 0, set()
    for cell in _FILLED_CELL.finditer(xml):
        letters.add(cell[1])
        height = max(height, int(cell[2]))
    widths = (sum((letter - ord("@")) * 26**at for at, letter in enumerate(name[::-1])) for name in letters)
    return height * max(widths, default=0)


def _load(data: bytes, wanted: str | None) -> dict[str, _Sheet]:
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    with CalamineWorkbook.from_filelike(io.BytesIO(data)) as book:
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        if wanted is None:
            names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        else:
            names = [choose_part(wanted, [sheet.name for sheet in sheets])]
        return {
            name: [list(row) for row in book.get_sheet_by_name(name).to_python(skip_empty_area=False)] for name in names
        }


def _holds_a_table(rows: _Sheet) -> bool:
    return sum(len(row) - row.count("") > 1 for row in rows) > 1


def _text(cell: object) -> str:
    return exact(repr(cell)) if type(cell) in (int, float) else clean(str(cell))
