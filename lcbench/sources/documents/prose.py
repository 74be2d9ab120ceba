"""The user's own documents, as paragraphs. Each is read whole or refused, and its lines stay as they are."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from lcbench.common.errors import InputError
from lcbench.common.files import MEGABYTE, decode, read_bytes
from lcbench.common.terminal import one_line
from lcbench.sources import office
from lcbench.sources.documents.docx import docx_text
from lcbench.sources.documents.folder import HTML, MARKUP, SOURCE, documents_in
from lcbench.sources.documents.html import html_text
from lcbench.sources.documents.markup import markup_text
from lcbench.sources.documents.pdf import pdf_text

MOST_BYTES = 200 * MEGABYTE
# A longer paragraph is split. Otherwise cards could not stand at every depth.
LONGEST_PARAGRAPH = 1500
# The last line end, or else the last end of a sentence, or else the last space.
_CUT = re.compile(r".+\n|.+(?:[.!?] |。)|.*\S ", re.DOTALL)
_PAGE = re.compile(r"\s*+(?:<\?xml[^>]*>\s*|<!--.*?-->\s*)*+<(?:!doctype html|html)", re.IGNORECASE | re.DOTALL)
_MOST_NAMED = 10


@dataclass(frozen=True)
class DocumentText:
    paragraphs: list[str]
    notes: list[str]
    files: Sequence[str] = ()  # the one that each paragraph is from


def read_prose(path: Path) -> DocumentText:
    """One file, or every document under a folder, in the order of their names."""
    is_folder = path.is_dir()
    left_out: dict[str, list[str]] = defaultdict(list)
    files = documents_in(path, left_out) if is_folder else [path]
    if is_folder and sum(file.stat().st_size for file in files) > MOST_BYTES:
        raise InputError(f"{path} holds more than {MOST_BYTES // MEGABYTE} MB of documents. Use a part of it.")
    paragraphs, names = [], []
    for file in files:
        name = file.relative_to(path).as_posix() if is_folder else file.name
        unseen: Counter[str] = Counter()
        data = read_bytes(file, MOST_BYTES)
        try:
            found = list(_paragraphs(_text(data, file, unseen)))
        except InputError as error:
            raise InputError(f"{one_line(str(file))}: {str(error).replace(f'{file} is', 'It is')}") from None
        for kind, count in (+unseen).items():
            left_out[kind].append(f"{count:,} in {name}")
        if is_folder and not found:
            left_out["files without text"].append(name)
        paragraphs += found
        names += [name] * len(found)
    notes = [f"Left out {kind}: {_listed(which)}." for kind, which in left_out.items()]
    if not paragraphs:
        raise InputError(" ".join([f"{path} has no text to read.", *notes, "Check the path."]))
    return DocumentText(paragraphs, notes, names)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(map(one_line, names[:_MOST_NAMED])) + more


def _text(data: bytes, path: Path, unseen: Counter[str]) -> str:
    suffix = path.suffix.lower()
    if data.startswith(b"%PDF-") or suffix == ".pdf":
        return pdf_text(data, unseen)
    if data.startswith(office.SIGNATURE) or suffix == ".docx":
        return docx_text(data, unseen)
    if data.startswith((b"{\\rtf", b"\xd0\xcf\x11\xe0")):
        raise InputError("It is RTF or an old Office file. Save it as DOCX.")
    text = decode(data, path).rstrip("\0\x1a").replace("\ufeff", "")
    if "\0" in text:
        raise InputError("It holds NUL bytes, so it is not text or is damaged. Save it as UTF-8 text.")
    if suffix in HTML or (suffix not in SOURCE and _PAGE.match(text)):
        return html_text(text, unseen)
    return markup_text(text, suffix, unseen) if suffix in MARKUP else text


def _paragraphs(text: str) -> Iterator[str]:
    lines = unicodedata.normalize("NFC", text.encode(errors="replace").decode()).replace("\xa0", " ").splitlines()
    for block in re.split(r"\n\n+", "\n".join(line.rstrip() for line in lines).strip("\n")):
        start = 0
        while start < len(block):
            end = start + LONGEST_PARAGRAPH
            if end < len(block) and (cut := _CUT.match(block, start, end)):
                end = cut.end()
            if part := block[start:end].rstrip().lstrip("\n"):
                yield part
            start = end
