"""Ways in which harm could hide from a comparison."""

import json
import math

import pytest

from lcbench.analysis.probability import chance_of_truth
from lcbench.models.base import Reply, TokenChoice
from lcbench.parsing import AnswerKind
from lcbench.tasks.base import Question
from tests.servers.loopback import Sent
from tests.servers.ollama import FakeOllama
from tests.servers.reader import answer

pytestmark = pytest.mark.slow

LOOKUPS = "--reply json --tasks lookup"


@pytest.fixture(autouse=True)
def _no_figure(monkeypatch):
    monkeypatch.setattr("lcbench.report.figures.change.change_png", lambda *arguments: b"")


def test_an_answer_that_is_on_no_list_counts_against_the_truth():
    top = [(token, math.log(share)) for token, share in (("9", 0.9), ("3", 0.08), ("6", 0.02))]
    reply = Reply("9", logprobs=[TokenChoice(*top[0], top)])
    question = Question("LF-1", "3", AnswerKind("number", "warranty"), 0.5, choices=("3", "6"))
    assert chance_of_truth(reply, question, "9").estimate == pytest.approx(0.08)


@pytest.mark.parametrize(("trials", "status"), [(1, 3), (5, 1)])
def test_easy_sizes_do_not_hide_a_hard_one(lcbench, trials, status):
    sweep = f"sweep sim/perfect sim/cliff,point=50 {LOOKUPS} --out both"
    lcbench(f"{sweep} --cards 10,15,20,25 --trials 25")
    lcbench(f"{sweep} --cards 100 --trials {trials}")
    assert (
        " at 100 cards" in lcbench("compare both/sim-perfect both/sim-cliff-point-50", status=status).out.split("\n")[0]
    )


def test_a_candidate_that_never_reached_a_size_does_not_pass(lcbench):
    lcbench(f"sweep sim/perfect {LOOKUPS} --cards 10,25 --trials 40 --out old")
    lcbench(f"sweep sim/perfect {LOOKUPS} --cards 10 --trials 40 --out new")
    assert "has no answers for lookup at 25 cards" in lcbench("compare old new", status=3).out
    assert "No worse" in lcbench("compare old new --cards 10").out


def test_runs_with_other_questions_are_refused(lcbench):
    for notices in (4, 8):
        lcbench(f"sweep sim/perfect --cards 30 --reply json --tasks ordinal --notices {notices} --out {notices}")
    assert "their --notices differ" in lcbench("compare 4 8", status=2).error


def test_an_earlier_task_stays_out_of_a_resumed_comparison(lcbench, serve):
    def miscounts(text):
        return json.dumps({"count": 99}) if "ship from" in text.rpartition("\n\n")[2] else answer(text)

    new = FakeOllama(model=miscounts, fault=lambda number: number >= 27 and Sent({"error": "busy"}, 503))
    sides = f"fake,url={serve(FakeOllama()).url},label=old fake,url={serve(new).url},label=new"
    lcbench(f"compare {sides} --cards 10 --reply json", status=3)
    new.fault = lambda number: None
    found = lcbench(f"compare {sides} --cards 10 --reply json --tasks count --json", status=1).json
    assert found["candidate"]["accuracy"] == 0
