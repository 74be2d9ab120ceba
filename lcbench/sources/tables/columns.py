"""Chooses the ID column and the column to ask for, and writes each column's values one way."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import compress
from typing import Literal

from lcbench.common.errors import InputError
from lcbench.parsing import AnswerKind, canonical
from lcbench.parsing.wording import vocabulary, words
from lcbench.sources.tables.cells import (
    Exact,
    clean,
    heading,
    is_currency,
    is_nothing,
    listed,
    quoted,
    read_date,
    read_number,
)
from lcbench.sources.tables.table import ID_WORDS, KEY_NAMES, CatalogTable, squeezed
from lcbench.spec import RunSpec

_FIELD_WORDS = (vocabulary("price prix preis precio"), vocabulary("cost cout tarif"), vocabulary("warranty garantie"))

Type = Literal["number", "date", "text"]
# A cell's value in each of two notations, None where it can't be read that way, and its unit.
_Readings = tuple[str | None, str | None, str]

_READERS: dict[Type, Callable[[str], _Readings | None]] = {"number": read_number, "date": read_date}
NOTATION_OPTIONS = {"number": ("decimal", ("point", "comma")), "date": ("dates", ("mdy", "dmy"))}
# Shops export several prices. These names and words tell the usual one from the others.
_MAIN_PRICES = vocabulary("variantprice regularprice tarifregulier")
_SIDE_PRICES = vocabulary("compare sale special promo date currency")
_MOST_LISTED = 30
_STRAYS = 0.3  # A column of numbers or dates may hold this share of other cells, such as "on request".
_PADDED = re.compile(r"0\d+")
_WHOLE_FLOAT = re.compile(r"\d+(?:[.,]00?)?")
_BOOLEANS = ("true", "false")


def matching(wanted: str, names: Collection[str]) -> list[str]:
    """The names that fit best: "price" finds "Price (EUR)" unless there is a "Price"."""
    parts = set(words(wanted))
    return (
        [name for name in names if heading(name) == heading(wanted)]
        or [name for name in names if parts and squeezed(name) == squeezed(wanted)]
        or [name for name in names if parts and parts <= set(words(name[:200]))]
    )


def choose_columns(table: CatalogTable, key: str | None, field: str | None) -> tuple[str, str, list[str]]:
    """The key, the field, and notes on what was guessed."""
    try:
        return _choose(table.columns, key, field)
    except InputError:
        # In lower case, unitPrice is one word. Trying it as two only now keeps the choice of stored runs the same.
        humped = {heading(name): clean(name) for name in table.headers if re.search("[a-z][A-Z]", name)}
        names = {humped.get(name, name): name for name in table.columns}
        key, field, notes = _choose({written: table.columns[name] for written, name in names.items()}, key, field)
        return names[key], names[field], notes


def _choose(columns: Mapping[str, Sequence[str]], key: str | None, field: str | None) -> tuple[str, str, list[str]]:
    notes = []
    key = only_match("--key", key, columns) if key else None
    if field and len(found := matching(field, columns)) > 1 and field not in columns and (main := _main_price(found)):
        field = main
        notes.append(f"Asking for {quoted(field)} (--field chooses another column).")
    field = only_match("--field", field, columns) if field else None
    if key and key == field:
        raise InputError(f"--key and --field are both {quoted(key)}. Choose two of: {listed(columns)}.")
    if not key and (key := _guess_key({name: cells for name, cells in columns.items() if name != field})):
        notes.append(f"Taking {quoted(key)} as the ID (--key chooses another column).")
    if not field and (field := _guess_field([name for name in columns if name != key and any(columns[name])])):
        notes.append(f"Asking for {quoted(field)} (--field chooses another column).")
    if field and not key:
        # A shop export has rows that only add an image. They repeat the ID or leave it out, and have no answer.
        answered = {name: list(compress(cells, columns[field])) for name, cells in columns.items() if name != field}
        if key := _guess_key(answered):
            notes.insert(0, f"Taking {quoted(key)} as the ID (--key chooses another column).")
    if not key or not field:
        needed = ["the ID column with --key"] * (not key) + ["the column to ask for with --field"] * (not field)
        raise InputError(f"Name {' and '.join(needed)}. The columns are: {_likely_first(columns)}.")
    return key, field, notes


def only_match(option: str, wanted: str, names: Collection[str]) -> str:
    """The column, sheet or list in a JSON document that an option names."""
    found = [wanted] if wanted in names else matching(wanted, names)
    if len(found) != 1:
        problem = "fits more than one" if found else "is not there"
        raise InputError(f"{option} {quoted(wanted)} {problem}. Choose from: {_likely_first(found or names, wanted)}.")
    return found[0]


def _likely_first(names: Collection[str], wanted: str = "") -> str:
    """A long list is cut short, so the names that the user is likely to want go first."""
    if len(names) <= _MOST_LISTED:
        return listed(names, _MOST_LISTED)
    close = get_close_matches(wanted.lower(), names)
    telling = (*_FIELD_WORDS, ID_WORDS)

    def rank(name: str) -> tuple[bool, ...]:
        return name not in close, squeezed(name) not in KEY_NAMES, *(some.isdisjoint(words(name)) for some in telling)

    return listed(sorted(names, key=rank), _MOST_LISTED)


def _main_price(names: Sequence[str]) -> str | None:
    prices = [name for name in names if _FIELD_WORDS[0].union(["tarif"]).intersection(words(name))]
    found = [name for name in prices if squeezed(name) in _MAIN_PRICES]
    found = found or [name for name in names if prices and _SIDE_PRICES.isdisjoint(words(name))]
    return found[0] if len(found) == 1 else None


def _guess_key(columns: Mapping[str, Sequence[str]]) -> str | None:
    """A column of mostly different values: the only one that is named like an ID, or else the first."""
    first = list(columns)[:1]
    for candidates in (
        [name for name in columns if squeezed(name) in KEY_NAMES],
        [name for name in columns if ID_WORDS.intersection(words(name[:200]))],
        [name for name in first if len(set(columns[name])) >= 0.9 * len(columns[name]) and not _guess_by_name([name])],
    ):
        varied = [name for name in candidates if 2 * len(set(columns[name]) - {""}) > len(columns[name])]
        if found := varied or [name for name in candidates if name in first]:
            return found[0] if len(found) == 1 or found[:1] == first else None
    return None


def _guess_field(names: Sequence[str]) -> str | None:
    return names[0] if len(names) == 1 else _guess_by_name(names)


def _guess_by_name(names: Sequence[str]) -> str | None:
    for telling in _FIELD_WORDS:
        found = [name for name in names if name in telling]
        if found := found or [name for name in names if telling.intersection(words(name[:200]))]:
            return found[0] if len(found) == 1 else _main_price(found)
    return None


@dataclass(frozen=True)
class Column:
    type: Type
    cells: Sequence[str]
    unreadable: frozenset[str] = frozenset()  # cells that are not of the column's type


@dataclass(frozen=True)
class _Survey:
    type: Type
    readings: Mapping[str, _Readings]

    def notations(self) -> set[int]:
        """The notations (0 or 1) that the column must use, because some cell can't be read the other way."""
        return {int(first is None) for first, second, _ in self.readings.values() if None in (first, second)}


