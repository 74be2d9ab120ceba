"""Numbers in cells: read with a decimal point and with a decimal comma, and written one way."""

import re
from decimal import Context, Decimal

from lcbench.parsing.numbers import MAX_DIGITS, plain
from lcbench.sources.tables.cells import Exact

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
        rf"|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}|)"  # lakhs and crores
        rf"(?:{point}(?P<fraction>\d+))?(?P<power>[eE][-+]\d\d?)?"
    )
    for point, group in ((r"\.", ","), (",", r"\."))
]
_LOOK_ALIKES = str.maketrans("−–’０１２３４５６７８９．，", "--'0123456789.,")
_SPREADSHEET = Context(prec=15)  # beyond this, the digits of a fraction are a float's noise
_GROUP_MARKS = str.maketrans("", "", ".,' ")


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
    in_brackets = cell.startswith("(") and cell.endswith(")")  # an accountant's minus
    match = _AMOUNT.fullmatch(cell[1:-1] if in_brackets else cell)
    if not match:
        return None
    sign = "-" * (in_brackets or "-" in (match["sign"], match["late_sign"], match["last_sign"]))
    if match["sign"] == "+" and len(match["digits"]) > 8:  # a phone number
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
