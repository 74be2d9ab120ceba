"""Numbers as people write them, turned into plain decimals."""

import re
from decimal import Context, Decimal

# Longer runs of digits are noise, and the bound keeps arithmetic exact and cheap.
MAX_DIGITS = 40
EXACT = Context(prec=4 * MAX_DIGITS)

NUMBER = r"(?:\d{1,3}(?:[ ']\d{3}(?!\d)){1,12}(?:[.,]\d{1,40})?|\d{1,40}(?:[.,]\d{1,40}){0,12}|\.\d{1,40})"
MONTHS = r"(?:months?|mois|mos?|mths?)"
YEARS = r"(?:years?|yrs?|ans?|années?)"

# text2num takes quadratic time on a long run of number words.
MAX_PHRASE = 1000

_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[.,]\d{2,3})*[.,]\d{3}")
_SCIENTIFIC = re.compile(r"\d{1,20}(?:\.\d{1,20})?[eE][-+]?\d{1,2}")
_HYPHEN_BEFORE_UNIT = re.compile(rf"(?<=[a-z])-(?={MONTHS}\b|{YEARS}\b)", re.IGNORECASE)
_HALF_YEAR = re.compile(r"\bhalf a year\b", re.IGNORECASE)
_AND_A_HALF = re.compile(rf"(?<=\d)( {YEARS})? (?:and a half|et demie?)\b", re.IGNORECASE)
# "One", "un" and "a" are mostly pronouns and articles: they count only before what is being counted.
_ONE = re.compile(
    rf"\b(?:(?:one|une?|a single)(?= (?:{MONTHS}|{YEARS}|seule?|products?|items?|match\w*|and a half)\b)"
    r"|a(?= year\b)|(?:(?<=only )|(?<=exactly )|(?<=just ))one\b|(?:(?<=: )|(?<=is )|^)(?:one|une?)(?=\W*$))",
    re.IGNORECASE,
)
_ZERO = re.compile(r"\bz[ée]ro\b", re.IGNORECASE)


def parse_number(digits: str, *, decimal_comma: bool = False) -> Decimal | None:
    """An unsigned number with any separators. Only "1,234" and "1.234" need the guide's habit."""
    if _SCIENTIFIC.fullmatch(digits):
        return Decimal(digits)
    if len(digits) > MAX_DIGITS or not re.fullmatch(NUMBER, digits):
        return None
    spaced = " " in digits or "'" in digits
    digits = digits.replace(" ", "").replace("'", "")
    marks = re.findall("[.,]", digits)
    if not marks:
        return Decimal(digits)
    thousands_mark = "." if decimal_comma else ","
    only_groups = marks == [thousands_mark] or (len(marks) > 1 and len(set(marks)) == 1)
    if only_groups and not spaced and _GROUPED.fullmatch(digits):
        return Decimal(digits.replace(marks[0], ""))
    whole, _, fraction = digits.rpartition(marks[-1])
    if len(marks) > 1 and (marks[-1] in whole or not _GROUPED.fullmatch(whole)):
        return None
    return Decimal(f"{re.sub('[.,]', '', whole)}.{fraction}")


def plain(number: Decimal) -> str:
    return format(number.normalize(EXACT), "f") if number else "0"


def with_digits(phrase: str) -> str:
    """The phrase with its English and French number words as digits."""
    if len(phrase) > MAX_PHRASE or not re.search("[A-Za-z]{2}", phrase):
        return phrase
    from text_to_num import alpha2digit

    phrase = _HYPHEN_BEFORE_UNIT.sub(" ", phrase.encode(errors="replace").decode())
    for language in ("en", "fr"):
        phrase = alpha2digit(phrase, language, 2)
    phrase = _ONE.sub("1", _ZERO.sub("0", _HALF_YEAR.sub("6 months", phrase)))
    return _AND_A_HALF.sub(r".5\1", phrase)
