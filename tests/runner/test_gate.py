"""A gate measures the deployment as it is now."""

from pathlib import Path

import pytest

from lcbench.tasks import reply_format
from tests.conftest import ledger
from tests.servers.loopback import Sent
from tests.servers.reader import fails_from

SWEEP = "sweep fake --reply json --tasks lookup --cards 20 --trials 8"
GATE = f"{SWEEP} --require-cards 20"


@pytest.mark.parametrize("out", ["", "--out run"])
@pytest.mark.parametrize("command", [GATE, "limit fake --reply json --max-cards 20 --require-cards 20"])
def test_a_pass_is_not_repeated_after_the_server_broke(lcbench, ollama, command, out):
    server = ollama()
    lcbench(f"{command} {out}")
    server.model = fails_from(1)
    lcbench(f"{command} {out}", status=1)
    assert len(list(Path().rglob("requests.jsonl"))) == 2


def test_it_resumes_its_own_interrupted_run(lcbench, ollama):
    server = ollama(fault=lambda number: number > 4 and Sent({"error": "no"}, 400))
    lcbench(GATE, status=3)
    server.fault, sent = lambda number: None, len(server.questions)
    lcbench(GATE)
    assert len(server.questions) == sent + 4


def test_it_does_not_resume_a_run_that_holds_older_answers(lcbench, ollama):
    server = ollama()
    lcbench(GATE)
    server.fault = lambda number: Sent({"error": "no"}, 400)
    lcbench(f"{SWEEP} --trials 9", status=3)
    server.fault, server.model = lambda number: None, fails_from(1)
    lcbench(GATE, status=1)


def test_its_quote_is_for_a_whole_new_run(lcbench, ollama):
    ollama()
    lcbench(GATE)
    assert [lcbench(f"{line} --dry-run --json").json["models"][0]["requests"] for line in (SWEEP, GATE)] == [0, 8]


@pytest.mark.parametrize("sizes", ["--tokens 8k --require-tokens 8k", "--cards 20,40 --require-cards 30"])
def test_without_trials_it_asks_until_the_requirement_is_settled(lcbench, sizes):
    lcbench(f"sweep sim/perfect {sizes} --out run")
    lcbench(f"sweep sim/perfect {sizes} --trials 3", status=3)
    assert max(record["cell"]["trial"] for record in ledger("run")) < 15


@pytest.mark.parametrize("sentence", ["sentence", "lines", "json", "null"])
def test_a_run_is_not_extended_in_another_wording(lcbench, monkeypatch, sentence):
    sweep = "sweep sim/perfect --reply plain --trials 1 --out run --cards"
    lcbench(sweep, 10)
    monkeypatch.setitem(reply_format.sentences_in("en"), sentence, "Be brief: {form}.")
    assert "its wording has changed" in lcbench(sweep, 20, status=2).error
