"""Numbers as people write them, turned into plain decimals."""

import re
from decimal import Context, Decimal

from lcbench.parsing.languages import foreign, language_of

# Longer runs of digits are noise, and the bound keeps arithmetic exact and cheap.
MAX_DIGITS = 40
EXACT = Context(prec=4 * MAX_DIGITS)

NUMBER = r"(?:\d{1,3}(?:[ ']\d{3}(?!\d)){1,12}(?:[.,]\d{1,40})?|\d{1,40}(?:[.,]\d{1,40}){0,12}|\.\d{1,40})"
MONTHS = rf"(?:months?|mois|mos?|mths?|{foreign('months')})"
YEARS = rf"(?:years?|yrs?|ans?|années?|{foreign('years')})"

# text2num takes quadratic time on a long run of number words.
MAX_PHRASE = 1000

_GROUPED = re.compile(r"[1-9]\d{0,2}(?:[.,]\d{2,3})*[.,]\d{3}")
_SCIENTIFIC = re.compile(r"\d{1,20}(?:\.\d{1,20})?[eE][-+]?\d{1,2}")
_PERIOD = r"(?:months?|mois|years?|ans?|années?)"
_HYPHEN_BEFORE_UNIT = re.compile(rf"(?<=[a-z])-(?={_PERIOD}\b)", re.IGNORECASE)
_HALF_YEAR = re.compile(r"\bhalf a year\b", re.IGNORECASE)
_AND_A_HALF = re.compile(rf"(?<=\d)( {_PERIOD})? (?:and a half|et demie?)\b", re.IGNORECASE)
# "One", "un" and "a" are mostly pronouns and articles: they count only before what is being counted.
_ONE = re.compile(
    rf"\b(?:(?:one|une?|a single)(?= (?:{_PERIOD}|seule?|products?|items?|match\w*|and a half)\b)"
    r"|a(?= year\b)|(?:(?<=only )|(?<=exactly )|(?<=just ))one\b|(?:(?<=: )|(?<=is )|^)(?:one|une?)(?=\W*$))",
    re.IGNORECASE,
)
_ONE_YEAR = re.compile(r"\b(?:un|um|ein(?:e[ms])?|een)(?= (?:año|ann?o|jahr(?:es)?|jaar)\b)", re.IGNORECASE)
_HAN = "一二三四五六七八九"
_HAN_PERIOD = re.compile(rf"(?<![{_HAN}两十百千〇零几第])(?:([{_HAN}]?)十([{_HAN}]?)|([{_HAN}两]))(?=[个個ヶか]月|年)")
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


def _from_han(number: re.Match[str]) -> str:
    tens, units, alone = (_HAN.find(digit.replace("两", "二")) + 1 if digit else 0 for digit in number.groups())
    return f" {alone or 10 * (tens or 1) + units} "


def with_digits(phrase: str) -> str:
    """The phrase with its number words as digits, in the languages that text2num knows."""
    phrase = _HAN_PERIOD.sub(_from_han, _ONE_YEAR.sub("1", phrase))
    if len(phrase) > MAX_PHRASE or not re.search("[A-Za-z]{2}", phrase):
        return phrase
    from text_to_num import alpha2digit

    phrase = _HYPHEN_BEFORE_UNIT.sub(" ", phrase.encode(errors="replace").decode())
    for language in dict.fromkeys(["en", "fr", *{language_of(phrase)} & {"es", "pt", "it", "de", "nl"}]):
        phrase = alpha2digit(phrase, language, 2)
    phrase = _ONE.sub("1", _ZERO.sub("0", _HALF_YEAR.sub("6 months", phrase)))
    return _AND_A_HALF.sub(r".5\1", phrase)
