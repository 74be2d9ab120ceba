"""Which reader a file needs. Its content counts for more than its name."""

from lcbench.errors import InputError
from lcbench.files import decode
from lcbench.settings import SourceSettings
from lcbench.sources.tables.delimited import read_delimited
from lcbench.sources.tables.layout import find_table
from lcbench.sources.tables.records import read_json
from lcbench.sources.tables.table import Table
from lcbench.sources.tables.workbook import read_workbook

_ADVICE = "Save the catalog as CSV, TSV, XLSX, JSON or JSON Lines."
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": f"It is an old Excel file, or has a password. {_ADVICE}",
    b"%PDF-": "It is a PDF. Give it to --documents; --guide takes a table.",
    b"\x1f\x8b": "It is compressed. Unpack it first.",
}


def read_table(data: bytes, suffix: str, settings: SourceSettings) -> Table:
    if data.startswith(b"PK\x03\x04"):
        return read_workbook(data, settings.sheet, settings.key)
    for signature, problem in _OTHER_FORMATS.items():
        if data.startswith(signature):
            raise InputError(problem)
    text = decode(data).lstrip("\ufeff").rstrip("\0\x1a")
    head = text[:10_000]
    if head.count("\0") > 1 + len(head) // 1000:  # a stray one comes from a database; many mean binary data
        raise InputError(f"It is not text. {_ADVICE}")
    if head.startswith("```"):  # copied from a chat or a web page
        text = "\n" + text.partition("\n")[2].rstrip().removesuffix("```")
    start = "".join(text[:1000].split())
    if start.startswith(('{"', "[{", "[[")) or (start and suffix in (".json", ".jsonl", ".ndjson")):
        return read_json(text, settings.sheet, settings.key)
    return find_table(read_delimited(text), "line", settings.key)
