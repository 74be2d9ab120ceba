"""A short document as one PDF page."""

import io
from collections.abc import Iterator, Mapping
from html import escape
from pathlib import Path
from typing import Any

import matplotlib as mpl
from reportlab import platypus
from reportlab.lib.colors import HexColor
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase.pdfmetrics import registerFont, registerFontFamily
from reportlab.pdfbase.ttfonts import TTFont

from lcbench.common.terminal import printable
from lcbench.report.document import Block, Bullets, Code, Document, Paragraph, Picture, Table

MARGIN = 48
WIDTH = A4[0] - 2 * MARGIN - 12  # a frame pads each side by 6 points
# PDF's own fonts know only Western European letters. These come with matplotlib.
FONT, BOLD, MONO = "DejaVuSans", "DejaVuSans-Bold", "DejaVuSansMono"
BODY = ParagraphStyle("body", fontName=FONT, fontSize=9.5, leading=13.5, spaceAfter=5, bulletFontName=FONT)
TITLE = ParagraphStyle("title", BODY, fontName=BOLD, fontSize=16, leading=20)
HEADING = ParagraphStyle("heading", BODY, fontName=BOLD, fontSize=12, leading=16, spaceBefore=10)
ITEM = ParagraphStyle("item", BODY, leftIndent=14, bulletIndent=3, spaceAfter=2)
SMALL = ParagraphStyle("small", BODY, fontSize=8, leading=11)
CODE = ParagraphStyle(
    "code", SMALL, fontName=MONO, backColor=HexColor("#f3f5f7"), borderPadding=3, spaceBefore=6, spaceAfter=0
)
WARNING = ParagraphStyle("warning", BODY, backColor=HexColor("#fff3d6"), borderPadding=3, spaceBefore=6)


def pdf_of(document: Document, figures: Mapping[str, bytes]) -> bytes:
    """`figures` holds its PNG files, by name. Text that would overflow the page is set smaller."""
    for name in (FONT, BOLD, MONO):
        registerFont(TTFont(name, Path(mpl.get_data_path(), "fonts", "ttf", f"{name}.ttf")))
    registerFontFamily(FONT, bold=BOLD)
    parts: list[platypus.Flowable] = [_text(document.title, TITLE)]
    if document.warning:
        parts.append(_text(document.warning, WARNING))
    for section in document.sections:
        parts += [_text(section.title, HEADING), *(part for block in section.blocks for part in _parts(block, figures))]
    data = io.BytesIO()
    margins: dict[str, Any] = {f"{side}Margin": MARGIN for side in ("left", "right", "top", "bottom")}
    page = platypus.SimpleDocTemplate(data, pagesize=A4, title=document.title, author="", invariant=True, **margins)
    page.build([platypus.KeepInFrame(0, 0, parts, mode="shrink")])
    return data.getvalue()


def _text(text: str, style: ParagraphStyle, lead: str = "") -> platypus.Paragraph:
    """ReportLab reads a paragraph as markup."""
    bold, rest = (escape(printable(part)) for part in (lead, text))
    return platypus.Paragraph(f"<b>{bold}</b> {rest}" if lead else rest, style, "\u2022" if style is ITEM else None)


def _parts(block: Block, figures: Mapping[str, bytes]) -> Iterator[platypus.Flowable]:
    match block:
        case Paragraph(text, lead):
            yield _text(text, BODY, lead and f"{lead}:")
        case Bullets(lead, items):
            yield _text("", BODY, lead)
            yield from (_text(item, ITEM) for item in items)
        case Code(text):
            yield from (_text(line, CODE) for line in text.splitlines())
        case Picture(name, caption):
            yield platypus.Image(io.BytesIO(figures[f"{name}.png"]), WIDTH, 250, kind="proportional")
            yield _text(caption, SMALL)
        case Table(title, header, rows):
            cells = [[_text("", SMALL, name) for name in header], *([_text(c, SMALL) for c in row] for row in rows)]
            rules: list[Any] = [("LINEBELOW", (0, 0), (-1, -1), 0.4, "#d5d9de"), ("VALIGN", (0, 0), (-1, -1), "TOP")]
            yield platypus.Spacer(0, 4)
            yield _text("", BODY, title)
            yield platypus.Table(cells, WIDTH / len(header), style=rules, spaceAfter=8)
