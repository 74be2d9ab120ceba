"""Reads JSON and JSON Lines into a table."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress

from lcbench.common.errors import InputError
from lcbench.parsing.wording import vocabulary, words
from lcbench.sources.tables.cells import clean, exact, heading, listed
from lcbench.sources.tables.columns import choose_columns, matching, only_match
from lcbench.sources.tables.table import (
    MAX_CELLS,
    MAX_ROWS,
    CatalogTable,
    check_limit,
    check_shape,
    find_table,
    name_columns,
)
from lcbench.spec import RunSpec

# Objects are kept as pairs, since a dict would hide an ID that comes twice.
_Object = tuple[tuple[str, object], ...]
_DECODER = json.JSONDecoder(object_pairs_hook=tuple, parse_float=exact, parse_int=exact, parse_constant=lambda _: None)
_MAX_DEPTH = 20
_VARIANT_WORDS = vocabulary("variant variants variantes variation variations skus offers")


def read_json(text: str, spec: RunSpec) -> CatalogTable:
    sheet, key = spec.sheet, spec.key
    check_limit(text.count(","), MAX_CELLS, "cells")
    first, _, rest = text.strip().partition("\n")
    if first.startswith("{") and first.rstrip().endswith("}") and rest.lstrip().startswith("{"):
        check_limit(text.count("\n{"), MAX_ROWS, "rows")
        lines = [(number, _parse(line, number)) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
        return _products_or_variants(lines, "line", spec)
    found = dict(_collections(_parse(text), ""))
    if not found:
        raise InputError("It holds no items. Give a list of objects, or an object with a member for each ID.")
    if len(found) > 1 and sheet is None:
        raise InputError(f"It has several lists: {listed(found)}. Choose one with --sheet.")
    items = found[only_match("--sheet", sheet, found)] if sheet and len(found) > 1 else next(iter(found.values()))
    check_limit(len(items), MAX_ROWS, "rows")
    if isinstance(items, tuple):
        items = _with_ids(items, key)
    elif isinstance(items[0], list):
        rows = (row if isinstance(row, list) else [row] for row in items)
        return find_table(enumerate(([_text(cell) for cell in row] for row in rows), 1), "record", key)
    return _products_or_variants(list(enumerate(items, 1)), "record", spec)


def _products_or_variants(records: Sequence[tuple[int, object]], unit: str, spec: RunSpec) -> CatalogTable:
    """A row for each record, unless the ID or the answer can only be found in the variants that records hold."""
    products = _tabulate(records, unit)
    nested = {place: found for place, record in records if (found := _variants(record, spec.key))}
    if not nested:
        return products
    with suppress(InputError):
        key, field, _ = choose_columns(products, spec.key, spec.field)
        rows = zip(products.places, products.columns[key], products.columns[field], strict=True)
        is_answered = any(place in nested and own_key and answer for place, own_key, answer in rows)
        if is_answered and (spec.field or field not in _VARIANT_WORDS):
            return products
    variants = _tabulate([(place, row) for place, record in records for row in nested.get(place, [record])], unit)
    variants.notes.append("Each variant is a card, with the fields of its product.")
    return variants


def _variants(product: object, key: str | None) -> list[object]:
    """Each variant, followed by the fields of its product. Where both have a field, the product's is renamed."""
    members = _members(product)
    for name, member in members:
        if not isinstance(member, tuple | list):
            continue
        items = next((items for _, items in _collections(member, "", 1) if isinstance(items, list)), [])
        variants = [own for item in items if (own := _members(item))]
        holds_key = key and variants and matching(key, [own for own, _ in variants[0]])
        # Images and options have IDs too, so a list with a telling name goes before one that merely holds the key.
        is_only_hope = holds_key and not any(_VARIANT_WORDS.intersection(words(other)) for other, _ in members)
        if variants and (_VARIANT_WORDS.intersection(words(name)) or is_only_hope):
            taken = {heading(own) for variant in variants for own, _ in variant}
            shared = [(f"parent {own}" if heading(own) in taken else own, it) for own, it in members if own != name]
            return [(*variant, *shared) for variant in variants]
    return []


