import json
from pathlib import Path

import pytest

from tests.conftest import ledger
from tests.servers.loopback import Sent

pytestmark = pytest.mark.slow

EARLY = "sim/forgetful,point=60,slope=4"


def steps(folder="run"):
    return [line["cell"]["size"] for line in ledger(folder) if line["cell"]["task"] not in ("control", "probe")]


def test_it_finds_the_crossing_without_the_rest_of_the_curve(lcbench):
    curve = lcbench(f"limit {EARLY} --out run --json").curve()
    assert 40 <= curve["crossing"]["cards"] <= 90
    assert 30 <= curve["effective"]["confirmed_cards"] <= 60
    assert curve["effective"]["limited_by"] == "recall"
    lcbench(f"sweep {EARLY} --tasks lookup --out sweep")
    assert (max(steps()) <= max(steps("sweep")), steps().count(10), steps("sweep").count(10) > 1) == (True, 1, True)


def test_resumes_with_the_same_steps_and_repeats_none(lcbench):
    line = f"limit {EARLY} --ask separately --precision 2 --out run"
    lcbench(line)
    whole, path = [record["request"] for record in ledger("run")], Path("run/requests.jsonl")
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:55]))
    for _ in range(2):
        lcbench(line)
        assert [record["request"] for record in ledger("run")] == whole


def test_a_finer_precision_extends_the_run(lcbench):
    lcbench("limit sim/cliff,point=60 --out run")
    before = steps()
    crossing = lcbench("limit sim/cliff,point=60 --out run --precision 1.1 --json").curve()["crossing"]
    assert steps()[: len(before)] == before
    assert crossing["high"] / crossing["low"] < 1.35
    assert json.loads(Path("run/run.json").read_text())["settings"]["precision"] == 1.1


def test_a_model_that_never_fails(lcbench):
    result = lcbench("limit sim/perfect --max-cards 150 --out run --json")
    assert result.curve()["effective"].items() >= {"cards": 150, "limited_by": "untested"}.items()
    assert max(steps()) == 150
    assert "--max-cards 600" in lcbench("limit sim/perfect --max-cards 150 --out run").out


@pytest.mark.parametrize("target", ["--target 0.9", "--relative-target 0.85"])
def test_a_model_that_always_fails(lcbench, target):
    curve = lcbench(f"limit sim/guessing {target} --out run --json").curve()
    assert curve["effective"].items() >= {"cards": None, "limited_by": "baseline"}.items()
    assert max(steps()) <= 25


def test_a_relative_target_finds_the_fall_of_a_weak_model(lcbench):
    curve = lcbench("limit sim/cliff,top=0.8,point=60 --relative-target 0.75 --json").curve()
    assert 40 <= curve["effective"]["cards"] <= 63
    assert 40 <= curve["crossing"]["cards"] <= 90


@pytest.mark.parametrize("cut", ["start", "refuse"])
def test_a_window_is_found_to_the_precision(lcbench, cut):
    effective = lcbench(f"limit sim/truncating,cut={cut} --json").curve()["effective"]
    assert effective["limited_by"] == "window"
    assert 4096 / 1.5 < effective["tokens"] < 4096
    assert effective["next_cards"] <= 1.5 * effective["cards"]


def test_a_window_too_small_for_any_guide(lcbench):
    effective = lcbench("limit sim/perfect,window=200 --out run --json").curve()["effective"]
    assert effective.items() >= {"cards": None, "limited_by": "window"}.items()
    assert steps() == [10]


def test_memory_that_runs_out(lcbench, ollama):
    ollama(memory_limit=4096)
    effective = lcbench("limit fake --json").curve()["effective"]
    assert effective["limited_by"] == "memory"
    assert effective["next_cards"] <= 1.5 * effective["cards"]


def test_replies_that_never_finish_blame_the_set_up(lcbench):
    assert "--max-output" in lcbench("limit sim/perfect --max-output 2", status=2).error


def test_sizes_that_keep_failing_are_left_for_the_next_sitting(lcbench, ollama):
    server = ollama()
    server.fault = lambda number: len(str(server.questions[-1])) > 9000 and Sent({"error": "broken"}, 400)
    result = lcbench("limit fake --max-cards 150 --json", status=3)
    assert 25 <= result.curve()["effective"]["cards"] < 150
    server.fault = lambda number: None
    assert lcbench("limit fake --max-cards 150 --json").curve()["effective"]["cards"] == 150


def test_a_task_with_one_answer_a_guide(lcbench):
    effective = lcbench("limit sim/cliff,point=30 --tasks count --max-cards 60 --json").curve("count")["effective"]
    assert 20 <= effective["cards"] <= 30


def test_the_budget_stops_it_and_says_so(lcbench):
    assert "Stopped at --max-time" in lcbench("limit sim/perfect --reply json --max-time 0.000001", status=3).err


@pytest.mark.parametrize(
    ("required", "status"), [("cards 45", 0), ("tokens 1800", 0), ("cards 70", 1), ("tokens 2900", 1)]
)
def test_a_required_size_is_confirmed_or_refuted(lcbench, required, status):
    lcbench(f"limit sim/cliff,point=60 --require-{required}", status=status)


def test_a_sweep_keeps_its_own_folder(lcbench):
    lcbench("sweep sim/perfect --cards 10")
    before = ledger("runs/sim-perfect")
    lcbench("limit sim/perfect --max-cards 20")
    assert ledger("runs/sim-perfect") == before


@pytest.mark.parametrize(
    "bad",
    [
        "--precision 1",
        "--precision nan",
        "--max-cards 5",
        "--max-cards 99999999",
        "--tasks lookup,count",
        "--require-cards 500 --max-cards 100",
    ],
)
def test_bad_options(lcbench, bad):
    assert lcbench(f"limit sim/perfect {bad}", status=2).error


@pytest.mark.parametrize("seed", range(3))
def test_a_model_just_above_the_target_is_not_given_a_small_limit(lcbench, seed):
    curve = lcbench(f"limit sim/plateau,top=0.91 --reply json --max-cards 100 --seed {seed} --json").curve()
    assert curve["effective"]["cards"] == 100 or "can't tell" in curve["verdict"]
