import math
import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pytest

from lcbench.common.errors import InputError
from lcbench.conversation.ranking import Weights, scores
from lcbench.conversation.store import FactStore

PATH = Path("store/facts.sqlite")
START = datetime(2026, 3, 2, 9, tzinfo=UTC)
EAST, NORTH = [1, 0], [0, 1]
RELEVANCE = Weights(0, 0, 1)


def at(hours):
    return START + timedelta(hours=hours)


@pytest.fixture
def store():
    with FactStore(PATH) as opened:
        yield opened


def add(store, text, vector=EAST, user="ana", hour=0, importance=5, **more):
    return store.add(user, text, vector, source="user", time=at(hour), importance=importance, **more)


def recall(store, vector=EAST, user="ana", hour=100, **more):
    return [fact.text for fact in store.recall(user, vector, at(hour), **more)]


def on_disk():
    return {path.name: path.read_bytes() for path in PATH.parent.iterdir()}


def test_a_fact_survives_reopening_as_it_was_given():
    user, text = "x' OR '1'='1", "é\0'); DROP TABLE facts; --"
    time = datetime(2026, 3, 6, 0, 30, 0, 7, tzinfo=timezone(timedelta(hours=2)))
    with FactStore(PATH) as store:
        add(store, "another's")
        fact = store.add(user, text, EAST, source="tool", time=time, importance=9, expires=at(500), standing=True)
        store.set_summary(user, text)
    with FactStore(PATH) as store:
        assert store.facts(user) == store.recall(user, EAST, at(200)) == [fact]
        assert (store.summary(user), store.summary("ana"), len(store.facts())) == (text, "", 2)
    assert (fact.text, fact.source, fact.importance, fact.expires, fact.standing) == (text, "tool", 9, at(500), True)
    assert fact.time.isoformat() == time.isoformat()


@pytest.mark.parametrize(
    ("weights", "best"),
    [(Weights(1, 0, 0), "new"), (Weights(0, 1, 0), "vital"), (RELEVANCE, "near"), (Weights(), "fair")],
)
def test_weights_choose_the_signal(store, weights, best):
    add(store, "near", [0.01, 0], importance=1)
    add(store, "vital", NORTH, importance=10)
    add(store, "new", NORTH, hour=50, importance=1)
    add(store, "fair", [30, 20], hour=40, importance=7)
    assert recall(store, weights=weights, top=1) == [best]


def test_a_signal_counts_the_same_whatever_its_range():
    used, importance, similarity = np.zeros(3), np.array([1.0, 10, 4]), np.array([0.502, 0.5, 0.5019])
    assert scores(used, importance, similarity, Weights(1, 3, 2)) == pytest.approx([2, 3, 2.9])


def test_ties_go_to_the_fact_added_last(store):
    vector = np.random.default_rng(0).normal(size=383).tolist()
    for number in range(37):
        add(store, str(number), vector)
    assert recall(store, vector[::-1]) == ["36", "35", "34", "33"]


def test_only_stating_it_again_renews_a_fact(store):
    add(store, "old")
    add(store, "new", NORTH, hour=5)
    before = on_disk()
    assert recall(store, weights=RELEVANCE, top=1) == ["old"]
    assert on_disk() == before
    assert recall(store, weights=Weights(1, 0, 0)) == ["new", "old"]
    add(store, "old", hour=9)
    assert recall(store, weights=Weights(1, 0, 0), hour=10**6) == ["old", "new"]


def test_a_replaced_fact_stays_as_history(store):
    lyon = add(store, "Lyon")
    assert recall(store) == ["Lyon"]
    nantes = add(store, "Nantes", replaces=lyon.id)
    assert recall(store) == ["Nantes"]
    back = add(store, "Lyon", replaces=nantes.id)
    add(store, "Brest", replaces=lyon.id)
    assert [fact.superseded_by for fact in store.facts()] == [nantes.id, back.id, None, None]


def test_users_are_apart(store):
    hers = add(store, "Lyon")
    assert recall(store, user="bob") == []
    for number in (hers.id, 99):
        with pytest.raises(InputError, match="no fact"):
            add(store, "Nantes", user="bob", replaces=number)
    assert store.facts() == [hers]
    assert add(store, "Lyon", user="bob").id != hers.id


def test_the_same_live_text_is_stored_once(store):
    first, other = add(store, "Lyon", expires=at(5)), add(store, "Nantes")
    assert add(store, "Lyon", hour=1, expires=at(2), replaces=first.id) == first
    again = add(store, "Lyon", hour=1, importance=8, expires=at(9), standing=True, replaces=other.id)
    assert (again.id, again.importance, again.expires, again.standing) == (first.id, 8, at(9), True)
    assert (recall(store, hour=8.99), recall(store, hour=9)) == (["Lyon"], [])
    assert add(store, "Lyon", hour=9).id != first.id