def _members(item: object) -> _Object:
    """GraphQL wraps each item of a list in an object whose member "node" is the item."""
    members = item if isinstance(item, tuple) else ()
    return next((member for name, member in members if name == "node" and isinstance(member, tuple)), members)


def _parse(text: str, line: int = 1) -> object:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        place = f"Line {line + error.lineno - 1}"
        cause = error.msg
        if text.startswith(("//", "/*", "#"), error.pos):
            cause = "comments are not allowed"
        elif text.startswith(("]", "}"), error.pos) and text[: error.pos].rstrip().endswith(","):
            cause = "there is a comma before the closing bracket"
        raise InputError(f"{place} is not valid JSON: {cause} (column {error.colno}). Correct it there.") from None
    except RecursionError:
        raise _too_deep() from None


def _too_deep() -> InputError:
    return InputError(f"It is nested over {_MAX_DEPTH} levels deep. Give a list of flat objects.")


def _collections(node: object, path: str, depth: int = 0) -> Iterator[tuple[str, list[object] | _Object]]:
    """The lists of items in a document, by the names that lead to them."""
    if isinstance(node, list) and node and isinstance(node[0], tuple | list):
        yield path, node
    elif isinstance(node, tuple) and node and depth < _MAX_DEPTH:
        if _is_keyed(node, depth):
            yield path, node
        else:
            for name, member in node:
                yield from _collections(member, f"{path[:100]} {name}".strip(), depth + 1)


def _is_keyed(node: _Object, depth: int) -> bool:
    """Whether the members are items under their IDs, and not the parts of a wrapper."""
    if not any(isinstance(member, tuple | list) for _, member in node):
        return depth == 0
    shapes = [{name for name, _ in member} for _, member in node if isinstance(member, tuple) and member]
    alike = sum(not shape.isdisjoint(shapes[0]) for shape in shapes)
    return 2 * len(shapes) > len(node) > 1 and 2 * alike > len(shapes)


def _with_ids(items: _Object, key: str | None) -> list[object]:
    records = [(name, member if isinstance(member, tuple) else (("value", member),)) for name, member in items]
    first_id, first = records[0]
    if any(member == first_id for _, member in first) and all(
        any(member == name for _, member in record) for name, record in records
    ):
        return [record for _, record in records]
    names = [heading(name) for name, _ in first]
    column = key if key and not matching(key, names) else "key" if "id" in names else "id"
    return [((column, name), *record) for name, record in records]


def _tabulate(records: Sequence[tuple[int, object]], unit: str) -> CatalogTable:
    order: dict[str, None] = {}
    headings: dict[str, str] = {}
    rows, places = [], []
    for place, record in records:
        if record in (None, ()):
            continue
        if not isinstance(record, tuple):
            raise InputError(f"{unit.capitalize()} {place} is not an object. Give an object for each item.")
        row = {}
        for written, cell in _flattened(record, ""):
            if written not in headings:
                headings[written] = heading(written)
                order[headings[written]] = None
                check_shape(len(records), len(order))
            row[headings[written]] = cell
        rows.append(row)
        places.append(place)
    columns = name_columns(list(order), [[row.get(name, "") for row in rows] for name in order])
    return CatalogTable(columns, places, unit, headers=list(headings))


def _flattened(record: _Object, prefix: str, depth: int = 0) -> Iterator[tuple[str, str]]:
    for name, member in record:
        if isinstance(member, tuple) and depth < _MAX_DEPTH:
            yield from _flattened(member, f"{prefix[:100]}{name} ", depth + 1)
        else:
            yield prefix + name, _text(member, depth)


def _text(node: object, depth: int = 0) -> str:
    if depth > _MAX_DEPTH:
        raise _too_deep()
    if isinstance(node, list):
        return ", ".join(filter(None, (_text(item, depth + 1) for item in node)))
    if isinstance(node, tuple):
        return ", ".join(f"{heading(name)} {_text(member, depth + 1)}" for name, member in node)
    return "" if node is None else clean(node if isinstance(node, str) else str(node))
