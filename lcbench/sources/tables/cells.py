"""One cell: its clean text, and the number or date that it holds."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Context, Decimal
from itertools import islice

from lcbench.common.terminal import one_line
from lcbench.parsing.dates import DATE, iso_date
from lcbench.parsing.numbers import MAX_DIGITS, plain

_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u200e\u200f\u2060\ufeff\ud800-\udfff]")
_COLOUR = re.compile(r"\x1b\[[\d;]{0,20}m")
# People write ="007" or '007 to stop a spreadsheet from dropping leading zeros.
_KEPT_AS_TEXT = re.compile(r"""="([^"]*)"|'(\d+)""")
_SHEET_ERRORS = ("#n/a", "#ref!", "#value!", "#div/0!", "#name?", "#num!", "#null!")
_NOTHING = frozenset(("", "-", "--", "---", "–", "—", "?", "n/a", "n.a.", "n/d", "null", "nan", "\\n", *_SHEET_ERRORS))
_PIECE = 2000  # Text is normalised in pieces, because a long run of combining marks takes quadratic time.

_CODES = "USD|CAD|EUR|GBP|CHF|AUD|NZD|JPY|CNY|INR|SEK|NOK|DKK|PLN|BRL|MXN"
_CURRENCY = rf"(?:[A-Z]{{0,3}}[$€£¥₹₩₽](?: ?(?:{_CODES}|CA|US))?|{_CODES}|kr\.?|zł|Fr\.)"
_AMOUNT = re.compile(
    rf"(?P<sign>[-+]?) ?(?:(?P<before>{_CURRENCY}) ?)?(?P<late_sign>-?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?(?:[eE][-+]\d\d?)?)(?:[.,]-|(?P<last_sign>-))?"
    rf"(?: ?(?P<after>{_CURRENCY})| ?(?P<unit>%|[^\W\d_]{{2,15}}|[gmlLWV])| (?P<letter>[^\W\d_]))?",
    re.ASCII,
)
_NOTATIONS = [
    re.compile(
        rf"(?P<whole>0|[1-9]\d*|[1-9]\d{{0,2}}(?P<mark>[{group} '])(?:\d{{3}}(?P=mark))*\d{{3}}"
        rf"|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}|)"  # Indian grouping, as in 1,23,456
        rf"(?:{point}(?P<fraction>\d+))?(?P<power>[eE][-+]\d\d?)?"
    )
    for point, group in ((r"\.", ","), (",", r"\."))
]
_LOOK_ALIKES = str.maketrans("−–’０１２３４５６７８９．，", "--'0123456789.,")
_SPREADSHEET = Context(prec=15)  # Spreadsheets keep 15 digits, so any further ones are rounding noise.
_GROUP_MARKS = str.maketrans("", "", ".,' ")

_TIME = re.compile(
    r"(?:T|,? )(?P<hour>[0-2]?\d):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.\d+)?)?"
    r"(?: ?(?P<half>[AP])M)?(?:Z| UTC|[+-]\d\d:?\d\d)?$",
    re.IGNORECASE,
)
_WEEKDAY = re.compile(
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?:lun|mar|mercre|jeu|vendre|same)di|dimanche),? ", re.I
)
_SHORT_YEAR = re.compile(r"(\d\d?[ -][^\W\d]{3,9}\.?[ -])(\d\d)")  # 5-Jan-24
_VERSION = re.compile(r"(?:\d\.\d\d?|\d\d\.\d)\.\d\d")  # 1.2.10
_LONGEST_DATE = 60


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


def exact(number: str) -> str:
    """A number as JSON or Python writes it. One too large to spell out stays text."""
    if len(number) > MAX_DIGITS or not re.fullmatch(r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d\d?)?", number):
        return number
    return Exact(_written(Decimal(number)))


def read_number(cell: str) -> tuple[str | None, str | None, str] | None:
    """The cell's value with a decimal point, its value with a decimal comma, and its unit or currency."""
    if len(cell) > MAX_DIGITS:
        return None
    cell = cell if cell.isascii() else cell.translate(_LOOK_ALIKES)
    in_brackets = cell.startswith("(") and cell.endswith(")")  # Accountants write -5 as (5).
    match = _AMOUNT.fullmatch(cell[1:-1] if in_brackets else cell)
    if not match:
        return None
    sign = "-" * (in_brackets or "-" in (match["sign"], match["late_sign"], match["last_sign"]))
    if match["sign"] == "+" and len(match["digits"]) > 8:  # This is a phone number.
        return None
    point, comma = (_value(notation.fullmatch(match["digits"]), sign) for notation in _NOTATIONS)
    unit = match["before"] or match["after"] or match["unit"] or match["letter"] or ""
    return (point, comma, unit) if point or comma else None


def is_currency(unit: str) -> bool:
    return bool(re.fullmatch(_CURRENCY, unit))


def _value(match: re.Match[str] | None, sign: str) -> str | None:
    if not match:
        return None
    whole = match["whole"].translate(_GROUP_MARKS)
    return _written(Decimal(f"{sign}0{whole}.{match['fraction'] or 0}{match['power'] or ''}"))


def _written(number: Decimal) -> str:
    return plain(number if number == number.to_integral_value() else _SPREADSHEET.plus(number))


def read_date(cell: str) -> tuple[str | None, str | None, str] | None:
    """The cell's date read month first, its date read day first, and an empty unit to match `read_number`."""
    if not 6 <= len(cell) <= _LONGEST_DATE or _VERSION.fullmatch(cell):
        return None
    time = _TIME.search(cell)
    day = _WEEKDAY.sub("", cell[: time.start()] if time else cell)
    if short := _SHORT_YEAR.fullmatch(day):
        day = f"{short[1]}{20 if int(short[2]) < 69 else 19}{short[2]}"
    if not (match := DATE.fullmatch(day)):
        return None
    month_first, day_first = iso_date(match, day_first=False), iso_date(match, day_first=True)
    if not month_first or not day_first:
        return None
    clock = _clock(time) if time else ""
    # A figure over 12 can't be a month. That rules out one reading, which shows how the column is written.
    first, second = map(int, re.findall(r"\d+", day)[:2]) if match["year_last"] else (0, 0)
    return (None if first > 12 else month_first + clock, None if second > 12 else day_first + clock, "")


def _clock(time: re.Match[str]) -> str:
    """The time of day, unless it is the midnight that spreadsheets add to plain dates."""
    hour = int(time["hour"])
    if time["half"]:
        hour = hour % 12 + 12 * (time["half"] in "Pp")
    clock = f" {hour:02}:{time['minute']}:{time['second'] or '00'}".removesuffix(":00")
    return "" if clock == " 00:00" else clock
