"""Users' regular expressions, which may be wrong or slow."""

import math
from functools import lru_cache

import regex

SECONDS = 0.25
LONGEST = 2000
# Counted repeats are unrolled when a pattern is compiled, where no time-out applies.
MOST_REPEATS = 100_000


@lru_cache(maxsize=4096)
def compiled(pattern: str) -> "regex.Pattern[str]":
    """Raises ValueError with the reason. Case never matters."""
    if len(pattern) > LONGEST:
        raise ValueError(f"it is over {LONGEST:,} characters long")
    if math.prod(max(1, int(count)) for count in regex.findall(r"\{\s*(\d+)", pattern)) > MOST_REPEATS:
        raise ValueError("its counted repeats are too large")
    try:
        return regex.compile(pattern, regex.IGNORECASE)
    except Exception as error:  # the compiler raises several kinds on odd input
        raise ValueError(str(error)) from None


def found(pattern: str, text: str) -> bool | None:
    """None when the search took too long to tell."""
    try:
        return compiled(pattern).search(text, timeout=SECONDS) is not None
    except (TimeoutError, ValueError, MemoryError):
        return None
