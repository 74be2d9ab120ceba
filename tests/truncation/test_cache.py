"""`doctor --cache` raises the alarm on another prompt's value, and on nothing else."""

import random
import threading

import pytest

from tests.servers.reader import answer

pytestmark = pytest.mark.slow

DOCTOR = "doctor fake --num-ctx 8192 --tokens 1200 --cache --json"


def test_a_sound_cache(lcbench, ollama):
    ollama()
    found = lcbench(DOCTOR).json["cache"]
    assert (found["requests"], found["own_values"], found["leaks"], found["cache_hit"]) == (24, 24, [], True)
    assert "That proves little" in lcbench(DOCTOR.removesuffix(" --json")).out


def test_a_server_that_counts_only_new_tokens_shows_its_hits(lcbench, ollama):
    ollama(counts="uncached")
    assert lcbench(DOCTOR, status=None).json["cache"]["cache_hit"] is True


def test_a_cache_that_matches_on_the_start_alone(lcbench, ollama):
    cached = {}

    def stale(text):
        guide, _, question = text.rpartition("\n\n")
        return answer(f"{cached.setdefault(guide[:500], guide)}\n\n{question}")

    ollama(model=stale)
    result = lcbench(DOCTOR, status=1)
    assert {leak["phase"] for leak in result.json["cache"]["leaks"]} == {"in turn", "at once"}
    assert "ANSWERS CAME FROM ANOTHER PROMPT" in result.error


def test_slots_that_mix_under_concurrency(lcbench, ollama):
    latest = []

    def mixed(text):
        latest.append(text)
        threading.Event().wait(0.05)
        return answer(latest[-1])

    ollama(model=mixed)
    assert {leak["phase"] for leak in lcbench(DOCTOR, status=1).json["cache"]["leaks"]} == {"at once"}


@pytest.mark.parametrize("guess", [lambda: random.choice([3, 6, 12, 24]), lambda: random.randrange(10**8, 10**9)])
def test_a_guess_is_no_alarm(lcbench, ollama, guess):
    ollama(model=lambda text: f"It is {guess()} months.")
    assert "That proves nothing" in lcbench(DOCTOR.removesuffix(" --json")).out
