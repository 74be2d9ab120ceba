"""Users' facts, their history and their summaries, in one SQLite file."""

import math
import sqlite3
import struct
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from lcbench.common.errors import InputError
from lcbench.conversation.ranking import Weights, best, scores

FORMAT = 1
_APPLICATION_ID = int.from_bytes(b"lcbf")
_SCHEMA = f"""
PRAGMA page_size = 8192;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS facts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- an erased fact's id is never given out again
    user TEXT NOT NULL, text TEXT NOT NULL, source TEXT NOT NULL, time TEXT NOT NULL,
    importance INTEGER NOT NULL, expires TEXT, standing INTEGER NOT NULL, superseded_by INTEGER,
    used REAL NOT NULL, ends REAL NOT NULL,  -- when last stated, and expiry, in seconds since 1970
    vector BLOB NOT NULL  -- of length 1, in little-endian float32
);
CREATE INDEX IF NOT EXISTS by_user ON facts (user);
CREATE INDEX IF NOT EXISTS by_text ON facts (user, text);
CREATE TABLE IF NOT EXISTS summaries (user TEXT PRIMARY KEY, text TEXT NOT NULL);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
# The ledger can rebuild the store, so nothing waits for the disk. The rest leaves no stray copy of a user's text.
_SETTINGS = (
    "PRAGMA synchronous = OFF; PRAGMA journal_mode = DELETE; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY"
)
_FACTS = "SELECT id, user, text, source, time, importance, expires, standing, superseded_by FROM facts"
_EVEN = Weights()


@dataclass(frozen=True)
class Fact:
    id: int
    user: str
    text: str
    source: str
    time: datetime
    importance: int  # 1 to 10
    expires: datetime | None
    standing: bool  # a preference that holds whatever the question
    superseded_by: int | None


class _Candidates:
    """What ranking needs of one user's facts, by rising id. It is kept in memory, as reading it is the slow part."""

    def __init__(self, dimensions: int) -> None:
        numbers = [(name, "f8") for name in ("used", "ends", "importance")]
        self.signals = np.empty(0, [("id", "i8"), *numbers, ("standing", "?")])
        self.vectors = np.empty((0, dimensions), "<f4")

    def read_new(self, database: sqlite3.Connection, user: str) -> None:
        known = len(self.signals)
        rows = database.execute(
            "SELECT id, used, ends, importance, standing, vector FROM facts"
            " WHERE user = ? AND id > ? AND superseded_by IS NULL ORDER BY id",
            (user, int(self.signals["id"][-1]) if known else 0),
        ).fetchall()
        if not rows:
            return
        vectors = np.frombuffer(b"".join([row[-1] for row in rows]), "<f4").reshape(len(rows), -1)
        self.vectors = np.concatenate([self.vectors, vectors]) if known else vectors
        self.signals = np.concatenate([self.signals, np.array([row[:-1] for row in rows], self.signals.dtype)])


