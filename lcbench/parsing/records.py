"""Binds values to keys in JSON and in tables."""

import re
from collections.abc import Iterator
from dataclasses import replace

from lcbench.parsing.cleanup import normalised, without_citations
from lcbench.parsing.keys import MARK, Keys
from lcbench.parsing.kinds import ABSTAINED, NONE, AnswerKind, Reading, agreed, reading_of
from lcbench.parsing.loose_json import MAX_DEPTH, JsonNumber, Members, Node
from lcbench.parsing.numbers import MAX_PHRASE
from lcbench.parsing.phrases import read_value
from lcbench.parsing.values import canonical
from lcbench.parsing.wording import ABSTENTION, FILLER, HEDGE, vocabulary, words

DRAFT_WORDS = vocabulary("thinking thought thoughts reasoning draft example scratchpad raisonnement brouillon")

_ID_WORDS = vocabulary(
    "id ids key sku code ref reference product produit item article identifiant question name nom title"
)
_VALUE_WORDS = vocabulary("value answer result response valeur reponse resultat")
_YEAR_WORDS = vocabulary("year years yrs ans annees")
_PERIOD_WORDS = _YEAR_WORDS | vocabulary("warranty garantie month months mo mois duration duree period length")
_OTHER_UNITS = vocabulary("day days week weeks jours semaines")
_REMARK_WORDS = vocabulary("note notes comment confidence remarque commentaire confiance")


def read_records(node: Node, keys: Keys, kind: AnswerKind) -> dict[str, Reading]:
    """What one JSON document or table says of each key that it mentions."""
    reader = _Records(keys, kind)
    found: dict[str, Reading] = {}
    for key, reading in reader.bindings(node, depth=0):
        found[key] = reading if found.get(key, reading) == reading else NONE
    if found or len(keys.asked) != 1 or reader.has_subject(node, depth=0):
        return found
    reading = reader.value(node, keys.asked[0])
    return {} if reading == NONE else {keys.asked[0]: reading}


