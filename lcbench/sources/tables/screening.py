"""Which rows have exactly one right answer, and why the others don't."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from lcbench.parsing import AnswerKind
from lcbench.parsing.cleanup import plain_characters
from lcbench.parsing.keys import plain_key
from lcbench.parsing.numbers import MAX_DIGITS
from lcbench.parsing.phrases import read_value
from lcbench.sources.tables.cells import quoted
from lcbench.sources.tables.columns import Column
from lcbench.sources.tables.table import Table

_LONGEST_KEY = 200  # the reply reader takes no longer name for a key


def screen(table: Table, keys: Sequence[str], column: Column, kind: AnswerKind) -> tuple[dict[int, str], list[str]]:
    """The answer of each row that can be asked about, and a note on each kind of row that can't.

    Answers that are equal by value are given in one spelling, so that they can be counted and compared.
    """
    spellings = [plain_key(plain_characters(key)) for key in keys]
    uses = Counter(spellings)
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
        elif uses[spelling] > 1:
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
    if kind.type == "number":  # already in canonical form, with a unit that was checked for the whole column
        number = cell.partition(" ")[0].removesuffix("%")
        return number if len(number) <= MAX_DIGITS else None
    return read_value(cell, kind).value
