"""Verdicts, remarks and the CI gate, on simulated models whose truth is known."""

import re
from itertools import count
from pathlib import Path

import pytest

import lcbench as package
from lcbench.common.errors import CheckFailed, Incomplete
from tests.conftest import answers, column
from tests.servers.loopback import Sent
from tests.servers.reader import always, answer

pytestmark = pytest.mark.slow


def remarks(result):
    return " ".join(result.json["runs"][0]["remarks"])


def test_a_simulated_model_follows_its_curve_and_says_what_it_is(lcbench):
    command = "sweep sim/point=80,correlation=0 --cards 10,80,300 --tasks lookup --trials 40 --out run"
    curve = lcbench(command, "--json").curve()
    assert [point["accuracy"] for point in curve["points"]] == pytest.approx([0.99, 0.9, 0.39], abs=0.05)
    assert curve["simulated"]
    assert lcbench(command).out.count("SIMULATED") >= 2
    assert column(answers("run"), "source") == {"SIMULATED"}


@pytest.mark.parametrize(
    ("cut", "delivery"), [("start", "cut"), ("half", "cut"), ("middle", "cut"), ("refuse", "too_long")]
)
def test_each_way_of_truncating_is_caught(lcbench, cut, delivery):
    lcbench(f"sweep sim/truncating,cut={cut} --cards 50,200 --recipe fr --out run")
    assert (column(answers("run", cards=50), "outcome"), column(answers("run", cards=200), "delivery")) == (
        {"correct"},
        {delivery},
    )


@pytest.mark.parametrize("name", ["sim/clever", "sim/slope=steep", "sim/colour=red"])
def test_an_unknown_simulated_model(lcbench, name):
    assert "sim/" in lcbench("sweep", name, status=2).error


@pytest.mark.parametrize(("cut", "where"), [("start", "from 0% to 50%"), ("middle", "from [23]0% to [78]0%")])
def test_a_block_of_failures_hints_at_a_cut_and_leaves_delivery_alone(lcbench, cut, where):
    result = lcbench(
        f"sweep sim/truncating,counts=no,cut={cut} --cards 50,200 --tasks lookup --trials 5 --out run --json"
    )
    assert "At 200 cards, lookup fails" in remarks(result)
    assert re.search(where, remarks(result))
    assert column(answers("run"), "delivery") == {"unverified"}
    assert result.curve()["effective"]["limited_by"] == "unknown"


def test_scattered_failures_give_no_hint_and_no_dip(lcbench):
    for seed in range(8):
        result = lcbench(
            f"sweep sim/top=0.7,point=40,counts=no --cards 10,20,40,80 --tasks lookup --trials 3 --json --seed {seed}"
        )
        assert "may have cut" not in remarks(result)
        assert result.curve()["middle_dip"] is None


def test_a_real_dip_is_reported(lcbench):
    result = lcbench("sweep sim/perfect,dip=0.4 --cards 30,60,90 --tasks lookup --json")
    assert result.curve()["middle_dip"] == pytest.approx({"start": 1, "middle": 0.6, "end": 1}, abs=0.15)
    assert "middle third" in remarks(result)


def test_confident_wrong_answers_are_told_from_abstentions(lcbench, ollama):
    server = ollama(
        model=lambda text: always('{"answer": null}' if len(server.questions) % 4 else '{"answer": 7}')(text)
    )
    result = lcbench("sweep fake --cards 10 --tasks lookup --ask separately --reply json-or-null --trials 2 --json")
    assert result.curve()["confident_wrong_share"] == 0.25
    assert "5 of 20 misses on lookup (25%)" in remarks(result)


def test_the_trials_that_it_asks_for_do_settle_it(lcbench):
    command = "sweep sim/perfect --cards 20 --tasks lookup --json --trials"
    first = lcbench(command, 3).curve()["effective"]
    assert not first["confirmed"]
    assert not lcbench(command, 2 + first["more_trials"]).curve()["effective"]["confirmed"]
    assert lcbench(command, 3 + first["more_trials"]).curve()["effective"]["confirmed"]


