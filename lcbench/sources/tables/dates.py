"""Dates in cells: read month first and day first, and written in ISO form."""

import re

from lcbench.parsing.dates import DATE, iso_date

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
_LONGEST = 60


def read_date(cell: str) -> tuple[str | None, str | None, str] | None:
    """The cell's date month first and day first. A date has no unit."""
    if not 6 <= len(cell) <= _LONGEST or _VERSION.fullmatch(cell):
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
    # Both readings fall back on the order that the calendar allows, and that tells how the column is written.
    first, second = map(int, re.findall(r"\d+", day)[:2]) if match["year_last"] else (0, 0)
    return (None if first > 12 else month_first + clock, None if second > 12 else day_first + clock, "")


def _clock(time: re.Match[str]) -> str:
    """The time of day, unless it is the midnight that spreadsheets add to plain dates."""
    hour = int(time["hour"])
    if time["half"]:
        hour = hour % 12 + 12 * (time["half"] in "Pp")
    clock = f" {hour:02}:{time['minute']}:{time['second'] or '00'}".removesuffix(":00")
    return "" if clock == " 00:00" else clock
