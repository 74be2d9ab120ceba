"""The user's own documents, as paragraphs."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from lcbench.errors import InputError
from lcbench.files import MEGABYTE, decode, read_bytes
from lcbench.sources.pdf import pdf_text

_MARKUP = (".md", ".markdown", ".mdx", ".rst")
_HTML = (".html", ".htm", ".xhtml")
SUFFIXES = (".txt", ".text", ".pdf", *_MARKUP, *_HTML)
MOST_BYTES = 200 * MEGABYTE
# A longer paragraph is split between sentences. Otherwise cards could not stand at every depth.
LONGEST_PARAGRAPH = 1500
_SENTENCE_END = re.compile(r"(?<=[.!?。])\s+")
_FENCE = re.compile(r" *(`{3,}(?!.*`)|~{3,}(?!~))")
_MDX_CODE = re.compile(r"import .*['\"];?$|export (?:const|default) .*[^{(\[]$|\s*</?[A-Z][^<>]*>$")
_LAID_OUT = re.compile(
    r"^\s*(?:[-*+•>]|#{1,6}|\d{1,3}[.)]) "  # a list item, a quotation or a heading
    r"|^[\s|+:]*+[-=~^]{3}"  # a rule
    r"|\||[^\s.!?:\"”](?:\t| {2,})\s*\S"  # the cells of a table
    r"|[{}]$|\w\(.*\)[;:]?$|\w = "  # code
    r"|^\[?\d{4}-\d\d-\d\d|^[\w ]{1,25}: .{0,40}[^.!?\"”]$"  # a log, or a name and its value
)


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
        raise InputError(f"{path} holds no text, Markdown, RST, HTML, or PDF with a text layer. Check the folder.")
    left_out = f"Left out {len(skipped):,} file(s) of another type, or without text: {', '.join(skipped[:5])}."
    notes = [left_out] if skipped else []
    return Prose(paragraphs, notes)


def _paragraphs_of(path: Path) -> list[str]:
    data = read_bytes(path, MOST_BYTES)
    suffix = path.suffix.lower()
    is_pdf = data.startswith(b"%PDF-") or suffix == ".pdf"
    text = pdf_text(data, path) if is_pdf else decode(data)
    if not is_pdf and "\0" in text:
        raise InputError(f"{path} is not text, Markdown, RST, HTML or PDF. Save it as one of those.")
    text = text.replace("\0", "").encode(errors="replace").decode()
    is_html = not is_pdf and (suffix in _HTML or bool(re.match(r"\s*<(?:!doctype html|html)", text, re.IGNORECASE)))
    lines = unicodedata.normalize("NFC", _html_text(text) if is_html else text).splitlines()
    paragraphs: list[str] = []
    for block, is_fenced in _blocks([line.rstrip() for line in lines], suffix):
        if is_html or is_fenced or _is_laid_out(block, suffix in _MARKUP):
            paragraphs += _split_lines(block)
        else:
            paragraphs += _split(" ".join(" ".join(block).split()))
    if not paragraphs:
        fix = "Run OCR on it first" if is_pdf else "Check the file"
        raise InputError(f"{path} has no text{' layer' * is_pdf}. {fix}.")
    return paragraphs


def _html_text(html: str) -> str:
    from inscriptis import get_text
    from inscriptis.css_profiles import CSS_PROFILES
    from inscriptis.model.config import ParserConfig

    text = get_text(html, ParserConfig(css=CSS_PROFILES["strict"], table_cell_separator=" | "))
    return re.sub(r"(?<! ) ++\| ", " | ", text)  # Padding that aligns the cells would only cost tokens.


def _blocks(lines: list[str], suffix: str) -> Iterator[tuple[list[str], bool]]:
    """The runs of lines between blank ones, and whether each holds fenced code, which blank lines don't end."""
    block: list[str] = []
    fence, is_fenced = "", False
    for line in lines:
        # In plain text and RST, a row of tildes is a rule or an underline.
        if (mark := _FENCE.match(line)) and ("`" in mark[1] or suffix in (".md", ".markdown", ".mdx")):
            if not fence and suffix != ".rst":
                fence, is_fenced = mark[1], True
            elif line.strip().startswith(fence):
                fence = ""
        if fence or (line and not (suffix == ".mdx" and _MDX_CODE.match(line))):
            block.append(line)
        elif block:
            yield block, is_fenced
            block, is_fenced = [], False
    if block:
        yield block, is_fenced


def _is_laid_out(lines: list[str], is_markup: bool) -> bool:
    """Whether the line breaks mean something. In prose they only show how wide the writer's window was."""
    marked = [bool(_LAID_OUT.search(line[:200])) for line in lines]
    if is_markup:
        return (len(lines) > 1 and any(marked)) or any(line.startswith(("  ", "\t")) for line in lines)
    # One such line may be chance. A list item may go on in an indented line.
    pairs = zip(marked, marked[1:], lines[1:], strict=False)
    if any(first and (second or line.startswith("  ")) for first, second, line in pairs):
        return True
    # An address or a list without bullets has short lines that are not sentences.
    return len(lines) > 2 and all(len(line) < 40 and line[-1].isalnum() and not line[0].islower() for line in lines)


def _split_lines(lines: list[str]) -> Iterator[str]:
    """Passages of whole lines, with their indentation."""
    part = ""
    for line in lines:
        for piece in [line] if len(line) <= LONGEST_PARAGRAPH else _split(line.strip()):
            if part and len(part) + len(piece) >= LONGEST_PARAGRAPH:
                yield part.rstrip()
                part = ""
            part = f"{part}\n{piece}" if part else piece
    if part:
        yield part.rstrip()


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
