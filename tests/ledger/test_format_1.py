"""What the first release stored. Every later version must open these files, so they are never made again."""

import json
import re
import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

import lcbench as package
from lcbench.conversation.store import FactStore
from tests.conftest import ledger


@pytest.fixture(autouse=True)
def _copies():
    shutil.copytree(Path(__file__).parents[1] / "fixtures", ".", dirs_exist_ok=True)


def test_a_sweep(lcbench):
    run = package.load("sweep")
    assert run.answers.groupby(["cards", "delivery"]).size().to_dict() == {(10, "whole"): 11, (30, "cut"): 11}
    assert run.answers.query("cards == 10").outcome.eq("correct").all()
    assert run.summary["cost_usd"] == pytest.approx(0.002969)
    assert run.summary["curves"][0]["effective"]["limited_by"] == "window"
    assert lcbench("show sweep --request lookup-full-30-1-1").out.count("Product LF-") == 30


def test_a_conversation_run(lcbench):
    found = lcbench("report memory --json").json["runs"][0]["conversation"]
    assert [(score["strategy"], score["passed"]) for score in found["strategies"]] == [
        ("none", 1),
        ("full", 2),
        ("memory", 2),
    ]
    assert found["strategies"][2]["upkeep_tokens"] > 0
    assert [(entry["grader"], entry["labelled"]) for entry in found["agreement"]] == [("judge", 1), ("patterns", 1)]
    assert "Pilchard" in lcbench("show memory --request memory-full-2-1-1").out.partition("What is my cat")[0]


def test_a_fact_store():
    with FactStore(Path("facts.sqlite")) as store:
        assert [(fact.user, fact.importance, fact.standing, fact.superseded_by) for fact in store.facts()] == [
            ("a", 5, False, 2),
            ("a", 7, False, None),
            ("a", 3, False, None),
            ("b", 9, True, None),
        ]
        assert [fact.text for fact in store.recall("a", [1, 0], datetime(2026, 4, 1, tzinfo=UTC))] == [
            "In the Juniper team."
        ]
        assert store.summary("a") == "Changed teams."


def test_a_recipe_and_a_scenario_file(lcbench):
    assert lcbench("generate --cards 9 --recipe recipe.toml").out == lcbench("generate --cards 9").out
    assert (
        "full 2 of 2"
        in lcbench("memory sim/perfect --scenarios scenarios.json --strategy full --messages 0 --trials 1").out
    )


def test_the_starter_run():
    run = package.load("starter")
    assert [point["correct"] for point in run.summary["curves"][0]["points"]] == [16, 10, 5]


def test_the_first_wording_can_still_be_asked_for(lcbench):
    lcbench("sweep sim/perfect --cards 10 --trials 1 --ask separately --reply json-or-null --out new")
    stored = {record["request"]: record["prompt"] for record in ledger("starter")}
    assert len(ledger("new")) == 11
    for record in ledger("new"):
        for part in ("question", "system", "schema"):
            # The guides have changed since, and with them the IDs and the values that are counted.
            old, new = (json.dumps(prompt[part]) for prompt in (stored[record["request"]], record["prompt"]))
            assert len({re.sub(r"\d+|(?<=ship from )\w+", "", text) for text in (old, new)}) == 1
