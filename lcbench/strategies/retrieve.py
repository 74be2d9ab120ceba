"""Send only the passages that rank highest for the question, by BM25 or by embeddings."""

import re
import sqlite3
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from lcbench.errors import InputError
from lcbench.sources.guide import Card, Guide
from lcbench.spec import RunSpec
from lcbench.strategies.base import Embed, GuideStrategy, Selector

_WORD = re.compile(r"[^\W_]+")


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
