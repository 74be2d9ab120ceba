"""The text of one cell, without the traces of the program that saved it."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import islice

from lcbench.terminal import one_line

_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u200e\u200f\u2060\ufeff\ud800-\udfff]")
_COLOUR = re.compile(r"\x1b\[[\d;]{0,20}m")
# How people stop a spreadsheet from dropping leading zeros.
_KEPT_AS_TEXT = re.compile(r"""="([^"]*)"|'(\d+)""")
_SHEET_ERRORS = ("#n/a", "#ref!", "#value!", "#div/0!", "#name?", "#num!", "#null!")
_NOTHING = frozenset(("", "-", "--", "---", "–", "—", "?", "n/a", "n.a.", "n/d", "null", "nan", "\\n", *_SHEET_ERRORS))
_PIECE = 2000  # normalising a long run of combining marks takes quadratic time


class Exact(str):
    """A number that the file stores as a number, so its point is a decimal point whatever the locale."""

    __slots__ = ()


def clean(cell: str) -> str:
    if isinstance(cell, Exact):
        return cell
    if not cell.isprintable():
        cell = _INVISIBLE.sub("", _COLOUR.sub("", cell))
    if not cell.isascii():
        cell = "".join(unicodedata.normalize("NFC", cell[at : at + _PIECE]) for at in range(0, len(cell), _PIECE))
    cell = " ".join(cell.split())
    if cell.startswith(("=", "'")) and (kept := _KEPT_AS_TEXT.fullmatch(cell)):
        return (kept[1] or kept[2] or "").strip()
    return cell


def is_nothing(cell: str) -> bool:
    return cell.lower() in _NOTHING


def heading(cell: str) -> str:
    """A column's name as cards show it."""
    return " ".join(clean(cell).lower().replace("_", " ").split()).rstrip(":* ")


def quoted(text: str) -> str:
    return f'"{one_line(text, 60)}"'


def listed(names: Iterable[str], most: int = 30) -> str:
    shown = [quoted(name) for name in islice(names, most + 1)]
    return ", ".join(shown[:most] + ["..."] * (len(shown) > most))
