from pathlib import Path

import pytest

from lcbench.runner.progress import Progress


@pytest.fixture
def steps(monkeypatch):
    """For each reply: its work, and the work that was expected beyond its own guide."""
    seen = []
    monkeypatch.setattr(Progress, "advance", lambda self, work, place: seen.append((work, self.to_come)))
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
    (cold, _), (warm, _) = steps
    assert cold - warm == pytest.approx(100)
