import errno
import itertools
import os
import random
import threading
from collections import Counter
from pathlib import Path

import pytest

from tests import faults
from tests.conftest import answers, column, ledger
from tests.servers.loopback import Drop, Sent

pytestmark = pytest.mark.slow

SWEEP = "sweep fake --reply json --cards 10,20 --trials 3"
LEDGER = Path("runs/fake/requests.jsonl")


def assert_complete():
    assert (len(answers()), column(answers(), "outcome"), column(answers(), "delivery")) == (84, {"correct"}, {"whole"})


@pytest.mark.skipif(os.name == "nt", reason="needs fork and SIGKILL")
def test_kills_at_random_moments(tmp_path):
    assert faults.kill_and_resume(tmp_path, kills=10) == (10, {})


def test_the_truncation_detector():
    cases = list(faults.truncation_cases(servers=30))
    assert [case for case in cases if faults.misjudged(*case[:3])] == []
    assert (
        min(Counter(said for _, said, _, _ in cases)[said] for said in ("whole", "cut", "shifted", "unverified")) >= 3
    )


def test_a_server_that_dies(lcbench, ollama):
    def die(number):
        if number == 5:
            server.stop()
            raise Drop

    server = ollama(fault=die)
    assert "ollama serve" in lcbench(SWEEP, status=3).error
    assert len(ledger()) == 4
    server.fault = lambda number: None
    with server:  # started again, at the same address
        lcbench(SWEEP)
    assert len(server.questions) == 26
    assert_complete()


def _drip():
    while True:
        threading.Event().wait(0.02)
        yield b" "


@pytest.mark.parametrize(
    ("response", "said"),
    [
        (lambda: threading.Event().wait(0.6), "no reply within"),
        (lambda: Sent(_drip()), "no reply within"),
        (lambda: Sent(itertools.repeat(b"x" * 100_000)), "ran past"),
        (lambda: Sent(b"<html>\x00\xff"), "not a JSON object"),
        (lambda: Sent({"message": 7, "prompt_eval_count": "many"}), "before it was complete"),
        (lambda: Sent({"message": {"content": "{"}, "done": False}), "before it was complete"),
        (lambda: Sent(b"\x1b[2J bad gateway", 502), "\\x1b[2J bad gateway"),
    ],
)
def test_a_server_that_hangs_or_sends_garbage(lcbench, ollama, monkeypatch, response, said):
    monkeypatch.setattr("lcbench.models.http.MAX_REPLY_BYTES", 1_000_000)
    server = ollama(fault=lambda number: response() if "How many" in str(server.questions[-1]) else None)
    timeout = 0.4 if "within" in said else 30
    assert said in lcbench("sweep fake --reply json --cards 10 --trials 1 --timeout", timeout, status=3).error
    assert [(row["outcome"], row["delivery"]) for row in answers(task="count")] == [("unscored", "failed")]
    server.fault = lambda number: None
    lcbench(SWEEP)
    assert_complete()


def test_a_server_that_fails_30_percent_of_requests(lcbench, ollama):
    server, rng = ollama(), random.Random(1)
    respond = server.respond
    server.respond = lambda seen: Sent({"error": "busy"}, 500) if rng.random() < 0.3 else respond(seen)
    lcbench(SWEEP)
    assert_complete()


def test_a_full_disk(lcbench, ollama, monkeypatch):
    server, sync = ollama(), os.fsync

    def full(file):
        if len(server.questions) >= 4:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(file)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        assert "No space left" in lcbench(SWEEP, status=3).error
    assert len(ledger()) in (3, 4)  # the line that could not be synced may have been written
    lcbench(SWEEP)
    assert_complete()


def test_a_damaged_line_in_the_middle_costs_one_request(lcbench, ollama):
    server = ollama()
    lcbench(SWEEP)
    lines = LEDGER.read_bytes().splitlines(keepends=True)
    lines[4] = lines[4][:200] + b"\x00\xff" * 20 + b"\n"
    LEDGER.write_bytes(b"".join(lines))
    assert "first at line 5" in lcbench("report runs/fake").err
    lcbench(SWEEP)
    assert len(server.questions) == 31
    assert LEDGER.read_bytes().startswith(b"".join(lines))
    assert_complete()