class _Records:
    def __init__(self, keys: Keys, kind: AnswerKind) -> None:
        self.keys = keys
        self.kind = kind

    def bindings(self, node: Node, depth: int) -> Iterator[tuple[str, Reading]]:
        if depth > MAX_DEPTH:
            return
        if isinstance(node, tuple):
            yield from self._object_bindings(node, depth)
        elif isinstance(node, list):
            if depth and len(node) == 2 and (key := self._key_in(node[0])) and not self._key_in(node[1]):
                yield key, self.value(node[1], key)
                return
            for item in node:
                yield from self.bindings(item, depth + 1)

    def value(self, node: Node, key: str, depth: int = 0) -> Reading:
        """The node as the answer for `key`."""
        if node is None:
            return ABSTAINED
        if isinstance(node, JsonNumber):
            kind = replace(self.kind, decimal_comma=False) if self.kind.decimal_comma else self.kind
            return reading_of(canonical(node, kind))
        if isinstance(node, str):
            return self._string_value(node, key)
        if isinstance(node, bool) or depth > MAX_DEPTH:
            return NONE
        if isinstance(node, list):
            return agreed(self.value(item, key, depth + 1) for item in node)
        if any(self._is_id(name, member) and self._names_another(str(member), key) for name, member in node):
            return NONE
        return self._field_value(node, key, depth)

    def has_subject(self, node: Node, depth: int) -> bool:
        """Whether the node says which product it is about, so that its value is not a bare one."""
        if isinstance(node, list):
            return depth > MAX_DEPTH or any(self.has_subject(item, depth + 1) for item in node)
        if not isinstance(node, tuple):
            return False
        not_an_id = {*words(self.kind.field)}
        return depth > MAX_DEPTH or any(
            (_ID_WORDS - not_an_id).intersection(words(name)) or self.has_subject(member, depth + 1)
            for name, member in node
        )

    def _names_another(self, text: str, key: str) -> bool:
        marked = self.keys.marked(normalised(text))
        return any(self.keys.of_mark(mark) != key for mark in re.findall(MARK, marked))

    def _object_bindings(self, members: Members, depth: int) -> Iterator[tuple[str, Reading]]:
        if len(members) == 2 and members[0][0] == "id" and members[1][0] == "value":  # the schema's form
            if key := self._key_in(members[0][1]):
                yield key, self.value(members[1][1], key)
            return
        named = [(self.keys.named(name), member) for name, member in members]
        if any(key is not None for key, _ in named):
            yield from ((key, self.value(member, key)) for key, member in named if key is not None)
            return
        if subject := self._subject(members):
            key, position = subject
            yield key, self._field_value(members[:position] + members[position + 1 :], key, depth=0)
            return
        for name, member in members:
            if isinstance(member, list) and ABSTENTION.search(" ".join(words(name))):  # "not_found": [...]
                yield from ((key, ABSTAINED) for item in member if (key := self._key_in(item)))
            elif DRAFT_WORDS.isdisjoint(words(name)):
                yield from self.bindings(member, depth + 1)

    def _subject(self, members: Members) -> tuple[str, int] | None:
        """The asked key that a record is about, and its position among the members."""
        positions = [at for at, (name, member) in enumerate(members) if self._is_id(name, member)]
        for position in positions or range(len(members)):
            key = self._key_in(members[position][1])
            if key and (positions or not key.isdigit() or position == 0):  # a key such as "12" may be a value
                return key, position
        return None

    def _is_id(self, name: str, member: Node) -> bool:
        parts = words(name)
        is_field = parts == words(self.kind.field)
        return isinstance(member, str) and bool(parts) and _ID_WORDS.issuperset(parts) and not is_field

    def _key_in(self, node: Node) -> str | None:
        return self.keys.named(node) if isinstance(node, str) else None

    def _string_value(self, text: str, key: str) -> Reading:
        if self.kind.type == "text":
            return read_value(text, self.kind)
        if (value := canonical(text, self.kind)) is not None:
            return reading_of(value)
        if len(text) > MAX_PHRASE or self._names_another(text, key):
            return NONE
        marked = self.keys.marked(normalised(without_citations(text)))
        return read_value(re.sub(MARK, "", marked), self.kind)

    def _field_value(self, members: Members, key: str, depth: int) -> Reading:
        """The member that holds the field, among others that may hold numbers too."""
        named = [(set(words(name)), member) for name, member in members]
        texts = [(name, member) for name, member in named if isinstance(member, str)]
        unit = {word for name, text in texts if name & {"unit", "unite"} for word in words(text)}
        best = max((self._fit(name) for name, _ in named), default=0)
        if not best:
            return NONE
        reading = agreed(
            self._in_unit(member, name | unit, key, depth) for name, member in named if self._fit(name) == best
        )
        is_hedged = any(name & _REMARK_WORDS and HEDGE.search(text) for name, text in texts)
        return NONE if is_hedged and reading.value else reading

    def _fit(self, name: set[str]) -> int:
        """How surely a member of this name holds the field; 0 if it doesn't."""
        field = set(words(self.kind.field))
        period = _PERIOD_WORDS if self.kind.type == "months" else frozenset()
        if field and field <= name and name - field <= FILLER | period:
            return 4
        if name & (_VALUE_WORDS | period) and name <= FILLER | period:
            return 3
        if field and field <= name and len(name - field) == 1:  # "price_usd"
            return 2
        return 1 if name - FILLER and name <= field else 0  # "price" for "Unit price"

    def _in_unit(self, member: Node, name: set[str], key: str, depth: int) -> Reading:
        """A member's value, in the unit that its name gives if it has none of its own."""
        if self.kind.type == "months" and isinstance(member, str) and re.fullmatch(r"[\d.,]+", member):
            if name & _OTHER_UNITS:
                return NONE
            if name & _YEAR_WORDS:
                member = f"{member} years"
        return self.value(member, key, depth + 1)
