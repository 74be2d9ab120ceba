"""One clean value in canonical form."""

import re
import unicodedata
from decimal import Decimal
from functools import lru_cache

from lcbench.parsing.cleanup import normalised
from lcbench.parsing.dates import DATE, iso_date
from lcbench.parsing.kinds import AnswerKind
from lcbench.parsing.languages import WORD_END, foreign
from lcbench.parsing.numbers import EXACT, MAX_DIGITS, MONTHS, NUMBER, YEARS, parse_number, plain, with_digits
from lcbench.parsing.wording import HEDGE, vocabulary, words

DURATION = re.compile(
    rf"(?P<years>{NUMBER})[ -]?{YEARS}(?:,? (?:and |et )?(?P<extra>\d\d?)[ -]?{MONTHS})?{WORD_END}"
    rf"|(?P<months>{NUMBER})[ -]?{MONTHS}{WORD_END}",
    re.IGNORECASE,
)
CURRENCY = r"(?:[A-Z]{0,3} ?[$€£¥₹₩₽]|USD|CAD|EUR|GBP|CHF|AUD|JPY|INR)"
# Dropping one of these as if it were a unit would turn 1.2 million into 1.2.
MULTIPLIER = re.compile(
    rf" ?(?:(?:[kKM]|bn|(?i:thousand|mille|millions?|billions?|milliards?|dozens?))\b|(?i:{foreign('times')}))"
)

_AMOUNT = re.compile(
    rf"(?P<sign>[-+]?)(?:{CURRENCY} ?)?(?P<late_sign>-?)(?P<digits>\d[\d.]*[eE][-+]?\d+|{NUMBER})"
    r"(?P<unit>(?: ?(?:[$€£¥₹₩₽%°\"]|[^\W\d_]{1,15}(?:/\w{1,8}|[23]\b)?+)){0,2})"
)
_LONGEST_CLEAN_VALUE = 100
_ENDS_IN_A_PERIOD = re.compile(rf"(?:{YEARS}|{MONTHS})$")
# "King size" is the size "King", but "Kansas City" is not the city "Kansas", so only these names may be left out.
_PROPERTIES = vocabulary(
    "warranty guarantee garantie size taille color colour couleur finish condition shipping delivery"
)


def canonical(text: str, kind: AnswerKind) -> str | None:
    """One clean value (a truth, a spreadsheet cell) in canonical form, or None if it isn't of that kind."""
    if kind.type == "ids":
        return text
    if kind.type in ("months", "number") and text.isascii() and text.isdigit():
        return (text.lstrip("0") or "0") if len(text) <= MAX_DIGITS else None
    text = normalised(text).lstrip("\"'` ").rstrip("\"'`. ")
    if kind.type == "text":
        return _text(unicodedata.normalize("NFC", text.casefold()), kind) or None
    if len(text) > _LONGEST_CLEAN_VALUE:
        return None
    if kind.type == "date":
        match = DATE.fullmatch(text)
        return iso_date(match, day_first=kind.day_first) if match else None
    parse = _months if kind.type == "months" else _amount
    number = parse(text, kind)
    if number is None:
        number = parse(with_digits(text), kind)
    return None if number is None else plain(number)


def months_in(duration: re.Match[str], kind: AnswerKind) -> Decimal | None:
    """The length in months of what `DURATION` matched."""
    number = parse_number(duration["years"] or duration["months"], decimal_comma=kind.decimal_comma)
    if number is None or duration["months"]:
        return number
    return EXACT.fma(number, 12, int(duration["extra"] or 0))


def _text(text: str, kind: AnswerKind) -> str:
    """Text without the field's own name, and with a length of time in months: "1-year warranty" is "12 months"."""
    if len(text) > _LONGEST_CLEAN_VALUE:
        return text
    if (name := _field_name(kind.field)) and (match := name.fullmatch(text)):
        rest = match["after"] or match["before"]
        if not _PROPERTIES.isdisjoint(words(kind.field)) or rest[0].isdigit():
            text = rest
    if _ENDS_IN_A_PERIOD.search(text) and (duration := DURATION.fullmatch(with_digits(text))):
        months = months_in(duration, kind)
        return text if months is None else f"{plain(months)} months"
    return text


@lru_cache(maxsize=64)
def _field_name(field: str) -> re.Pattern[str] | None:
    """Matches a value with the field's name before or after it."""
    names = [" ".join(words(field)), *sorted(_PROPERTIES.intersection(words(field)))]
    name = "|".join(map(re.escape, names))
    pattern = rf"(?:{name})(?: ?:| of| de)? (?P<after>.+)|(?P<before>.+?)(?: of| de)? (?:{name})"
    return re.compile(pattern) if names[0] else None


def _months(text: str, kind: AnswerKind) -> Decimal | None:
    if duration := DURATION.fullmatch(text):
        return months_in(duration, kind)
    return parse_number(text, decimal_comma=kind.decimal_comma)


def _amount(text: str, kind: AnswerKind) -> Decimal | None:
    match = _AMOUNT.fullmatch(text)
    if not match or MULTIPLIER.match(match["unit"]) or HEDGE.search(match["unit"]):
        return None
    if re.search(r"\d", with_digits(match["unit"]).rstrip("23")):  # "2 hundred", "12 or thirteen"
        return None
    number = parse_number(match["digits"], decimal_comma=kind.decimal_comma)
    return number.copy_negate() if number and "-" in (match["sign"], match["late_sign"]) else number