def normalise(table: CatalogTable, key: str, field: str, spec: RunSpec) -> tuple[dict[str, Column], list[str]]:
    """The columns, and notes on how the field was read."""
    cells = {name: ["" if is_nothing(cell) else cell for cell in column] for name, column in table.columns.items()}
    columns = {key: Column("text", _codes(cells.pop(key)))}
    surveys = {name: _survey(column) for name, column in cells.items()}
    shown = {name: survey.notations() for name, survey in surveys.items()}
    in_file = {kind: {n for name in shown if surveys[name].type == kind for n in shown[name]} for kind in _READERS}
    notes = []
    for name, survey in surveys.items():
        if survey.type == "text":
            columns[name] = Column("text", _texts(cells[name]))
            continue
        option, choices = NOTATION_OPTIONS[survey.type]
        given = getattr(spec, option)
        possible = {choices.index(given)} if given in choices else shown[name] or in_file[survey.type]
        notation = min(possible) if len(possible) == 1 else None
        columns[name] = _rewritten(cells[name], survey, notation)
        if name == field and not given and (row := _first_ambiguous(cells[name], survey)) is not None:
            cell = f"{quoted(cells[name][row])} ({table.where([row])})"
            first, second, _ = survey.readings[cells[name][row]]
            if notation is None:
                raise InputError(
                    f"In {quoted(name)}, {cell} may be {first} or {second}. "
                    f"Give --{option} {choices[0]} for the first, or --{option} {choices[1]} for the second."
                )
            if not shown[name]:
                read, other = (first, second)[notation], choices[1 - notation]
                notes.append(f"Reading {cell} as {read}, like other columns (--{option} {other} if that is wrong).")
    return columns, notes


