"""How long a server takes, as learnt from its replies."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from lcbench.ledger.records import Cell, Record
from lcbench.stats.samples import Floats
from lcbench.tasks.strategies import GUIDE_STRATEGIES

# Until there are this many replies, a question is taken to cost as much as reading this many cards.
FEWEST_REPLIES, CARDS_A_QUESTION = 4, 2
# Sizes must differ by this factor to show how a longer guide slows each step.
WIDE_RANGE = 3


class Work(NamedTuple):
    """In cards, or for a conversation in messages."""

    size: int
    new: float  # the part that the server has not read yet
    questions: int

    @classmethod
    def of(cls, cell: Cell, reused: float, questions: int) -> Self:
        size = cell.size if GUIDE_STRATEGIES.get(cell.strategy, GUIDE_STRATEGIES["full"]).sends_everything else 0
        return cls(size, size * (1 - reused), max(1, questions))

    @property
    def terms(self) -> Floats:
        """What time is proportional to. Every token is compared with all before it, hence the last two."""
        size, new, questions = self
        return np.array([questions, new, questions * size, new * (size - new / 2)], dtype=float)


class Speed:
    def __init__(self, records: Iterable[Record] = ()) -> None:
        self._timed: list[tuple[Work, float]] = []
        self._rates = np.array([CARDS_A_QUESTION, 1.0, 0, 0])
        self._fitted = 0
        for record in records:
            self.add(record)

    @property
    def is_known(self) -> bool:
        return len(self._timed) >= FEWEST_REPLIES

    def add(self, record: Record) -> None:
        if record.reply and record.questions and record.model is None:
            seconds = max(1e-3, record.seconds - (record.reply.load_seconds or 0))
            self._timed.append((Work.of(record.cell, record.reused, len(record.questions)), seconds))

    def seconds(self, terms: Floats) -> float:
        """For a sum of `Work.terms`. While the speed is not known, only ratios of these mean anything."""
        if self.is_known and len(self._timed) > 1.1 * self._fitted:
            from scipy.optimize import nnls  # SciPy is slow to import, and most commands don't come here.

            sizes = [work.size for work, _ in self._timed]
            usable = np.array([1, 1, *[max(sizes) >= WIDE_RANGE * min(sizes)] * 2])
            table = np.array([work.terms * usable for work, _ in self._timed])
            self._rates, self._fitted = nnls(table, [seconds for _, seconds in self._timed])[0], len(self._timed)
        return float(self._rates @ terms)
