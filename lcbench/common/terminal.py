"""Standard error, where progress and warnings go, and the rule that foreign text stays text."""

import math
import re
from datetime import UTC, datetime
from functools import cache
from typing import TYPE_CHECKING

from lcbench.common.redaction import redact

if TYPE_CHECKING:
    from rich.console import Console

# Escape sequences, and the marks that reverse the direction of what follows.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey instead of showing."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str, limit: int | None = 300) -> str:
    """Fit a server's or a model's words into a message of ours."""
    line = printable(" ".join(redact(text).split()))
    return line if limit is None or len(line) <= limit else line[: limit - 3] + "..."


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    if seconds >= 2 * 86_400:
        return f"{seconds / 86_400:.0f} days"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def dollars(usd: float | None) -> str:
    """Cents where they are enough, and three significant digits below a dollar."""
    if usd is None:
        return "unknown"
    if usd >= 1 or usd <= 0:
        return f"${usd:,.2f}"
    whole, _, decimals = f"{usd:.{2 - math.floor(math.log10(usd))}f}".partition(".")
    return f"${whole}.{decimals.rstrip('0').ljust(2, '0')}"


def age(time: str) -> str:
    """Of a time in the ledger."""
    try:
        seconds = (datetime.now(UTC) - datetime.fromisoformat(time)).total_seconds()
    except (ValueError, TypeError):
        return "of unknown age"
    return f"up to {duration(max(0, seconds))} old, from {time[:10]}"


@cache
def stderr() -> "Console":
    from rich.console import Console

    return Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def note(message: str) -> None:
    stderr().print(printable(message))


def warn(message: str) -> None:
    stderr().print(f"Warning: {printable(message)}", style="yellow")
