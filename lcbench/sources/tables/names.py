"""Which columns the user means, or would mean."""

from collections.abc import Collection, Mapping, Sequence

from lcbench.errors import InputError
from lcbench.parsing.wording import vocabulary, words
from lcbench.sources.tables.cells import heading, listed, quoted

_THINGS = ("", "product", "produit", "item", "article", "part", "catalog", "stock", "variant")
_IDS = vocabulary("sku ugs id code ref reference identifier identifiant key number numero no nr ean upc gtin isbn asin")
KEY_NAMES = frozenset(name for thing in _THINGS for word in _IDS for name in (thing + word, word + thing))
_FIELD_WORDS = (vocabulary("price prix preis precio"), vocabulary("cost cout tarif"), vocabulary("warranty garantie"))


def squeezed(name: str) -> str:
    """A name without its case, accents, spaces and punctuation."""
    return "".join(words(name[:200]))


def matching(wanted: str, names: Collection[str]) -> list[str]:
    """The names that fit best: "price" finds "Price (EUR)" unless there is a "Price"."""
    parts = set(words(wanted))
    return (
        [name for name in names if heading(name) == heading(wanted)]
        or [name for name in names if parts and squeezed(name) == squeezed(wanted)]
        or [name for name in names if parts and parts <= set(words(name[:200]))]
    )


def choose_part(wanted: str, names: Sequence[str]) -> str:
    """The sheet of a workbook, or the list in a JSON document, that --sheet names."""
    return _only_match("--sheet", wanted, names)


def choose_columns(
    columns: Mapping[str, Sequence[str]], key: str | None, field: str | None
) -> tuple[str, str, list[str]]:
    """The key, the field, and notes on what was guessed."""
    notes = []
    key = _only_match("--key", key, columns) if key else None
    field = _only_match("--field", field, columns) if field else None
    if key and key == field:
        raise InputError(f"--key and --field are both {quoted(key)}. Choose two of: {listed(columns)}.")
    if not key and (key := _guess_key({name: cells for name, cells in columns.items() if name != field})):
        notes.append(f"Taking {quoted(key)} as the ID (--key chooses another column).")
    if not field and (field := _guess_field([name for name in columns if name != key and any(columns[name])])):
        notes.append(f"Asking for {quoted(field)} (--field chooses another column).")
    if not key or not field:
        needed = ["the ID column with --key"] * (not key) + ["the column to ask for with --field"] * (not field)
        raise InputError(f"Name {' and '.join(needed)}. The columns are: {listed(columns)}.")
    return key, field, notes


def _only_match(option: str, wanted: str, names: Collection[str]) -> str:
    found = [wanted] if wanted in names else matching(wanted, names)
    if len(found) != 1:
        problem = "fits more than one" if found else "is not there"
        raise InputError(f"{option} {quoted(wanted)} {problem}. Choose from: {listed(found or names)}.")
    return found[0]


def _guess_key(columns: Mapping[str, Sequence[str]]) -> str | None:
    """A column of mostly different values: the only one that is named like an ID, or else the first."""
    first = list(columns)[:1]
    for candidates in (
        [name for name in columns if squeezed(name) in KEY_NAMES],
        [name for name in columns if _IDS.intersection(words(name[:200]))],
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
            return found[0] if len(found) == 1 else None
    return None