def _codes(cells: Sequence[str]) -> Sequence[str]:
    """IDs stay as they are written, unless an export has turned every 7 into 7.0."""
    if all(_WHOLE_FLOAT.fullmatch(cell) for cell in cells if cell):
        return [cell.replace(",", ".").partition(".")[0] for cell in cells]
    return cells


def _texts(cells: Sequence[str]) -> Sequence[str]:
    return [cell.lower() if cell.lower() in _BOOLEANS else cell for cell in cells]


def _survey(cells: Sequence[str]) -> _Survey:
    filled = sum(map(bool, cells))
    written = Counter(cell for cell in cells if cell and not isinstance(cell, Exact))
    if filled and not any(map(_PADDED.fullmatch, written)):  # Leading zeros mean codes, not numbers.
        for kind, read in _READERS.items():
            readings: dict[str, _Readings] = {}
            strays = 0 if kind == "number" else filled - written.total()
            for cell, count in written.items():
                if found := read(cell):
                    readings[cell] = found
                elif (strays := strays + count) > _STRAYS * filled:
                    break
            if strays <= _STRAYS * filled and _has_one_unit(readings):
                return _Survey(kind, readings)
    return _Survey("text", {})


def _has_one_unit(readings: Mapping[str, _Readings]) -> bool:
    """2 kg and 2 g are different answers, which a number alone can't tell apart."""
    units = {unit.lower().removesuffix("s"): unit for _, _, unit in readings.values() if unit}
    return len(units) < 2 and all(
        is_currency(unit) or canonical(f"2 {unit}", AnswerKind("number")) == "2" for unit in units.values()
    )


def _first_ambiguous(cells: Sequence[str], survey: _Survey) -> int | None:
    ambiguous = {cell for cell, (first, second, _) in survey.readings.items() if first and second and first != second}
    return next((row for row, cell in enumerate(cells) if cell in ambiguous and not isinstance(cell, Exact)), None)


def _rewritten(cells: Sequence[str], survey: _Survey, notation: int | None) -> Column:
    """Ambiguous cells stay as they are written when the notation is unknown."""
    units = {unit for _, _, unit in survey.readings.values()}
    suffixes = {unit: "" if not unit or is_currency(unit) else unit if unit == "%" else f" {unit}" for unit in units}
    new = {}
    for cell, (first, second, unit) in survey.readings.items():
        if notation is not None or first == second or None in (first, second):
            new[cell] = f"{second or first if notation else first or second}{suffixes[unit]}"
    rewritten = [cell if isinstance(cell, Exact) else new.get(cell, cell) for cell in cells]
    readable = {cell for cell in cells if isinstance(cell, Exact) and survey.type == "number"} | survey.readings.keys()
    return Column(survey.type, rewritten, frozenset(cells) - readable)
