"""Reads languages.toml, and tells which language a text is in."""

import re
import tomllib
from functools import lru_cache
from pathlib import Path

_TABLE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))

# Thai, Japanese, Chinese and Korean join a word to the next, or to its particles.
UNSPACED = "\u0e00-\u0e7f\u3041-\u30ff\u3400-\u9fff\uac00-\ud7a3"
_VOWEL_SIGNS = "\u0900-\u0963"  # Python's \w leaves out those of Hindi.
TOKEN = re.compile(rf"\d+(?:[.,]\d+)*|[{UNSPACED}]|(?:[^\W\d_{UNSPACED}]|[{_VOWEL_SIGNS}])+")
WORD_END = rf"(?![^\W{UNSPACED}])"

COMMON = {code: frozenset(language["common"].split()) for code, language in _TABLE.items()}
DECIMAL_COMMA = {code for code, language in _TABLE.items() if language.get("decimal_comma")}
MONTH_STARTS = {
    start: number
    for language in _TABLE.values()
    for number, start in enumerate(language.get("calendar", "").split(), 1)
}


def foreign(name: str) -> str:
    """A pattern for the phrases of that name in every language, as whole words where the script has any."""
    spaced, unspaced = (
        "|".join(
            language[name].replace("\n", "|")
            for language in _TABLE.values()
            if name in language and language.get("unspaced", False) == is_unspaced
        )
        or "(?!)"
        for is_unspaced in (False, True)
    )
    letter = rf"[^\W\d_]|[{_VOWEL_SIGNS}]"
    # Looking at the next character first saves trying hundreds of phrases at every position.
    return rf"(?:(?<!{letter})(?=\w)(?:{spaced})(?![\w{_VOWEL_SIGNS}])|(?=[\d{UNSPACED}])(?:{unspaced}))"


def tokens(text: str) -> list[str]:
    return TOKEN.findall(text.casefold())


@lru_cache(maxsize=256)
def language_of(text: str) -> str:
    """The language with most of its common words in the text. English wins a tie."""
    found = set(tokens(text))
    return max(COMMON, key=lambda code: len(COMMON[code] & found))
