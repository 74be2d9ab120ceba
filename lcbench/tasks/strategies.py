"""Which part of a guide goes into the window: all of it, or the passages that rank highest for the question."""

import re
import sqlite3
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from lcbench.common.errors import InputError
from lcbench.sources.guide import Card, Guide
from lcbench.spec import RunSpec
from lcbench.tasks import TASKS

Embed = Callable[[Sequence[str]], list[list[float]]]
Selector = Callable[[str], Sequence[Card]]
_WORD = re.compile(r"[^\W_]+")


class GuideStrategy(ABC):
    in_words: str  # as in "lookup with retrieval"
    sends_everything = True

    @abstractmethod
    def prepare(self, guide: Guide, spec: RunSpec, embed: Embed | None = None) -> Selector:
        """Return a function from the text of a question to the cards to send with it."""


class FullGuide(GuideStrategy):
    in_words = "the whole guide"

    def prepare(self, guide: Guide, spec: RunSpec, embed: Embed | None = None) -> Selector:
        return lambda question: guide.passages


class Retrieve(GuideStrategy):
    in_words = "retrieval"
    sends_everything = False

    def prepare(self, guide: Guide, spec: RunSpec, embed: Embed | None = None) -> Selector:
        top = spec.top_k
        return _nearest(guide.passages, top, embed) if embed else _Index(guide.passages, top).search


def _nearest(passages: Sequence[Card], top: int, embed: Embed) -> Selector:
    vectors = np.array(embed([passage.text for passage in passages]), dtype=np.float32)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)

    def search(question: str) -> list[Card]:
        ranked = np.argsort(-(vectors @ np.array(embed([question])[0], dtype=np.float32)), kind="stable")
        return [passages[place] for place in sorted(ranked[:top])]

    return search


class _Index:
    def __init__(self, passages: Sequence[Card], top: int) -> None:
        self._passages = passages
        self._top = top
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        try:
            self._database.execute("CREATE VIRTUAL TABLE passages USING fts5(text, content='')")
        except sqlite3.OperationalError:
            raise InputError(
                "retrieve needs SQLite with FTS5, which this Python lacks. Use python.org's build."
            ) from None
        rows = ((place, passage.text) for place, passage in enumerate(passages))
        self._database.executemany("INSERT INTO passages (rowid, text) VALUES (?, ?)", rows)

    def __del__(self) -> None:
        self._database.close()

    def search(self, question: str) -> list[Card]:
        # Quoted, a word is never an operator. IDs such as AB-12-X, and pairs such as "id 18", are also phrases.
        words = _WORD.findall(question)
        terms = [*words, *map(" ".join, pairwise(words)), *(" ".join(_WORD.findall(c)) for c in question.split())]
        query = " OR ".join(f'"{term}"' for term in dict.fromkeys(terms) if term) or '""'
        found = self._database.execute(
            "SELECT rowid FROM passages WHERE passages MATCH ? ORDER BY rank, rowid LIMIT ?", (query, self._top)
        )
        # In the guide's order, so that "later" keeps its meaning.
        return [self._passages[place] for (place,) in sorted(found)]


GUIDE_STRATEGIES: dict[str, GuideStrategy] = {
    "full": FullGuide(),
    "retrieve": Retrieve(),
}


def can_serve(strategy: str, task: str) -> bool:
    return GUIDE_STRATEGIES[strategy].sends_everything or not TASKS[task].needs_whole_guide


def strategy_in_words(name: str) -> str:
    """The strategies of a conversation keep their names."""
    return GUIDE_STRATEGIES[name].in_words if name in GUIDE_STRATEGIES else name
