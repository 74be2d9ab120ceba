"""CSV and its relatives."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice

from lcbench.errors import InputError
from lcbench.sources.tables.cells import clean
from lcbench.sources.tables.limits import MAX_CELLS, MAX_ROWS, check_limit
from lcbench.sources.tables.table import Row

# Commas come last: they are the likeliest to stand inside cells.
_SEPARATORS = "\t;|,"
_DECLARED = re.compile(r'"?sep=([^\n"])"?[,;\t]*\n', re.IGNORECASE)
_SAMPLE = 100_000  # characters
_MAX_LINES = 10 * MAX_ROWS


def read_delimited(text: str) -> Iterator[Row]:
    declared = _DECLARED.match(text)
    separator = declared[1] if declared else _guess_separator(text[:_SAMPLE])
    check_limit(text.count(separator), MAX_CELLS, "cells")
    check_limit(text.count("\n"), _MAX_LINES, "lines")
    if '"' not in text and "\n\n" not in text:  # every line is a row, so there is no need to read them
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


def _guess_separator(sample: str) -> str:
    """One that splits most lines, and that leaves no other in the header."""
    lines = sample.splitlines(keepends=True)
    split = {}
    for separator in _SEPARATORS:
        rows = islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), 500)
        split[separator] = [cells for cells in rows if len(cells) > 1]
    most = max(map(len, split.values()))
    likely = [separator for separator, rows in split.items() if rows and len(rows) >= 0.6 * most]

    def leaves_others(separator: str) -> bool:
        ((width, _),) = Counter(map(len, split[separator])).most_common(1)
        header = next((cells for cells in split[separator] if len(cells) >= width and any(cells[1:])), [])
        return any(other in cell for cell in header for other in _SEPARATORS)

    return min(likely, key=leaves_others, default=",")
