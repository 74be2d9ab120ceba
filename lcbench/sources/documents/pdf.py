"""The text of a PDF in reading order: column by column, but a table row by row."""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median

from lcbench.common.errors import InputError
from lcbench.common.terminal import one_line

_WORDS_IN_A_CELL = 3  # Lines with more words than this, side by side, are columns of prose.
# A font may not say which characters its glyphs are. One that stands alone at the start of a line is a bullet.
_UNKNOWN_GLYPH = re.compile("[\0\ufffd]")
_BULLET = re.compile("^[\0\ufffd](?= [^\0\ufffd]|$)")


@dataclass(frozen=True)
class _Box:
    """Text and its place, measured from the left and from the top."""

    text: str
    left: float
    right: float
    top: float
    bottom: float


def pdf_text(data: bytes, unseen: Counter[str]) -> str:
    """Paragraphs and tables, with a blank line after each."""
    from lcbench.sources.documents.pdf_pages import visible_pages

    logging.getLogger("pdfminer").setLevel(logging.CRITICAL)
    try:
        pages = [list(_paragraphs(layout)) for layout in visible_pages(data, unseen)]
    except InputError:
        raise
    except Exception as error:  # A damaged PDF can raise nearly anything.
        cause = one_line(str(error) or type(error).__name__, 80)
        raise InputError(f"It can't be read as a PDF ({cause}). Save it again, without a password.") from None
    for number, page in enumerate(pages, 1):
        if any(_UNKNOWN_GLYPH.search(line.text) for lines in page for line in lines):
            raise InputError(f"Page {number} has characters that its font doesn't name. Run OCR on the file.")
    return "\n\n".join(box.text for page in pages for box in _in_order(_with_tables(page)))


def _paragraphs(layout: Iterable[object]) -> Iterator[list[_Box]]:
    from pdfminer.layout import LTTextBox

    for item in layout:
        if isinstance(item, LTTextBox):
            texts = [(_BULLET.sub("•", " ".join(line.get_text().split())), line) for line in item]
            if lines := [_Box(text, line.x0, line.x1, -line.y1, -line.y0) for text, line in texts if text]:
                yield lines


def _with_tables(paragraphs: list[list[_Box]]) -> list[_Box]:
    """pdfminer takes each column of a table for a paragraph, so short lines side by side are joined into rows."""
    prose = {line for lines in paragraphs if _is_wordy(lines) for line in lines}
    wrapped = {line for lines in paragraphs if len(lines) > 1 for line in lines} & prose
    rows = []
    for level in _runs([line for lines in paragraphs for line in lines], _middle_of_line):
        level.sort(key=lambda line: line.left)
        short = [at for at, line in enumerate(level) if line not in prose]
        # A long line is a cell if it stands between cells or alone. Otherwise it is prose beside the table.
        cells = [
            line for at, line in enumerate(level) if short and (short[0] <= at <= short[-1] or line not in wrapped)
        ]
        if len(cells) > 1:
            rows.append(cells)
    by_box = {_joined(cells, " | "): cells for cells in rows}
    near = _runs(by_box, lambda row: (row.top, row.bottom + 2.5 * (row.bottom - row.top)))
    tables = [table for table in near if len(table) > 1]
    used = {cell for table in tables for row in table for cell in by_box[row]}
    rest = [[line for line in lines if line not in used] for lines in paragraphs]
    return [_joined(lines, "\n") for lines in [*tables, *rest] if lines]


def _in_order(boxes: list[_Box]) -> Iterator[_Box]:
    """From the top down, except that a stretch of the page with a gutter is read one column after the other."""
    stretches: list[list[_Box]] = []
    for band in _runs(boxes, lambda box: (box.top, box.bottom)):
        if stretches and len(_columns(stretches[-1] + band)) >= max(2, len(_columns(stretches[-1]))):
            stretches[-1] += band
        else:
            stretches.append(band)
    for stretch in stretches:
        for column in _columns(stretch):
            yield from sorted(column, key=lambda box: (box.top, box.left))


def _is_wordy(lines: Sequence[_Box]) -> bool:
    return median(len(line.text.split()) for line in lines) > _WORDS_IN_A_CELL or (
        median(len(line.text) for line in lines) > 30
    )


def _middle_of_line(line: _Box) -> tuple[float, float]:
    margin = 0.4 * (line.bottom - line.top)
    return line.top + margin, line.bottom - margin


def _columns(boxes: list[_Box]) -> list[list[_Box]]:
    return _runs(boxes, lambda box: (box.left, box.right))


def _runs(boxes: Iterable[_Box], span: Callable[[_Box], tuple[float, float]]) -> list[list[_Box]]:
    """Groups of boxes whose spans overlap, in order."""
    runs: list[list[_Box]] = []
    reach = float("-inf")
    for box in sorted(boxes, key=span):
        start, end = span(box)
        if not runs or start > reach:
            runs.append([])
        runs[-1].append(box)
        reach = max(reach, end)
    return runs


def _joined(boxes: Sequence[_Box], separator: str) -> _Box:
    return _Box(
        separator.join(box.text for box in boxes),
        min(box.left for box in boxes),
        max(box.right for box in boxes),
        min(box.top for box in boxes),
        max(box.bottom for box in boxes),
    )
