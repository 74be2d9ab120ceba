"""Reads the built-in recipes and users' catalogs out of a prompt, as a flawless model would."""

import json
import re
import tomllib
from collections import Counter
from functools import cache
from typing import Any

from lcbench.files import GENERATORS

_CARD = re.compile(r"^Produi?c?t (\S+?) ?: ([^.]*)\. ([^.]*)\. (?:Ships from|Expédié de) (\w+)\.", re.M)
_NOTICE = re.compile(r"^(?:Notice|Avis) ?: .*? ([A-Z]+-\d+) \D*(\d+)", re.M)
_COUNT = re.compile(r"(?:ship from|expédiés de) (\w+) \D+(\d+)")
_KEY = re.compile(r"\b[A-Z]+-\d+")
_LISTED_KEY = re.compile(r'(?:"([^,]*,.*?)"|(.+?))(?:, |$)')  # A question quotes the keys that hold a comma.
_KEY_IN_FORM = re.compile(r'\{(?:"answers": \[\{"id": )?("(?:[^"\\]|\\.)*")')
_USUAL_FIELDS = ("^(variant |regular )?price$", "price|prix", "cost|tarif", "warranty|garantie")
_REFERRED_TO = re.compile(r"(?:refer to product|renvoient au produit) ([A-Z]+-\d+)")
_DESCRIBED = re.compile(r"\b(q\d+): ([^;.]*)")


class Reader:
    def __init__(self, guide: str, question: str) -> None:
        self._question = question
        cards = _CARD.findall(guide)
        self._names = {key: name for key, name, _, _ in cards}
        self._warehouses = {key: warehouse for key, _, _, warehouse in cards}
        self._refers = {key: other[0] for key, _, warranty, _ in cards if (other := _KEY.findall(warranty))}
        self._values = {key: re.sub(r"\D", "", text) for key, _, text, _ in cards if key not in self._refers}
        self._places = {key: place for place, key in enumerate(self._names)}
        self._guide = guide
        self._notices: dict[str, list[str]] = {}
        for key, value in _NOTICE.findall(guide):
            self._values[key] = value
            self._notices.setdefault(key, []).append(value)
        for key, place in _asked_places(question).items():
            self._values[key] = next(iter(self._notices.get(key, [])[place:]), "0")
        self.values = sorted(set(self._values.values()))
        # Prose tires a model as much as cards of the same length do.
        self.size = len(cards) if guide.count("\n\n") < 2 else len(guide) // 138

    def asked(self) -> dict[str, str]:
        """The key of the card behind each label of the reply."""
        if described := _DESCRIBED.findall(self._question):
            # The form of a plain reply names the first label again.
            return {label: self._described(text) for label, text in reversed(described)}
        return {key: key for key in _KEY.findall(self._question)}

    def value(self, key: str) -> str | None:
        for _ in range(len(self._refers)):
            if key not in self._refers:
                break
            key = self._refers[key]
        return self._values.get(key)

    def depth(self, key: str) -> float:
        return (self._places.get(key, 0) + 0.5) / max(1, len(self._places))

    def count(self) -> int | None:
        if not (asked := _COUNT.search(self._question)):
            return None
        return sum((self._warehouses.get(key), value) == asked.groups() for key, value in self._values.items())

    def referrers(self) -> tuple[str, list[str]] | None:
        if not (asked := _REFERRED_TO.search(self._question)):
            return None
        link = rf"^\D*?([A-Z]+-\d+).*(?:Refers to product|Renvoie au produit) {asked[1]}\."
        return asked[1], re.findall(link, self._guide, re.M)

    def _described(self, description: str) -> str:
        meant = [value for words, value in _other_words().items() if words in description]
        return next((key for key, name in self._names.items() if all(value in name for value in meant)), "")


def _asked_places(question: str) -> dict[str, int]:
    """Which of its notices each product is asked about, from 0."""
    places = {
        words: place for recipe in _recipes() for place, words in enumerate(recipe["wording"]["ordinal"]["places"])
    }
    places |= {recipe["wording"]["ordinal"]["last_but_one"]: -2 for recipe in _recipes()}
    pattern = rf"([A-Z]+-\d+)[^;?]*?({'|'.join(places)}|(?:number|numéro) (\d+))"
    return {key: int(number) - 1 if number else places[words] for key, words, number in re.findall(pattern, question)}


