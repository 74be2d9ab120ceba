"""Dates in figures or with the name of their month, turned into ISO form."""

import re
from datetime import date

from lcbench.parsing.languages import MONTH_STARTS
from lcbench.parsing.wording import words

_MONTH_NAMES = (
    "january jan janvier janv",
    "february feb février fevrier févr fevr fév",
    "march mar mars",
    "april apr avril avr",
    "may mai",
    "june jun juin",
    "july jul juillet juil",
    "august aug août aout",
    "september sep sept septembre",
    "october oct octobre",
    "november nov novembre",
    "december dec décembre decembre déc",
)
_MONTH_NUMBERS = {name: number for number, names in enumerate(_MONTH_NAMES, 1) for name in words(names)}
_MONTH = rf"(?:{'|'.join(' '.join(_MONTH_NAMES).split())})\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th|er)?"
_TIME = r"(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?(?:Z|[+-]\d\d:?\d\d)?)?"

DATE = re.compile(
    rf"(?<![\w/-])(?:(?P<year_first>\d{{4}}[-/.]\d\d?[-/.]\d\d?){_TIME}"
    rf"|(?P<year_last>\d\d?[-/.]\d\d?[-/.](?:\d{{4}}|\d\d)){_TIME}"
    rf"|(?:{_DAY}(?: of |[ -]){_MONTH}|{_MONTH} {_DAY}),?[ -]\d{{4}})(?!\w)",
    re.IGNORECASE,
)
_FOREIGN_DATE = re.compile(
    r"(?<!\d)(?:(\d{4}) ?[年년] ?(\d\d?) ?[月월] ?(\d\d?) ?[日일号]"
    r"|(\d\d?)(?:o|-?го)? (?:de |tháng )?"
    r"([^\s\d,]{2,15}|\d\d?(?= năm|,)(?<!\d \d)(?<!\d \d\d)),? (?:del? |năm )?(\d{4})(?!\d))"
)


def with_iso_dates(phrase: str) -> str:
    """The phrase with dates such as "13 de marzo de 2024" and "2024年3月13日" in a form that `DATE` matches."""

    def iso(match: re.Match[str]) -> str:
        year, month, day = match.group(1, 2, 3) if match[1] else match.group(6, 5, 4)
        start = max(filter(month.casefold().startswith, MONTH_STARTS), key=len, default=None)
        is_known = (start or month.isdigit()) and not DATE.fullmatch(match[0])
        return f"{year}-{MONTH_STARTS[start] if start else month}-{day} " if is_known else match[0]

    return _FOREIGN_DATE.sub(iso, phrase)


def iso_date(match: re.Match[str], *, day_first: bool) -> str | None:
    """The date that `DATE` matched, or None if the calendar has no such day."""
    figures = [int(figure) for figure in re.findall(r"\d+", match[0])]
    if match["year_first"]:
        year, month, day = figures[:3]
    elif match["year_last"]:
        month, day, year = figures[:3]
        if day_first:
            day, month = month, day
        if month > 12:
            day, month = month, day
        if year < 100:
            year += 2000 if year < 69 else 1900  # the POSIX rule
    else:
        day, year = figures
        month = next((_MONTH_NUMBERS[word] for word in words(match[0]) if word in _MONTH_NUMBERS), 0)
    try:
        return date(year, month, day).isoformat()
    except ValueError:
        return None
