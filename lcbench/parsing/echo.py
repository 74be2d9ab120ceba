"""Takes the words of our own question out of a reply, where they would pass for a value or a hedge."""

import re
from collections.abc import Sequence
from itertools import groupby, pairwise

from lcbench.parsing.cleanup import normalised
from lcbench.parsing.languages import TOKEN, tokens
from lcbench.parsing.numbers import MAX_PHRASE, with_digits
from lcbench.parsing.values import CURRENCY
from lcbench.parsing.wording import (
    ABSTENTION,
    CORRECTION,
    EXAMPLE,
    FILLER,
    GUESS,
    HEDGE,
    LINK,
    NOT,
    ROUGH,
    follows_link,
)

# What says how to reply holds words that a reply may mean, as in "Say 12 months" or "If you don't know".
_INSTRUCTION = re.compile(
    r'(?<![\w"])(?:if|say|answer|reply|respond|write|like|e\.g|example|si|dis|réponds|écris|exemple)\b'
    r".*?(?:[.?!] (?=[A-ZÉ])|$)",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


class Echo:
    def __init__(self, question: str, field: str, keys: Sequence[str]) -> None:
        question, self._field = normalised(question), tokens(normalised(field))
        self._numeric_ids = {key for key in keys if key.isdigit()}
        key = re.escape(normalised(keys[0])) if keys else "(?!)"
        said = _INSTRUCTION.sub(" ", question)
        # The ID's own digits must stay in a reply, so it parts the question in two.
        parts = [tokens(part) for part in re.split(rf"(?<![\w-]){key}(?![\w-])", said)]
        self.before_key = {part[-1] for part in parts[:-1] if part} - FILLER  # In a catalog, the ID column's name.
        if len(keys) > 1:
            ids = {word for key in keys for word in tokens(normalised(key))}
            parts = [list(part) for is_id, part in groupby(tokens(said), key=ids.__contains__) if not is_id]
        parts.append(self._field)
        self.words = frozenset(word for part in parts for word in part)
        self._pairs = {pair for part in parts for pair in pairwise(part)}
        asked = " ".join(word for part in parts for word in part)
        self._is_harmless = _plain(asked) == asked

    def removed(self, text: str) -> str:
        if self._is_harmless or len(text) > MAX_PHRASE:
            return text
        # A run is a row of words that the question has in the same order.
        runs: list[list[re.Match[str]]] = []
        for word in TOKEN.finditer(text):
            if not runs or (runs[-1][-1][0].casefold(), word[0].casefold()) not in self._pairs:
                runs.append([])
            runs[-1].append(word)
        for run in reversed(runs):
            before, said, after = text[: run[0].start()], text[run[0].start() : run[-1].end()], text[run[-1].end() :]
            if self.words.issuperset(tokens(said)) and self._is_echo(before, said, after):
                text = f"{before}{_plain(said)}{after}"
        return " ".join(text.split())

    def _is_echo(self, before: str, said: str, after: str) -> bool:
        run = tokens(said)
        is_field = bool(self._field) and set(self._field) <= set(run)
        if not is_field and (GUESS.search(said) or ABSTENTION.search(said)):
            return False  # Only a column's name can explain away a word such as "missing".
        if is_field and before.endswith('"') and _NUMBER.search(after):
            return True
        if said[0].isdigit() and (_is_answer(before) or not tokens(before + after) or re.search(r"\w-?$", before)):
            return False  # It stands where the answer does, or is part of an ID.
        if len(run) > 2 or (len(run) == 2 and FILLER.isdisjoint(run)):
            return True
        # Less than that needs the answer to stand elsewhere, as in "El precio de 2024 de A-1 es 12".
        may_be_an_id = self._numeric_ids and self._numeric_ids.isdisjoint(tokens(before + after))
        is_answered = any(_is_answer(before[: number.start()]) for number in _NUMBER.finditer(before))
        lead = before + re.split(r"\d", said)[0]
        is_aside = is_answered and not re.search(r"(?:\d\W*|\b(?:to|and|à|et) )$", lead) and not ROUGH.search(lead)
        is_known = is_field or (_NUMBER.search(said) and not may_be_an_id)
        return bool(is_known and (LINK.search(after) or after.startswith(":") or (is_aside and _NUMBER.search(said))))


def _is_answer(before: str) -> bool:
    return follows_link(before) or bool(re.search(rf"{CURRENCY} ?$", before[-8:]))


def _plain(text: str) -> str:
    text = _NUMBER.sub("", with_digits(text))
    for pattern in (ABSTENTION, HEDGE, NOT, CORRECTION, EXAMPLE):
        text = pattern.sub("", text)
    return text