@cache
def _recipes() -> list[dict[str, Any]]:
    return [tomllib.loads(path.read_text(encoding="utf-8")) for path in GENERATORS.glob("larkfield-*.toml")]


@cache
def _other_words() -> dict[str, str]:
    """What a real model knows from its training: which value each paraphrase means."""
    fields = [field for recipe in _recipes() for field in recipe["wording"]["paraphrase"]["fields"].values()]
    return {words: value for field in fields for value, words in field.items()}


class CatalogReader(Reader):
    """Cards of the form `sku: 12 | price: 3.5`."""

    def __init__(self, guide: str, question: str) -> None:
        super().__init__(guide, question)
        self._key_column = ""
        if self._names:  # These are planted cards, in a document whose tables look like a catalog.
            return
        lines = guide.splitlines()
        rows = [dict(cell.partition(": ")[::2] for cell in line.split(" | ")) for line in lines if " | " in line]
        self._key_column = Counter(next(iter(row)) for row in rows).most_common(1)[0][0] if rows else "id"
        field = self._field(list(dict.fromkeys(name for row in rows for name in row if name != self._key_column)))
        for row in rows:
            if (key := row.get(self._key_column)) and field in row:
                self._places[key] = len(self._places)
                if chain := self._worded("card", row[field]):
                    self._refers[key] = chain["other"]
                else:
                    self._values[key] = row[field]
        for line in lines:
            if notice := self._worded("notice", line):
                self._values[notice["id"]] = notice["value"]
        self.values = sorted(set(self._values.values()))
        self.size = len(self._places)

    def asked(self) -> dict[str, str]:
        if not self._key_column:
            return super().asked()
        if worded := self._worded("many", self._question) or self._worded("one", self._question):
            return {quoted or bare: quoted or bare for quoted, bare in _LISTED_KEY.findall(worded["id"])}
        # The user's own wording asks about one key.
        if form := _KEY_IN_FORM.search(self._question):
            key = json.loads(form[1], strict=False)
        else:
            key = max(filter(self._is_named, self._places), key=len, default="answer")
        return {key: key}

    def _field(self, columns: list[str]) -> str:
        """The column that the question names. "How much is it?" names none, and means the price."""
        if worded := self._worded("many", self._question) or self._worded("one", self._question):
            return worded["field"]
        usual = (name for pattern in _USUAL_FIELDS for name in sorted(columns, key=len) if re.search(pattern, name))
        return max(filter(self._is_named, columns), key=len, default="") or next(usual, "".join(columns[-1:]))

    def _is_named(self, name: str) -> bool:
        pattern = rf"(?<![\w-]){re.escape(name)}(?![\w-])"
        return name in self._question and bool(re.search(pattern, self._question))

    def _worded(self, sentence: str, text: str) -> re.Match[str] | None:
        return next(filter(None, (pattern.match(text) for pattern in _sentences(sentence, self._key_column))), None)


@cache
def _sentences(name: str, key_column: str) -> list[re.Pattern[str]]:
    """Patterns for the catalog's sentences of that name, in every language and task."""
    patterns = []
    for path in sorted(GENERATORS.glob("catalog-*.toml")):
        for section in tomllib.loads(path.read_text(encoding="utf-8"))["wording"].values():
            if isinstance(section, dict) and name in section:
                sentence = re.escape(section[name].replace("{ids}", "{id}"))
                pattern = re.sub(r"\\\{(?!key)(\w+)\\\}", r"(?P<\1>.+?)", sentence)
                pattern = pattern.replace(r"\{key\}", rf"(?:{re.escape(key_column)}|.+?)")
                # Only a question is followed by more: the sentence on how to reply.
                patterns.append(re.compile(pattern + ("(?= [A-Z]|$)" if name in ("one", "many") else "$")))
    return patterns
