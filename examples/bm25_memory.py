"""A memory that searches messages by their words: `--strategy python/examples/bm25_memory.py:Bm25`."""

import re
import sqlite3
from datetime import datetime


class Bm25:
    def __init__(self) -> None:
        self._index = sqlite3.connect(":memory:")
        self._index.execute(
            "CREATE VIRTUAL TABLE said USING fts5(text, user UNINDEXED, day UNINDEXED, tokenize=porter)"
        )

    def add(self, user: str, messages: list[dict[str, str]], time: datetime) -> None:
        rows = [(message["content"], user, f"{time:%Y-%m-%d}") for message in messages if message["role"] == "user"]
        self._index.executemany("INSERT INTO said VALUES (?, ?, ?)", rows)

    def search(self, user: str, query: str, k: int, time: datetime) -> list[str]:
        words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query)) or '""'
        best = "SELECT day, text FROM said WHERE said MATCH ? AND user = ? ORDER BY rank LIMIT ?"
        return [f"{day}: {text}" for day, text in self._index.execute(best, (words, user, k))]

    def forget(self, user: str) -> None:
        self._index.execute("DELETE FROM said WHERE user = ?", (user,))

    def dump(self, user: str) -> list[str]:
        return [text for (text,) in self._index.execute("SELECT text FROM said WHERE user = ?", (user,))]
