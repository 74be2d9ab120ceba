"""Reads the built-in recipes and users' catalogs out of a prompt, as a flawless model would."""

import re
import tomllib
from functools import cache

from lcbench.files import GENERATORS

_CARD = re.compile(r"^Produi?c?t (\S+?) ?: ([^.]*)\. ([^.]*)\. (?:Ships from|Expédié de) (\w+)\.", re.M)
_NOTICE = re.compile(r"^(?:Notice|Avis) ?: .*? ([A-Z]+-\d+) \D*(\d+)", re.M)
_COUNT = re.compile(r"(?:ship from|expédiés de) (\w+) \D+(\d+)")
_KEY = re.compile(r"\b[A-Z]+-\d+")
_CATALOG_KEYS = re.compile(r"(?:given by [^:]*:|with \S+) (.+?)\?")
_CATALOG_NOTICE = re.compile(r"^Notice: .* with \S+ (.+) is now (.+)\.$")
_SAME_AS = re.compile(r"same as (.+)")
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
        self._values.update(_NOTICE.findall(guide))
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

    def _described(self, description: str) -> str:
        meant = [value for words, value in _other_words().items() if words in description]
        return next((key for key, name in self._names.items() if all(value in name for value in meant)), "")


@cache
def _other_words() -> dict[str, str]:
    """What a real model knows from its training: which value each paraphrase means."""
    recipes = [tomllib.loads(path.read_text(encoding="utf-8")) for path in GENERATORS.glob("larkfield-*.toml")]
    fields = [field for recipe in recipes for field in recipe["wording"]["paraphrase"]["fields"].values()]
    return {words: value for field in fields for value, words in field.items()}


class CatalogReader(Reader):
    """Cards of the form `sku: 12 | price: 3.5`, asked about in English."""

    def __init__(self, guide: str, question: str) -> None:
        super().__init__("", question)
        field = match[1] if (match := re.search(r'"(.+?)"', question)) else ""
        for line in guide.splitlines():
            cells = dict(cell.partition(": ")[::2] for cell in line.split(" | "))
            if notice := _CATALOG_NOTICE.search(line):
                self._values[notice[1]] = notice[2]
            elif field in cells:
                key = next(iter(cells.values()))
                self._places[key] = len(self._places)
                if other := _SAME_AS.fullmatch(cells[field]):
                    self._refers[key] = other[1]
                else:
                    self._values[key] = cells[field]
        self.values = sorted(set(self._values.values()))
        self.size = len(self._places)

    def asked(self) -> dict[str, str]:
        listed = _CATALOG_KEYS.search(self._question)
        return {key: key for key in listed[1].split(", ")} if listed else {}
