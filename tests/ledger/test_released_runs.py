"""Runs of each format open whole. Those of bc0f8c0 are never written to."""

import csv
import json
import shutil
from pathlib import Path

import pytest

import lcbench as package
from tests.conftest import answers, ledger

pytestmark = pytest.mark.slow

SWEEP = "sweep sim/forgetful,point=20 --cards 10,40 --trials 3"
MEMORY = "memory sim/perfect --strategy none,trim,memory --extractor verbatim --embedder sim/perfect --messages 4"
RUNS = ["sweep", "limit", "memory", "function", "tool-results", "tasks", "compare/baseline", "compare/candidate"]
GRADES = ("request", "key", "truth", "read", "outcome", "delivery", "tokens_sent", "depth", "confused_with")
FIGURES = ("cards", "tokens", "scored", "correct", "accuracy", "floor")


@pytest.fixture(autouse=True)
def _copies():
    shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1", ".", dirs_exist_ok=True)
    shutil.copytree(Path(__file__).parents[1] / "fixtures/format-2", "format-2")


def files(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def grades(rows):
    """A conversation's truth is its patterns, which have become stricter."""
    return [[row[name] for name in GRADES if (name, row["task"]) != ("truth", "memory")] for row in rows]


def points(summary):
    return [
        [pytest.approx(point[name]) for name in FIGURES] for curve in summary["curves"] for point in curve["points"]
    ]


@pytest.mark.parametrize("run", [*RUNS, "format-2/sweep", "format-2/memory"])
def test_it_opens_whole_and_is_left_as_it_is(lcbench, run):
    before, stored = files(run), json.loads(Path(run, "summary.json").read_text())
    assert points(lcbench("report --json --out pages", run).json) == points(stored)
    with Path("pages/answers.csv").open(encoding="utf-8") as file:
        assert grades(csv.DictReader(file)) == grades(answers(run))
    last = answers(run)[-1]["request"]
    assert ledger(run)[-1]["reply"]["text"].splitlines()[0] in lcbench("show", run).out
    assert "--- user ---" in lcbench("show", run, "--request", last).out
    assert len(package.load(run).answers) == len(answers(run))
    assert lcbench("runs --json", run).json["runs"][0]["error"] is None
    # A report brings the tables of a current run up to date.
    changed = {path.name for path, _ in files(run).items() ^ before.items()}
    assert changed <= (set() if run in RUNS else {"answers.csv", "summary.json", ".lcbench"})


def test_a_conversation_asks_the_same_and_gets_the_same_grades(lcbench):
    lcbench(MEMORY, "--trials", 1, "--weights", "0.5,0.5,2", "--out", "new")
    old, new = ({r["request"]: r["prompt"] for r in ledger(folder) if r["questions"]} for folder in ("memory", "new"))
    for part in ("question", "system", "history"):
        assert {name: one[part] for name, one in new.items()} == {name: one[part] for name, one in old.items()}
    assert grades(answers("new")) == grades(answers("memory"))


def test_the_same_command_starts_a_new_run_beside_it(lcbench):
    old = shutil.copytree("sweep", "runs/sim-forgetful-point-20")
    before = files(old)
    assert "earlier release" in lcbench(SWEEP).err
    assert (files(old), len(answers(f"{old}--2"))) == (before, len(answers(old)))
    assert "versions of lcbench that write different guides" in lcbench("compare", old, f"{old}--2", status=2).error


@pytest.mark.parametrize("more", ["", "--trials 5", "--require-cards 10"])
def test_with_out_it_says_what_to_do(lcbench, more):
    before = files("sweep")
    assert "Choose another --out, or add --fresh" in lcbench(f"{SWEEP} {more} --out sweep", status=2).error
    assert files("sweep") == before


def test_fresh_moves_it_whole(lcbench):
    before = {path.relative_to("memory"): data for path, data in files("memory").items()}
    lcbench(f"{MEMORY} --out memory --fresh")
    assert {path.relative_to("memory.old1"): data for path, data in files("memory.old1").items()} == before


def test_labels_are_compared_and_not_stored(lcbench):
    before = files("memory")
    Path("mine.csv").write_text(f"request,label\n{answers('memory')[0]['request']},yes\n")
    assert "Your labels agree" in lcbench("label memory --read mine.csv").out
    assert files("memory") == before


def test_a_recipe_of_format_2_opens(lcbench):
    assert (
        lcbench("sweep sim/perfect --recipe format-2/recipe.toml --cards 10 --trials 3 --json").curve()["points"][0][
            "correct"
        ]
        == 30
    )
