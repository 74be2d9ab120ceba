import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.conftest import answers, column, ledger
from tests.servers.compatible import FakeCompatible
from tests.servers.loopback import Sent

pytestmark = pytest.mark.slow

SWEEP = "sweep fake --reply json --cards 10,20 --trials 2"
# A job in the background inherits a SIGINT that is ignored, which a terminal's program doesn't.
PROGRAM = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); import lcbench.__main__"
LEDGER = Path("runs/fake/requests.jsonl")


def test_a_finished_run_sends_nothing_and_more_extends_it(lcbench, ollama):
    server = ollama()
    lcbench(SWEEP)
    before = LEDGER.read_bytes()
    lcbench(SWEEP)
    assert len(server.questions) == 8
    lcbench("sweep fake --reply json --cards 20,30 --trials 10")
    assert len(server.questions) == len({record["request"] for record in ledger()}) == 44
    assert LEDGER.read_bytes().startswith(before)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize(("how", "status"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_resumes_after_a_signal_and_admits_one_writer(lcbench, ollama, how, status):
    reached, release = threading.Event(), threading.Event()

    def hold_the_fourth(number):
        if number == 4:
            reached.set()
            release.wait(60)

    server = ollama(fault=hold_the_fourth)
    with subprocess.Popen([sys.executable, "-c", PROGRAM, *SWEEP.split()], stderr=subprocess.PIPE) as process:
        try:
            assert reached.wait(60)
            assert len(ledger()) == 3
            assert "Another process" in lcbench(SWEEP, status=2).error
        finally:
            process.send_signal(getattr(signal, how))
        assert b"Traceback" not in process.communicate()[1]
    release.set()
    assert process.returncode == status
    lcbench(SWEEP)
    assert (len(ledger()), len(server.questions)) == (8, 9)


@pytest.mark.parametrize(("lost", "resent"), [(1, 0), (40, 1)])
def test_a_torn_last_line(lcbench, ollama, lost, resent):
    server = ollama()
    lcbench(SWEEP)
    LEDGER.write_bytes(LEDGER.read_bytes()[:-lost])
    lcbench("sweep fake --reply json --cards 10,20,30 --trials 2")
    assert (len(ledger()), len(server.questions)) == (12, 12 + resent)


def test_failed_requests_are_unscored_and_then_retried(lcbench, ollama):
    server = ollama(fault=lambda number: Sent({"error": "bad weights"}, 400) if number == 3 else None)
    assert "bad weights" in lcbench(SWEEP, status=3).error
    assert column(answers(delivery="failed"), "outcome") == {"unscored"}
    lcbench(SWEEP)
    assert (len(server.questions), len(answers()), column(answers(), "outcome")) == (9, 44, {"correct"})


@pytest.mark.parametrize(
    ("before", "change", "said"),
    [
        ({}, {"digest": "def"}, "model digest"),
        ({}, {"version": "0.25.0"}, "server version"),
        ({}, {"default_window": 8192}, "loaded window"),
        ({"tells_window": False}, {"default_window": 8192}, "loaded window"),
        ({}, "--seed 1", "--seed"),
        ({}, "--ask separately", "--ask"),
        ({}, "--recipe fr", "guide"),
    ],
)
def test_unlike_answers_never_share_a_folder(lcbench, ollama, before, change, said):
    server = ollama(**before)
    command = "sweep fake --reply json --cards 10 --trials 1 --num-ctx server"
    lcbench(command)
    first = LEDGER.read_bytes()
    if isinstance(change, str):
        command += f" {change}"
    else:
        vars(server).update(change)
    assert said in lcbench(command, "--out", "runs/fake", status=2).error
    assert said in lcbench(command, status=None).err
    assert LEDGER.read_bytes() == first
    assert ledger("runs/fake--2")


def test_fresh_deletes_nothing_and_is_what_resumes(lcbench, ollama):
    ollama()
    lcbench(SWEEP)
    lcbench(SWEEP, "--fresh")
    lcbench("sweep fake --reply json --cards 30 --trials 1")
    assert (len(ledger()), len(ledger("runs/fake--2"))) == (8, 10)
    lcbench("sweep fake --reply json --cards 30 --trials 1 --fresh --out runs/fake")
    assert (len(ledger()), len(ledger("runs/fake.old1"))) == (2, 8)
    assert "Product LF-" in lcbench("show runs/fake.old1 --request count-full-20-2-1").out


@pytest.mark.parametrize("command", ["report runs/fake", "show runs/fake", SWEEP, f"{SWEEP} --out runs/fake"])
def test_a_newer_format_is_refused_and_left_alone(lcbench, ollama, command):
    ollama()
    lcbench(SWEEP)
    Path("runs/fake/run.json").write_text(json.dumps({"format": 3}))
    LEDGER.write_text('{"something": "new"')
    assert "Upgrade lcbench" in lcbench(command, status=2).error
    assert LEDGER.read_text() == '{"something": "new"'


def test_a_mended_server_that_tells_no_window_gets_a_new_run(lcbench, serve):
    server = serve(FakeCompatible("bare", "fake", window=1024, key=None))
    command = f"sweep openai/fake,url={server.url}/v1 --reply json --cards 10,50 --trials 1"
    lcbench(command)
    assert "Resuming" in lcbench(command).err
    server.window, (first,) = 8192, Path("runs").iterdir()
    assert "now takes a prompt" in lcbench(command, "--out", first, status=2).error
    lcbench(command)
    assert [column(answers(run), "delivery") for run in (first, f"{first}--2")] == [
        {"unverified", "cut"},
        {"unverified"},
    ]
