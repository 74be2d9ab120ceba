"""The exit status of `--require-cards` and `--require-tokens`, and the decision, from graded requests alone."""

from dataclasses import replace

import pytest

from lcbench.analysis.decision import decide
from lcbench.analysis.gate import enforce
from lcbench.common.errors import LcbenchError
from lcbench.spec import Target
from tests.graded import curve, guides, run_of

PERFECT = [10] * 8
FLAWLESS = curve({50: PERFECT, 100: PERFECT})
CLIFF = curve({50: [10] * 3, 100: [1, 2, 1]})
RELATIVE = Target(0.85, relative=True)


def gate(*runs, cards=None, tokens=None):
    try:
        enforce(runs, cards, tokens)
    except LcbenchError as error:
        return error.exit_status, str(error)
    return 0, ""


@pytest.mark.parametrize(
    ("requests", "required", "status", "words"),
    [
        (FLAWLESS, {"cards": 100}, 0, ""),
        (FLAWLESS, {"cards": 70, "tokens": 4000}, 0, ""),
        (FLAWLESS, {"cards": 200}, 3, "Add a size of 200 cards"),
        (FLAWLESS, {"tokens": 4001}, 3, "Add a size of 4,001 tokens"),
        (guides(100, 10, 10, 10), {"cards": 100}, 3, "Add --trials"),
        (guides(100, 9, 8, 8), {"cards": 100}, 3, "Add --trials"),
        (guides(20, *[8, 9] * 75), {"cards": 20}, 1, "clearly under the target of 90%"),
        (CLIFF, {"cards": 100}, 1, "at 100 cards"),
        (CLIFF, {"cards": 400}, 1, "at 100 cards"),
        (CLIFF, {"tokens": 3900}, 1, "at 100 cards"),
        (CLIFF, {"cards": 60}, 3, "not confirmed"),
        (CLIFF, {"cards": 60, "tokens": 4000}, 1, "--require-tokens 4000 is missed"),
        (guides(200, 10, delivery="cut"), {"cards": 200}, 1, "the window runs out at 200 cards"),
        ([*guides(50, 0, 0), *guides(99, 0, miss="memory")], {"cards": 200}, 1, "the memory runs out at 99 cards"),
        (guides(50, *[6] * 20, miss="refused"), {"cards": 50}, 1, "80 of 200 questions got no answer"),
        (guides(50, *[7] * 20, miss="raised"), {"cards": 50}, 1, "got no answer"),
        (guides(50, *[7] * 20, miss="timed out"), {"cards": 50}, 1, "got no answer"),
        (guides(50, *[7] * 40, miss="outage"), {"cards": 50}, 3, "unfinished"),
        (guides(50, *[0] * 8, miss="unreadable"), {"cards": 50}, 3, "can't read"),
        (guides(50, *[10, 10, 9, 10, 9] * 6, floor=0.96), {"cards": 50}, 3, "guessing"),
        ([], {"cards": 50}, 3, "no answers"),
    ],
)
def test_it_passes_only_on_a_confirmed_result(requests, required, status, words):
    found, message = gate(run_of(requests), **required)
    assert found == status
    assert words in message


def test_an_unfinished_run_can_fail_but_not_pass():
    assert gate(replace(run_of(FLAWLESS), finished=False), cards=50)[0] == 3
    assert gate(run_of(FLAWLESS, stopped="budget"), cards=50)[0] == 3
    assert gate(replace(run_of(CLIFF), finished=False), cards=100)[0] == 1


def test_a_size_counts_as_the_tokens_that_it_was_made_for():
    run = run_of(guides(190, *PERFECT), cards_for_tokens={"8192 for lookup": 190})
    assert [gate(run, tokens=tokens)[0] for tokens in (7000, 8000, 8192, 8193)] == [0, 0, 0, 3]


@pytest.mark.parametrize(
    ("other", "status"),
    [
        (guides(100, 2, 2, 1, of=2, task="count"), 0),
        (guides(100, 0, 0, 0, of=1, task="count"), 1),
        (guides(100, 0, 0, 0, of=1, task="count", miss="refused"), 1),
        (guides(100, 0, of=1, task="count", miss="too long"), 1),
        (guides(100, 0, 0, 0, of=1, task="count", miss="unreadable"), 3),
        (guides(100, 1, 1, 0, of=1, task="count", miss="outage"), 3),
        (guides(100, *[1] * 10, of=1, task="count"), 3),
        (guides(100, 2, 2, 2, of=2, task="chain"), 3),
        (guides(100, 0, 0, 0, of=2, task="chain"), 1),
        (guides(50, *PERFECT, task="chain"), 3),
        (guides(100, 3, 4, 3, strategy="retrieve"), 1),
    ],
)
def test_every_task_and_strategy_is_checked_but_a_thin_count(other, status, capsys):
    assert gate(run_of([*FLAWLESS, *other]), cards=100)[0] == status
    assert ("Not checked, for too few answers: count." in capsys.readouterr().err) == (status == 0)


def test_a_thin_count_alone_passes_nothing():
    assert gate(run_of(guides(100, 4, 4, 4, of=4, task="count")), cards=100)[0] == 3


def test_a_relative_target_needs_two_sizes():
    assert gate(run_of(guides(50, *[7] * 40), RELATIVE), cards=50)[0] == 3
    assert gate(run_of(curve({10: PERFECT * 3, 50: [7] * 24}), RELATIVE), cards=50)[0] == 1
    assert gate(run_of(FLAWLESS, RELATIVE), cards=100)[0] == 0


def test_stored_runs_are_said_to_be_old(capsys):
    enforce([run_of(FLAWLESS)], 100, None, stored=True)
    assert " old, from 2026-01-02." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("requests", "status", "words"),
    [
        (guides(100, *PERFECT), "confirmed", "meets the target"),
        (guides(100, 10, 10, 10), "estimated", "--require-cards 100"),
        (guides(100, 9, 8, 8), "unclear", "no decision yet"),
        (guides(200, *PERFECT), "not tested", "--cards 100"),
        (guides(100, *[6] * 8, miss="refused"), "misses", "Every tested option fails"),
        (guides(100, 10, delivery="cut"), "loses text", "Every tested option fails"),
        (guides(100, 0, miss="not sent"), "doesn't fit", "Every tested option fails"),
        (guides(100, *[10] * 8, floor=0.96), "unclear", "no decision yet"),
    ],
)
def test_only_a_confirmed_option_is_chosen(requests, status, words):
    decision = decide([run_of(requests)], 100, None, [])
    assert decision.options[0].results[0].status == status
    assert words in decision.sentence
    assert bool(decision.choice) == ("meets" in decision.sentence) == (status == "confirmed")


def test_a_thin_count_can_only_rule_an_option_out():
    right, wrong = (run_of([*FLAWLESS, *guides(100, n, n, n, of=4, task="count")]) for n in (4, 0))
    assert "leaves out count" in decide([right], 100, None, []).sentence
    assert decide([right], 100, None, ["lookup", "count"]).choice is None
    assert decide([wrong], 100, None, []).choice is None
    assert decide([wrong], 100, None, ["lookup"]).choice