class FactStore:
    """Times are always passed in, with a time zone. Threads may share a store."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._candidates: dict[str, _Candidates] = {}
        self._data_version = 0
        with self._own_errors():
            _check_header(path)
            path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(path.absolute(), isolation_level=None, check_same_thread=False)
            try:
                self._database.executescript(_SETTINGS)
                if not self._database.execute("PRAGMA user_version").fetchone()[0]:
                    self._database.executescript(_SCHEMA)
            except sqlite3.Error:
                self._database.close()
                raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._candidates.clear()
            self._database.close()

    def add(
        self,
        user: str,
        text: str,
        vector: Sequence[float],
        *,
        source: str,
        time: datetime,
        importance: int,
        expires: datetime | None = None,
        standing: bool = False,
        replaces: int | None = None,
    ) -> Fact:
        """Store a fact. `replaces` is the id of one of the same user's facts, which stays as history.

        If a live fact already has this text, that one is returned, with the later expiry and the higher importance.
        """
        if importance not in range(1, 11):
            raise InputError(f"A fact's importance must be a whole number from 1 to 10, not {importance!r}.")
        used, ends = _seconds(time), _seconds(expires) if expires else math.inf
        until = expires.isoformat() if expires else None
        with self._transaction("IMMEDIATE") as database:
            blob = self._unit(vector).tobytes()
            if replaces is not None and not self._select("id = ? AND user = ?", replaces, user):
                raise InputError(f"The user {user!r} has no fact {replaces} to replace.")
            if same := self._select("user = ? AND text = ? AND superseded_by IS NULL AND ends > ?", user, text, used):
                number = same[0].id
                database.execute(
                    "UPDATE facts SET ends = ?, expires = ? WHERE id = ? AND ends < ?", (ends, until, number, ends)
                )
                database.execute(
                    "UPDATE facts SET used = max(used, ?), importance = max(importance, ?), standing = standing OR ?"
                    " WHERE id = ?",
                    (used, importance, standing, number),
                )
                self._refresh(user, number)
            else:
                row = (user, text, source, time.isoformat(), importance, until, standing, used, ends, blob)
                inserted = database.execute("INSERT INTO facts VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, NULL, ?, ?, ?)", row)
                number = inserted.lastrowid or 0
            if replaces is not None and replaces != number:
                database.execute(
                    "UPDATE facts SET superseded_by = ? WHERE id = ? AND superseded_by IS NULL", (number, replaces)
                )
                self._refresh(user, replaces)
            return self._select("id = ?", number)[0]

    def recall(
        self,
        user: str,
        vector: Sequence[float],
        now: datetime,
        *,
        top: int = 4,
        weights: Weights = _EVEN,
        standing: bool = False,
    ) -> list[Fact]:
        """The `top` live facts, best first. With `standing`, as many standing preferences come before those."""
        if top < 0:
            raise InputError(f"The number of facts to recall must be 0 or more, not {top}.")
        with self._transaction():
            query = self._unit(vector)
            candidates = self._candidates_of(user, len(query))
            is_live = candidates.signals["ends"] > _seconds(now)
            live = {name: candidates.signals[name][is_live] for name in ("id", "used", "importance", "standing")}
            # Unlike a BLAS product, this starts no threads, and equal vectors always get equal scores.
            similarity = np.einsum("ij,j->i", candidates.vectors, query)[is_live].astype(float)
            score = scores(live["used"], live["importance"], similarity, weights)
            # An extractor may mark nearly everything as standing, so those past the bound compete with the rest.
            chosen = best(score, live["standing"] & standing, top)
            chosen += best(score, ~np.isin(np.arange(len(score)), chosen), top)
            return [self._select("id = ?", int(number))[0] for number in live["id"][chosen]]

    def facts(self, user: str | None = None) -> list[Fact]:
        """In the order they were added, the superseded and the expired included."""
        with self._transaction():
            return self._select("1") if user is None else self._select("user = ?", user)

    def summary(self, user: str) -> str:
        with self._transaction() as database:
            row = database.execute("SELECT text FROM summaries WHERE user = ?", (user,)).fetchone()
            return str(row[0]) if row else ""

    def set_summary(self, user: str, text: str) -> None:
        with self._transaction("IMMEDIATE") as database:
            database.execute("INSERT OR REPLACE INTO summaries VALUES (?, ?)", (user, text))

    def erase(self, user: str) -> None:
        """Remove every trace of a user from the file's bytes."""
        with self._transaction("IMMEDIATE") as database:
            self._candidates.pop(user, None)
            database.execute("DELETE FROM facts WHERE user = ?", (user,))
            database.execute("DELETE FROM summaries WHERE user = ?", (user,))
        with self._lock, self._own_errors():
            # Rows that moved between pages can leave copies which secure_delete misses.
            self._database.execute("VACUUM")
            # Another program may have turned the write-ahead log on since the file was opened.
            if self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise InputError(f"Another program is reading {self._path}. Close it, and erase the user again.")

    def _select(self, condition: str, *values: object) -> list[Fact]:
        rows = self._database.execute(f"{_FACTS} WHERE {condition} ORDER BY id", values)
        read = datetime.fromisoformat
        return [
            Fact(number, user, text, source, read(time), importance, expires and read(expires), bool(standing), heir)
            for number, user, text, source, time, importance, expires, standing, heir in rows
        ]

    def _candidates_of(self, user: str, dimensions: int) -> _Candidates:
        (version,) = self._database.execute("PRAGMA data_version").fetchone()
        if version != self._data_version:  # another connection wrote
            self._candidates.clear()
            self._data_version = version
        candidates = self._candidates.get(user) or _Candidates(dimensions)
        candidates.read_new(self._database, user)
        if len(candidates.signals):
            self._candidates[user] = candidates
        return candidates

    def _refresh(self, user: str, number: int) -> None:
        """Bring the copy in memory in line with a changed row. There, a superseded fact looks long expired."""
        if candidates := self._candidates.get(user):
            candidates.signals[candidates.signals["id"] == number] = self._database.execute(
                "SELECT id, used, CASE WHEN superseded_by IS NULL THEN ends ELSE ? END, importance, standing"
                " FROM facts WHERE id = ?",
                (-math.inf, number),
            ).fetchall()

    def _unit(self, vector: Sequence[float]) -> NDArray[np.float32]:
        values = np.asarray(vector, float)
        if values.ndim != 1 or not len(values) or not np.isfinite(values).all():
            raise InputError("An embedding is empty or holds something other than numbers. Try another --embedder.")
        stored = self._database.execute("SELECT length(vector) / 4 FROM facts LIMIT 1").fetchone()
        if stored and stored[0] != len(values):
            raise InputError(
                f"{self._path} holds vectors of {stored[0]} dimensions, and this one has {len(values)}. "
                "Use the embedder that filled it, or a new store."
            )
        return np.asarray(values / (np.linalg.norm(values) or 1), "<f4")

    @contextmanager
    def _transaction(self, kind: str = "DEFERRED") -> Iterator[sqlite3.Connection]:
        with self._lock, self._own_errors():
            try:
                with self._database:
                    self._database.execute(f"BEGIN {kind}")
                    yield self._database
            except BaseException:
                self._candidates.clear()  # they may hold what was just rolled back
                raise

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, UnicodeEncodeError, OverflowError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"Can't use the fact store {self._path}: {cause}.") from None


def _check_header(path: Path) -> None:
    """Read the bytes ourselves, because SQLite may write to a database merely on opening it."""
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"{path} is not a fact store. Give the path of a file.")
    with path.open("rb") as file:
        header = file.read(72)
    if not header:
        return
    magic, version, application = struct.unpack(">16s44xi4xi", header.ljust(72))
    if magic != b"SQLite format 3\0" or application != _APPLICATION_ID or version < 1:
        raise InputError(f"{path} is not a fact store. Move it, or give another path.")
    if version > FORMAT:
        raise InputError(f"{path} is a fact store of format {version}, and this lcbench reads {FORMAT}. Upgrade it.")


def _seconds(time: datetime) -> float:
    if time.utcoffset() is None:
        raise ValueError(f"{time} has no time zone")
    return time.timestamp()
