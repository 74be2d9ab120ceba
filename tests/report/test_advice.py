"""The commands and settings that a verdict offers must work when they are followed."""

import re
import shlex
from pathlib import Path

import pytest

from lcbench.common.files import GENERATORS

pytestmark = pytest.mark.slow

LOOKUPS = "--tasks lookup --reply json"


def offered(result):
    return shlex.split(re.findall(r"^    lcbench (.*)", result.out, re.MULTILINE)[-1])


@pytest.mark.parametrize("deployment", ["fake --num-ctx server", "fake --num-ctx 8192", "fake,num_ctx=2048"])
def test_a_window_that_cut_is_replaced_by_one_that_fits(lcbench, ollama, deployment):
    ollama()
    result = lcbench(f"sweep {deployment} --cards 10,25,400 {LOOKUPS}")
    assert set(re.findall(r'num_ctx(?: to|":) (\d+)', result.out)) == {"16384"}
    assert lcbench("", *offered(result), "--json").curve()["effective"]["cards"] == 400


def test_a_path_from_the_root_is_on_the_terminal_and_not_in_the_report(lcbench, tmp_path):
    folder = tmp_path / "far away" / "run"
    result = lcbench(f"sweep sim/perfect --cards 10 {LOOKUPS} --out", folder)
    assert offered(result)[-2:] == ["--out", str(folder)]
    lcbench("report --out shared", folder)
    report = Path("shared/report.md").read_text()
    assert "--out RUN_FOLDER" in report
    assert "far away" not in report


def test_a_shorter_guide_still_holds_the_questions(lcbench):
    result = lcbench(f"sweep sim/guessing --cards 25,50 --lookups 20 {LOOKUPS}")
    assert lcbench("", *offered(result), "--json").curve()["points"][0]["cards"] == 20


def test_a_command_keeps_the_target_that_it_was_worked_out_for(lcbench):
    lcbench(f"sweep sim/cliff,point=30 --cards 10,50 {LOOKUPS} --target 0.5 --out run")
    result = lcbench("report run --relative-target 0.8")
    assert lcbench("", *offered(result), "--json").curve()["relative_target"] == 0.8


def test_the_harder_test_runs_after_a_recipe_of_the_first_release(lcbench):
    Path("own.toml").write_text((GENERATORS / "larkfield-en.toml").read_text().partition("[wording.ordinal]")[0])
    said = lcbench(f"sweep sim/perfect,top=0.96 --recipe own.toml --cards 25 --trials 10 {LOOKUPS}").out
    lcbench("", *shlex.split(re.search("It seldom missed.*`lcbench (.*)`", said)[1]))
