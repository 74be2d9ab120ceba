from pathlib import Path

import pytest

from lcbench.runner.progress import Progress


@pytest.fixture
def steps(monkeypatch):
    """For each reply: the cards that it was expected to read, and those that were expected after its batch."""
    seen = []
    monkeypatch.setattr(
        Progress,
        "advance",
        lambda self, record, place: seen.append((self._waiting[record.request][1], self._to_come[1])),
    )
    return seen


@pytest.mark.parametrize(("window", "counted"), [(8192, False), (131_072, True)])
def test_the_time_left_counts_only_guides_that_fit_the_window(lcbench, ollama, steps, window, counted):
    ollama(advertised=window)
    lcbench("sweep fake --tasks lookup --cards 10,20,800 --trials 2")
    assert (max(to_come for _, to_come in steps) > 800) == counted


def test_the_first_request_after_resuming_is_expected_to_read_the_guide(lcbench, ollama, steps):
    ollama()
    sweep = "sweep fake --tasks lookup --cards 100 --trials 1 --reply json --ask separately"
    lcbench(sweep)
    ledger = Path("runs/fake/requests.jsonl")
    ledger.write_bytes(b"".join(ledger.read_bytes().splitlines(keepends=True)[:-2]))
    steps.clear()
    lcbench(sweep)
    assert [cards for cards, _ in steps] == [100, 0]


def test_a_dry_run_gives_a_time_once_a_speed_is_known(lcbench, ollama, monkeypatch):
    server = ollama()
    monkeypatch.setattr("lcbench.runner.client.monotonic", lambda: server.tokens_read / 100)
    sweep = "sweep fake --tasks lookup --reply plain --ask separately --trials 2 --cards"
    assert lcbench(sweep, "10,40", "--dry-run", "--json").json["models"][0]["seconds"] is None
    lcbench(sweep, "10,20,40")
    larger, before = [sweep, "150,300", "--seed", 1], server.tokens_read
    (quote,) = lcbench(*larger, "--dry-run", "--json").json["models"]
    assert "at the speed of its earlier answers" in lcbench(*larger, "--dry-run").out
    lcbench(*larger)
    assert quote["seconds"] == pytest.approx((server.tokens_read - before) / 100, rel=0.2)