@pytest.mark.parametrize(
    ("command", "required", "status"),
    [
        ("sim/perfect --tokens 8k --trials 8", "--require-tokens 8k", 0),
        ("sim/perfect --cards 100 --trials 3", "--require-cards 100", 3),
        ("sim/cliff,point=70 --cards 50,100 --trials 3", "--require-tokens 4000", 1),
        ("sim/plateau,top=0.72 --cards 50 --trials 9 --relative-target 0.85", "--require-cards 50", 3),
    ],
)
def test_the_gate_of_a_sweep_and_of_its_report(lcbench, command, required, status):
    lcbench(f"sweep {command} {required} --out run", status=status)
    assert " old, from 20" in lcbench(f"report run {required}", status=status).err


def test_a_stored_run_passes_only_if_it_finished_or_is_too_old_to_tell(lcbench):
    lcbench("sweep sim/perfect --cards 10 --trials 8 --tasks lookup --out run")
    assert "reliable" in lcbench("runs run").out
    Path("run/run.status").write_text("unfinished\n")
    assert "reliable" not in lcbench("runs run").out
    assert "unfinished" in lcbench("report run --require-cards 10", status=3).error
    Path("run/run.status").unlink()
    lcbench("report run --require-cards 10")


def test_a_function_that_raises_on_three_in_ten_does_not_pass():
    calls = count()

    def answer(documents, question):
        if next(calls) % 10 < 3:
            raise KeyError("no such row")
        return next(card for card in documents if card.split()[1].rstrip(":") in question)

    with pytest.raises(Incomplete):
        package.sweep(answer, cards=[10], trials=20, tasks="lookup", out="run")
    with pytest.raises(CheckFailed, match="60 of 200 questions got no answer"):
        package.report("run", require_cards=10)


def test_the_commonest_answer_of_a_catalog_earns_nothing():
    rows = (f"P{number:04},{24 if number % 25 == 0 else 12}" for number in range(200))
    Path("shop.csv").write_text("\n".join(["sku,months", *rows]))
    with pytest.raises(Incomplete, match="guessing"):
        package.sweep(
            lambda documents, question: "12",
            guide="shop.csv",
            cards=[200],
            trials=20,
            tasks="lookup",
            require_cards=200,
        )


def test_the_words_of_a_search_that_overshoots(lcbench):
    curve = lcbench("limit sim/forgetful --seed 13 --json").curve()
    confirmed = curve["effective"]["confirmed_cards"]
    assert confirmed <= 300
    assert re.match(rf"Reliable up to [\d,]+ tokens \({confirmed} cards\)", curve["verdict"])


def test_larger_guides_cannot_vouch_for_one_that_was_refused(lcbench, ollama):
    refusal = Sent({"error": "the input length exceeds the context length"}, 400)
    ollama(fault=lambda number: refusal if number == 1 else None)
    command = "sweep fake --reply json --cards 20,40 --trials 9 --tasks lookup --num-ctx 4096 --require-cards 20 --json"
    assert lcbench(command, status=1).curve()["effective"]["cards"] is None


def test_a_task_with_few_answers_can_still_fail_the_gate(lcbench, ollama):
    ollama(model=lambda text: '{"count": 99}' if "How many" in text else answer(text))
    assert "on count" in lcbench("sweep fake --cards 20 --trials 9 --require-cards 20", status=1).error


def test_a_gateway_that_gave_up_says_nothing_of_the_window(lcbench, ollama):
    ollama(fault=lambda number: Sent({"error": "upstream took too long"}, 504) if number > 1 else None)
    curve = lcbench("sweep fake --reply json --cards 10,20 --trials 1 --tasks lookup --json", status=3).curve()
    assert column(answers(cards=20), "delivery") == {"failed"}
    assert "at 20 cards too few answers" in curve["verdict"]


def test_a_summary_says_at_which_target_it_was_graded(lcbench):
    lcbench("sweep sim/perfect --cards 10 --out run")
    (run,) = lcbench("report run --target 0.5 --json").json["runs"]
    assert run["target"] == 0.5
    assert "These verdicts are at a target of 50%, and the run was made with 90%." in run["remarks"]


def test_replies_that_cannot_be_read_are_no_limit_of_the_context():
    def answer(documents, question):
        card = next(card for card in documents if card.split()[1].rstrip(":") in question)
        return card if len(documents) < 50 else "Please see the guide."

    (curve,) = package.sweep(answer, cards=[10, 50], tasks="lookup").summary["curves"]
    assert curve["effective"]["limited_by"] == "unreadable"
    assert "no limit of the context" in curve["verdict"]
    assert curve["crossing"] is None
