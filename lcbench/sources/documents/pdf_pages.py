"""The characters that each page of a PDF shows. A PDF whose pages can't all be read is refused."""

import io
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from pdfminer import settings
from pdfminer.converter import PDFPageAggregator
from pdfminer.layout import LAParams, LTChar, LTComponent, LTCurve, LTFigure, LTImage, LTPage, LTRect
from pdfminer.pdfdocument import PDFDocument
from pdfminer.pdfinterp import PDFPageInterpreter, PDFResourceManager
from pdfminer.pdfpage import PDFPage
from pdfminer.pdfparser import PDFParser
from pdfminer.pdftypes import dict_value, list_value, resolve1, stream_value
from pdfminer.psparser import LIT, literal_name

from lcbench.common.errors import InputError

_UNPAINTED = (3, 7)  # the ways of rendering text that neither fill nor stroke it
_WHITE = (1, (1,), (1, 1, 1), (0, 0, 0, 0))
_BLACK = (None, 0, (0,), (0, 0, 0), (0, 0, 0, 1))


class _Device(PDFPageAggregator):
    """Also notes what pdfminer passes over: text that isn't painted, gradients and transparency."""

    def begin_page(self, page: PDFPage, ctm: Any) -> None:
        super().begin_page(page, ctm)
        self.unpainted: set[LTComponent] = set()
        self.has_gradient = self.has_transparency = False

    def render_string(self, textstate: Any, *others: Any) -> None:
        before = len(self.cur_item)
        super().render_string(textstate, *others)
        if textstate.render in _UNPAINTED:
            self.unpainted.update(self.cur_item._objs[before:])

    def handle_undefined_char(self, font: Any, cid: int) -> str:
        return "\ufffd"


class _Interpreter(PDFPageInterpreter):
    device: _Device

    def do_sh(self, name: object) -> None:
        self.device.has_gradient = True

    def do_gs(self, name: Any) -> None:
        """Wholly transparent text is treated as unpainted."""
        opacity = resolve1(dict_value(dict_value(self.resources.get("ExtGState")).get(literal_name(name))).get("ca"))
        self.device.has_transparency |= opacity not in (None, 1)
        if opacity is not None and self.textstate.render in (0, 7):
            self.textstate.render = 0 if opacity else 7


def visible_pages(data: bytes, unseen: Counter[str]) -> Iterator[LTPage]:
    document = PDFDocument(PDFParser(io.BytesIO(data)))
    pages = list(PDFPage.create_pages(document))
    if len(pages) < resolve1(dict_value(document.catalog.get("Pages")).get("Count", 0)):
        raise ValueError("pages are missing")
    resources = PDFResourceManager()
    device = _Device(resources)
    for number, page in enumerate(pages, 1):
        _check(page, number, unseen)
        _Interpreter(resources, device).process_page(page)
        drawn = device.get_result()
        shown = LTPage(number, drawn.bbox)
        shown.extend(_visible(drawn, number, device, unseen))
        # pdfminer's own order goes across the page where paragraphs line up, so it only finds the paragraphs.
        shown.analyze(LAParams(boxes_flow=None))
        yield shown


def _check(page: PDFPage, number: int, unseen: Counter[str]) -> None:
    settings.STRICT = True  # Otherwise pdfminer takes a damaged page for an empty one.
    try:
        for stream in page.contents:
            stream_value(stream).get_data()
    finally:
        settings.STRICT = False
    for note in map(dict_value, list_value(page.annots or [])):
        field = dict_value(note.get("Parent", {})) | note
        if note.get("Subtype") is LIT("FreeText") or (field.get("FT") in (LIT("Tx"), LIT("Ch")) and field.get("V")):
            raise InputError(f"Page {number} has text in form fields or typed over it. Print it to a new PDF first.")
        unseen["comments"] += bool(note.get("Contents")) and note.get("Subtype") is not LIT("Link")


def _visible(page: LTPage, number: int, device: _Device, unseen: Counter[str]) -> list[LTChar]:
    items = list(_flattened(page))
    pictures = [item for item in items if isinstance(item, LTImage)]
    shapes = [item for item in items if isinstance(item, LTCurve) and item.fill]
    # Without letters of its own, such a page is a scan, or its letters were turned into outlines.
    is_drawn = sum(item.width * item.height for item in pictures) > page.width * page.height / 5 or (
        sum(len(shape.pts) > 8 for shape in shapes) > 100
    )
    shown: list[LTChar] = []
    hidden: list[LTChar] = []
    painted: list[LTComponent] = []
    for item in items:
        if isinstance(item, LTChar):
            # The unpainted text that OCR lays over a picture is what the picture shows.
            is_unpainted = item in device.unpainted
            is_seen = any(_covers(it, item) for it in pictures) if is_unpainted else _stands_out(item, painted, device)
            (shown if is_seen and _covers(page, item) and max(item.width, item.height) >= 1 else hidden).append(item)
        elif (isinstance(item, LTImage) or getattr(item, "fill", False)) and min(item.width, item.height) > 4:
            painted.append(item)
            if _is_black_bar(item):  # It is drawn over what is redacted.
                hidden += [char for char in shown if _covers(item, char)]
                shown = [char for char in shown if not _covers(item, char)]
    if is_drawn and not any(0.1 < char.y0 / page.height < 0.9 for char in shown):  # A scanner may stamp the margins.
        raise InputError(f"Page {number} is a picture with no text layer. Run OCR on the file, or remove that page.")
    unseen["pictures"] += len(pictures)
    unseen["invisible characters"] += sum(bool(char.get_text().strip()) for char in hidden)
    return shown


def _flattened(items: Iterable[LTComponent]) -> Iterator[LTComponent]:
    for item in items:
        yield from _flattened(item) if isinstance(item, LTFigure) else [item]


def _stands_out(char: LTChar, painted: list[LTComponent], device: _Device) -> bool:
    """False only for white on white, and for black on a black bar."""
    # In a spot colour or a palette, 1 is not white.
    if device.has_gradient or char.ncs.name in ("Separation", "DeviceN", "Indexed", "Lab", "Pattern"):
        return True
    behind = (item for item in reversed(painted) if _covers(item, char))
    if char.graphicstate.ncolor in _WHITE:
        return any(not isinstance(item, LTCurve) or item.non_stroking_color not in _WHITE for item in behind)
    if char.graphicstate.ncolor not in _BLACK or device.has_transparency or not (top := next(behind, None)):
        return True
    return not _is_black_bar(top) or top.height > 3 * char.height


def _is_black_bar(item: LTComponent) -> bool:
    return isinstance(item, LTRect) and item.non_stroking_color in _BLACK


def _covers(area: LTComponent, char: LTChar) -> bool:
    return area.x0 <= (char.x0 + char.x1) / 2 <= area.x1 and area.y0 <= (char.y0 + char.y1) / 2 <= area.y1
