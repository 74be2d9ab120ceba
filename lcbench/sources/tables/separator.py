"""Finds the separator of a CSV file, by trying each on the start of the file."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from itertools import islice, takewhile

from lcbench.common.errors import InputError
from lcbench.sources.tables.cells import read_number

_SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas"}
_SAMPLE = 100_000  # This is under the csv module's limit for one cell, so parsing a sample can't fail.


class _Split:
    """The table that one separator makes of the lines."""

    def __init__(self, lines: list[str], separator: str) -> None:
        self.separator = separator
        self.rows: list[list[str]] = []
        self._spaced: list[bool] = []  # For each row, whether a space follows one of its separators.
        # Lines are counted, not rows, because the separators disagree on which line breaks are inside a cell.
        self.lines_by_width: Counter[int] = Counter()
        self.well_quoted_lines = 0
        mark, others = re.escape(separator), "".join(_SEPARATORS).replace(separator, "")
        cell = rf'(?: *+"(?:[^"]|"")*+" *+|(?! *")(?:(?![{others}]")[^{mark}])*+)'
        well_quoted = re.compile(rf"{cell}(?:{mark}{cell})*+")
        reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
        done = 0
        for cells in reader:
            written, done = lines[done : reader.line_num], reader.line_num
            if len(cells) > 1:
                self.rows.append(cells)
                self._spaced.append(f"{separator} " in re.sub('"[^"]*"', "x", "\n".join(written)))
                self.lines_by_width[len(cells)] += len(written)
                self.well_quoted_lines += len(written) * bool(well_quoted.fullmatch("\n".join(written)))
        self.width = max(self.lines_by_width, key=self.lines_by_width.__getitem__, default=0)
        top = list(islice((cells for cells in self.rows if len(cells) >= self.width and any(cells[1:])), 5))
        # A title may hold a separator too, so the header is the last row of words above the first with figures.
        worded = list(takewhile(lambda cells: not re.search(r"\d", "".join(cells)), top))
        self.header = worded[-1] if 0 < len(worded) < len(top) else next(iter(top), [])

    def cuts_a_name(self) -> bool:
        """Whether the separator is only punctuation in the header, as in "Groups (a;b)" or "Price, net"."""
        if any(name.count("(") != name.count(")") or name.count("[") != name.count("]") for name in self.header):
            return True
        is_spaced = bool(self.header) and self._spaced[self.rows.index(self.header)]
        return is_spaced and not all(self._spaced[-2:])

    def number_columns(self) -> int:
        rows = [cells for cells in self.rows[:50] if len(cells) == self.width]
        columns = zip(*rows, strict=True)
        return sum(2 * sum(bool(read_number(cell.strip())) for cell in column) >= len(rows) for column in columns)


def find_separator(text: str) -> str:
    lines = text[:_SAMPLE].split("\n")[:2000]
    splits = [split for separator in _SEPARATORS if (split := _Split(lines, separator)).rows]
    # Titles, footers and a few broken rows are usual, so each test only drops those that are well behind the best.
    splits = _best(splits, lambda split: split.lines_by_width.total(), 0.6)
    splits = _best(splits, lambda split: split.well_quoted_lines, 0.6)
    rivals = {split.separator for split in splits}
    splits = _best(splits, lambda split: (rivals - {split.separator}).isdisjoint("".join(split.header)))
    splits = _best(splits, lambda split: not split.cuts_a_name())
    splits = _best(splits, lambda split: split.lines_by_width[split.width], 0.9)
    if len(splits) < 2:
        return splits[0].separator if splits else ","
    widest, *others = sorted(splits, key=lambda split: -split.width)
    if all(widest.width > other.width and widest.number_columns() >= other.number_columns() for other in others):
        return widest.separator
    ways = " or ".join(f"{split.width} columns by {_SEPARATORS[split.separator]}" for split in splits)
    fixes = " or ".join(f"sep={split.separator}".replace("\t", "<a tab>") for split in splits)
    raise InputError(f"It can be read as {ways}. Add a first line that says which: {fixes}")


def _best(splits: list[_Split], score: Callable[[_Split], int], share: float = 1) -> list[_Split]:
    top = max(map(score, splits), default=0)
    return [split for split in splits if score(split) >= share * top]