def test_standing_preferences_come_on_top(store):
    add(store, "far", NORTH, standing=True)
    add(store, "over", standing=True, expires=at(1))
    add(store, "plain", [1, 1])
    add(store, "near", standing=True)
    add(store, "spare", [1, 2])
    assert recall(store, top=1) == ["near"]
    assert recall(store, top=1, standing=True) == ["near", "plain"]
    assert recall(store, top=2, standing=True) == ["near", "far", "plain", "spare"]


def test_a_store_in_use_recalls_what_a_fresh_one_does(store):
    rng = random.Random(1)
    with FactStore(PATH) as other:
        for hour in range(250):
            user, vector = rng.choice(["ana", "bob"]), [rng.gauss(0, 1) for _ in range(3)]
            writer, known, draw = other if rng.random() < 0.05 else store, store.facts(user), rng.random()
            if draw < 0.03:
                writer.erase(user)
            else:
                replaces = rng.choice(known).id if known and draw < 0.5 else None
                more = {"expires": rng.choice([None, at(hour + 9)]), "standing": draw > 0.9, "replaces": replaces}
                add(writer, str(rng.randrange(20)), vector, user, hour, rng.randint(1, 10), **more)
            with FactStore(PATH) as fresh:
                asked = {"vector": vector, "user": user, "hour": hour, "top": 9, "standing": True}
                assert recall(store, **asked) == recall(fresh, **asked)


def test_threads_share_a_store(store):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: (add(store, str(number % 20)), recall(store)), range(80)))
    assert len(store.facts()) == 20


@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_erasing_leaves_nothing_in_the_bytes(store, journal):
    rng = random.Random(2)
    marked = [0.6, 0.8, *[0] * 3000]  # longer than a page
    plain = marked[::-1][:-2] + NORTH
    with closing(sqlite3.connect(PATH)) as browser:
        browser.execute(f"PRAGMA journal_mode = {journal}").fetchall()
        fact = None
        for number in range(60):
            text = f"{number} " + "SECRET " * rng.choice([1, 50, 5000])
            fact = add(store, text, marked, "zenobia", replaces=fact.id if number % 2 else None)
            store.set_summary("zenobia", f"GIST{number} " * rng.choice([1, 4000]))
            add(store, f"kept {number}", plain)
        store.set_summary("ana", "kept")
        kept = store.facts("ana")
        assert recall(store, marked, "zenobia")
        traces = [b"zenobia", b"SECRET", b"GIST", np.array(marked[:3], "<f4").tobytes()]
        assert all(trace in b"".join(on_disk().values()) for trace in traces)
        store.erase("zenobia")
        assert [trace for trace in traces if trace in b"".join(on_disk().values())] == []
    assert recall(store, marked, "zenobia") == []
    assert (store.facts(), store.summary("ana"), store.summary("zenobia")) == (kept, "kept", "")


@pytest.mark.parametrize(
    ("kind", "message"),
    [("newer", "format 2"), ("foreign", "not a fact store"), ("text", "not a fact store"), ("cut", "malformed")],
)
def test_a_file_that_cannot_be_read_is_left_alone(kind, message):
    FactStore(PATH).close()
    if kind in ("text", "cut"):
        PATH.write_bytes(b"x" if kind == "text" else PATH.read_bytes()[:9000])
    else:
        with closing(sqlite3.connect(PATH)) as database:
            database.execute("PRAGMA journal_mode = WAL")
            database.execute("PRAGMA user_version = 2" if kind == "newer" else "PRAGMA application_id = 0")
    before = on_disk()
    with pytest.raises(InputError, match=message) as raised:
        FactStore(PATH)
    assert "\n" not in str(raised.value)
    assert on_disk() == before


def test_bad_values_are_refused(store):
    kept = [add(store, "zero", [0, 0])]
    for message, attempt in [
        ("2 dimensions, and this one has 3", lambda: add(store, "a", [1, 2, 3], "bob")),
        ("2 dimensions, and this one has 1", lambda: recall(store, [1])),
        ("embedding", lambda: add(store, "a", [math.nan, 1])),
        ("embedding", lambda: add(store, "a", [])),
        ("importance", lambda: add(store, "a", importance=11)),
        ("surrogates", lambda: add(store, "\ud800")),
        ("0 or more", lambda: recall(store, top=-1)),
        ("Weights", lambda: Weights(0, 0, 0)),
        ("Weights", lambda: Weights(math.nan)),
        ("not a fact store", lambda: FactStore(PATH.parent)),
        ("Can't use", lambda: FactStore(PATH / "below")),
    ]:
        with pytest.raises(InputError, match=message):
            attempt()
    with pytest.raises(ValueError, match="time zone"):
        store.recall("ana", EAST, datetime(2026, 3, 2))
    assert store.facts() == store.recall("ana", EAST, START) == kept
