"""Guides that are samples of a catalog's rows, and which of those rows can be asked about."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import compress
from pathlib import Path

from lcbench.common.errors import InputError
from lcbench.common.files import GENERATORS, read_data, validate
from lcbench.common.seeded_random import SeededRandom
from lcbench.parsing import AnswerKind
from lcbench.parsing.cleanup import plain_characters
from lcbench.parsing.keys import plain_key
from lcbench.parsing.numbers import MAX_DIGITS
from lcbench.parsing.phrases import read_value
from lcbench.sources.guide import Card, Guide, Source
from lcbench.sources.tables.cells import quoted
from lcbench.sources.tables.columns import Column, choose_columns, normalise, only_match
from lcbench.sources.tables.formats import table_in
from lcbench.sources.tables.table import KEY_NAMES, CatalogTable, squeezed
from lcbench.sources.wording import Wording, fill
from lcbench.spec import RunSpec

_GUESSABLE = 0.5  # If one fixed answer is right this often, a score says little about the model.

_LONGEST_KEY = 200  # The reply reader doesn't recognise a longer ID.


def open_catalog(spec: RunSpec, lookups: int) -> Source:
    with table_in(path := Path(spec.guide or "").expanduser(), spec) as table:
        return Catalog(path.name, table, spec, lookups)


def rows_of(path: Path, spec: RunSpec) -> tuple[Sequence[str], list[str], list[str], str]:
    """Where no column is asked for: each row's ID if it has one, its text as written, notes, and the guide's intro."""
    with table_in(path, spec) as table:
        if spec.key:
            named = [only_match("--key", spec.key, table.columns)]
        else:
            named = [name for name in table.columns if squeezed(name) in KEY_NAMES]
    cells = {name: table.columns[name] for name in (*named[:1], *sorted(table.columns))}
    rows = (
        [f"{name}: {column[row]}" for name, column in cells.items() if column[row]] for row in range(len(table.places))
    )
    intro = _load_wording(spec.recipe, "", AnswerKind("text")).intro
    return cells[named[0]] if named else (), list(map(" | ".join, rows)), table.notes, intro


class Catalog:
    fewest_cards = 1

    def __init__(self, name: str, table: CatalogTable, spec: RunSpec, lookups: int) -> None:
        if not table.places:
            raise InputError("It has no rows under its header. Give a row for each item.")
        self._key, field, guesses = choose_columns(table, spec.key, spec.field)
        columns, readings = normalise(table, self._key, field, spec)
        # Columns are sorted by name, so that the same data gives the same guides in any column order.
        self._cells = {heading: columns[heading].cells for heading in (self._key, *sorted(columns))}
        self._lookups = lookups
        self.name = name
        self.kind = AnswerKind(columns[field].type, field)
        self._answers, faults = _askable_rows(table, self._cells[self._key], columns[field], self.kind)
        if not self._answers:
            raise InputError(f"No row can be asked about. {' '.join(faults)} Check --key and --field.")
        self._asked_keys = {self._cells[self._key][row] for row in self._answers}
        counts = Counter(self._answers.values())
        ((commonest, times),) = counts.most_common(1)
        self.choices: Sequence[str] = list(counts)
        self.floor = times / len(self._answers)
        self.max_cards = len(table.places)
        self.whole: int | None = self.max_cards
        self.wording = _load_wording(spec.recipe, self._key, self.kind)
        self.fingerprint = self._digest()
        self.notes: Sequence[str] = [*table.notes, *guesses, *readings, *faults, *self._floor_warning(commonest)]

    def guide(self, cards: int, seed: int, trial: int) -> Guide:
        needed = min(self._lookups, cards)
        if cards > self.max_cards:
            raise InputError(f"{self.name} has {self.max_cards:,} rows, not {cards:,}. Give a smaller --cards.")
        if needed > len(self._answers):
            raise InputError(
                f"{self.name}: Only {len(self._answers):,} of its rows can be asked about, and {needed:,} are needed. "
                f"Give --lookups {len(self._answers)}, or another --key or --field."
            )
        # The first rows can be asked about, so that even the shortest guide has enough of them.
        first = SeededRandom(seed, "first rows", trial).sample(list(self._answers), needed)
        drawn = SeededRandom(seed, "catalog", trial).sample(range(self.max_cards), cards)
        return Guide([self._passage(row) for row in list(dict.fromkeys([*first, *drawn]))[:cards]])

    def card(self, key: str, values: Mapping[str, str]) -> Card:
        return Card(key, values, self._line({**values, self._key: key}))

    def refer(self, card: Card, other: str) -> Card:
        assert self.wording.chain
        pointer = fill(self.wording.chain.card, {"other": other})
        return Card(card.key, {}, self.card(card.key, {**card.values, self.kind.field: pointer}).text)

    def _passage(self, row: int) -> Card:
        values = {heading: cells[row] for heading, cells in self._cells.items()}
        text = self._line(values)
        key = values.pop(self._key)
        if row in self._answers:
            return Card(key, values | {self.kind.field: self._answers[row]}, text)
        # An answer's depth is looked up by key, so an image row must not have the key of the row with the answer.
        return Card(f"{key} (no answer)" if key in self._asked_keys else key, {}, text)

    def _line(self, values: Mapping[str, str]) -> str:
        shown = [f"{heading}: {values[heading]}" for heading in self._cells if values.get(heading)]
        return " | ".join(shown) or f"{self._key}:"

    def _digest(self) -> str:
        digest = hashlib.sha256(f"{self.wording.model_dump_json(exclude_defaults=True)}{self.kind.type}".encode())
        for row in range(self.max_cards):
            digest.update(f"\n{row in self._answers} {self._passage(row).text}".encode())
        return digest.hexdigest()[:16]

    def _floor_warning(self, commonest: str) -> list[str]:
        if self.floor < _GUESSABLE:
            return []
        return [
            f"Always answering {quoted(commonest)} scores {self.floor:.0%} without reading the guide, so this test "
            "says little. Choose a --field with more varied values."
        ]


def _askable_rows(
    table: CatalogTable, keys: Sequence[str], column: Column, kind: AnswerKind
) -> tuple[dict[int, str], list[str]]:
    """The answer of each row that can be asked about, and a note on each kind of row that can't.

    Answers that are equal by value are given in one spelling, so that they can be counted and compared.
    """
    spellings = [plain_key(plain_characters(key)) for key in keys]
    # A row without an answer, such as one that only adds an image, doesn't contradict another with the same ID.
    uses = Counter(compress(spellings, column.cells))
    values = {cell: _value(cell, column, kind) for cell in set(column.cells)}
    usual: dict[str, str] = {}
    answers: dict[int, str] = {}
    faults: dict[str, list[int]] = defaultdict(list)
    field = quoted(kind.field)
    for row, (spelling, cell) in enumerate(zip(spellings, column.cells, strict=True)):
        if row in table.overlong:
            faults["more cells than the header"].append(row)
        elif not spelling:
            faults["an empty ID"].append(row)
        elif len(keys[row]) > _LONGEST_KEY:
            faults[f"an ID of over {_LONGEST_KEY} characters"].append(row)
        elif cell and uses[spelling] > 1:
            faults["a duplicate ID"].append(row)
        elif not cell:
            faults[f"an empty {field}"].append(row)
        elif (value := values[cell]) is None:
            problem = "reads as no answer" if kind.type == "text" else f"is not a {kind.type}"
            faults[f"a {field} that {problem}"].append(row)
        else:
            answers[row] = usual.setdefault(value, cell)
    return answers, [
        f"Never asked about: {len(rows):,} row{'s' * (len(rows) > 1)} with {fault} ({table.where(rows)})."
        for fault, rows in faults.items()
    ]


def _value(cell: str, column: Column, kind: AnswerKind) -> str | None:
    """What the reply reader makes of a model that copies the cell."""
    if cell in column.unreadable:
        return None
    if kind.type == "number":  # `normalise` has already rewritten the number and checked its unit.
        number = cell.partition(" ")[0].removesuffix("%")
        return number if len(number) <= MAX_DIGITS else None
    return read_value(cell, kind).value


def _load_wording(recipe: str, key: str, kind: AnswerKind) -> Wording:
    """The generic questions about a catalog, with the names of its columns filled in."""
    language = "fr" if recipe.removeprefix("larkfield-") == "fr" else "en"
    path = GENERATORS / f"catalog-{language}.toml"
    data = read_data(path)
    wording = _filled(data["wording"], {"key": _without_slots(key), "field": _without_slots(kind.field)})
    return validate(Wording, wording | {"placeholder": data["placeholders"][kind.type]}, path)


def _without_slots(name: str) -> str:
    """Spaces out braces, so that a column named {id} isn't replaced when a question is filled in."""
    return re.sub(r"\{(\w+)\}", r"{ \1 }", name)


def _filled(section: Mapping[str, object], names: Mapping[str, str]) -> dict[str, object]:
    return {
        name: _filled(part, names) if isinstance(part, dict) else fill(str(part), names)
        for name, part in section.items()
    }
