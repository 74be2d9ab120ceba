"""The user's own documents, as paragraphs."""

import io
import logging
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lcbench.errors import InputError
from lcbench.files import MEGABYTE, decode, read_bytes
from lcbench.terminal import one_line

SUFFIXES = (".txt", ".text", ".md", ".markdown", ".pdf")
MOST_BYTES = 200 * MEGABYTE
# A longer paragraph is split between sentences. Otherwise cards could not stand at every depth.
LONGEST_PARAGRAPH = 1500
_SENTENCE_END = re.compile(r"(?<=[.!?。])\s+")


@dataclass(frozen=True)
class Prose:
    paragraphs: list[str]
    notes: list[str]


def read_prose(path: Path) -> Prose:
    """One file, or every document under a folder, in the order of their names."""
    if not path.is_dir():
        return Prose(_paragraphs_of(path), [])
    found = [
        file
        for file in sorted(path.rglob("*"), key=Path.as_posix)
        if file.is_file() and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    files = [file for file in found if file.suffix.lower() in SUFFIXES]
    if sum(file.stat().st_size for file in files) > MOST_BYTES:
        raise InputError(f"{path} holds more than {MOST_BYTES // MEGABYTE} MB of documents. Use a part of it.")
    paragraphs, skipped = [], [file.name for file in found if file.suffix.lower() not in SUFFIXES]
    for file in files:
        try:
            paragraphs += _paragraphs_of(file)
        except InputError:
            skipped.append(file.name)
    if not paragraphs:
        raise InputError(f"{path} holds no text, Markdown, or PDF with a text layer. Check the folder.")
    notes = [f"{len(skipped):,} file(s) have no text that can be read: {', '.join(skipped[:5])}."] if skipped else []
    return Prose(paragraphs, notes)


def _paragraphs_of(path: Path) -> list[str]:
    data = read_bytes(path, MOST_BYTES)
    is_pdf = data.startswith(b"%PDF-") or path.suffix.lower() == ".pdf"
    text = _pdf_text(data, path) if is_pdf else decode(data)
    if not is_pdf and "\0" in text:
        raise InputError(f"{path} is not text, Markdown or PDF. Save it as one of those.")
    text = unicodedata.normalize("NFC", text.replace("\0", "").encode(errors="replace").decode())
    blocks = re.split(r"\n\n+", "\n".join(line.rstrip() for line in text.splitlines()))
    paragraphs = [part for block in blocks for part in _split(" ".join(block.split()))]
    if not paragraphs:
        fix = "Run OCR on it first" if is_pdf else "Check the file"
        raise InputError(f"{path} has no text{' layer' * is_pdf}. {fix}.")
    return paragraphs


def _pdf_text(data: bytes, path: Path) -> str:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)
    try:
        pages = pypdf.PdfReader(io.BytesIO(data)).pages
        # The layout mode keeps the blank lines between paragraphs.
        return "\n\n".join(page.extract_text(extraction_mode="layout") for page in pages if "/Contents" in page)
    except Exception as error:  # a damaged PDF can raise nearly anything
        raise InputError(
            f"Can't read {path} ({one_line(str(error), 80)}). Save it again, without a password."
        ) from None


def _split(paragraph: str) -> Iterator[str]:
    part = ""
    for sentence in _SENTENCE_END.split(paragraph):
        for piece in [sentence] if len(sentence) <= LONGEST_PARAGRAPH else _wrap(sentence):
            if part and len(part) + len(piece) >= LONGEST_PARAGRAPH:
                yield part
                part = ""
            part = f"{part} {piece}".strip()
    if part:
        yield part


def _wrap(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        end = start + LONGEST_PARAGRAPH
        if end < len(text) and (space := text.rfind(" ", start + 1, end)) > 0:
            end = space
        yield text[start:end].strip()
        start = end
