"""Recognises a file's format by its content, and reads CSV into a table."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from lcbench.common.errors import InputError
from lcbench.common.files import decode, read_bytes
from lcbench.common.terminal import one_line
from lcbench.sources import office
from lcbench.sources.tables.cells import clean
from lcbench.sources.tables.json_records import read_json
from lcbench.sources.tables.separator import find_separator
from lcbench.sources.tables.table import MAX_BYTES, MAX_CELLS, MAX_ROWS, CatalogTable, Row, check_limit, find_table
from lcbench.sources.tables.workbook import read_workbook
from lcbench.spec import RunSpec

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


@contextmanager
def table_in(path: Path, spec: RunSpec, most_bytes: int = MAX_BYTES, option: str = "--guide") -> Iterator[CatalogTable]:
    """Whatever is found wrong with the table, also by the caller, is said of the file."""
    data = read_bytes(path, most_bytes)
    try:
        yield read_table(data, path, spec)
    except InputError as error:
        cause = str(error).replace(f"{path} is", "It is").replace("--guide", option)
        raise InputError(f"{one_line(path.name)}: {cause}") from None


def read_table(data: bytes, path: Path, spec: RunSpec) -> CatalogTable:
    if data.startswith(office.SIGNATURE):
        return read_workbook(data, spec)
    for signature, problem in _OTHER_FORMATS.items():
        if data.startswith(signature):
            raise InputError(problem)
    text = decode(data, path).lstrip("\ufeff").rstrip("\0\x1a")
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
    if start.startswith(('{"', "[{", "[[")) or (start and path.suffix.lower() in (".json", ".jsonl", ".ndjson")):
        return read_json(text, spec)
    return find_table(read_delimited(text), "line", spec.key)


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
