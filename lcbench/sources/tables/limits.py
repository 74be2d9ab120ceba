"""How large a catalog may be."""

from lcbench.errors import InputError
from lcbench.files import MEGABYTE
from lcbench.sources.guide import MAX_CARDS

MAX_BYTES = 200 * MEGABYTE
MAX_ROWS = MAX_CARDS
MAX_COLUMNS = 1000
MAX_CELLS = 30_000_000


def check_limit(count: int, limit: int, things: str) -> None:
    if count > limit:
        raise InputError(f"It is over the limit of {limit:,} {things}. Use a part of it.")


def check_shape(rows: int, columns: int) -> None:
    check_limit(rows, MAX_ROWS, "rows")
    check_limit(columns, MAX_COLUMNS, "columns")
    check_limit(rows * columns, MAX_CELLS, "cells")
