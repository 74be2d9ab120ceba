"""Excel workbooks."""

import io
import math
import re
import zipfile

from lcbench.errors import InputError
from lcbench.files import MEGABYTE
from lcbench.sources.tables.cells import clean, listed, quoted
from lcbench.sources.tables.layout import find_table
from lcbench.sources.tables.limits import MAX_BYTES, MAX_CELLS, check_limit
from lcbench.sources.tables.names import choose_part
from lcbench.sources.tables.numbers import exact
from lcbench.sources.tables.table import Table
from lcbench.terminal import one_line

_FILLED_CELL = re.compile(rb""" r=["']([A-Z]{1,7})(\d{1,10})["'][^<>/]{0,200}>""")
_Sheet = list[list[object]]


def read_workbook(data: bytes, sheet: str | None, key: str | None) -> Table:
    try:
        _check_size(data)
        sheets = _load(data, sheet)
    except (InputError, KeyboardInterrupt):
        raise
    except BaseException as error:  # a panic in the Rust reader is not an Exception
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
