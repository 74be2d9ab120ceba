"""A run folder may be damaged, or made by someone else. It never leaks a secret or reaches outside itself."""

import json
import shutil
from pathlib import Path

import pytest

from tests.conftest import answers
from tests.faults import damaged_run_folders
from tests.servers.loopback import Sent

pytestmark = pytest.mark.slow

SWEEP = "sweep sim/perfect --cards 10 --reply json --out run"
KEY = "sk-test-4fQz81LmPw0x7Rt2"


@pytest.mark.parametrize("name", ["spend.jsonl", "requests.jsonl", "run.json", "texts", "answers.csv", ".lock"])
@pytest.mark.parametrize("command", [SWEEP, f"{SWEEP} --fresh", "report run", "show run"])
def test_a_link_is_refused(lcbench, name, command):
    lcbench(SWEEP)
    inside, outside = Path("run", name), Path("outside")
    inside.rename(outside) if inside.exists() else outside.write_text("mine")
    inside.symlink_to(outside.resolve())
    before = outside.is_file() and outside.read_bytes()
    assert "is a link" in lcbench(command, status=2).error
    assert before == (outside.is_file() and outside.read_bytes())


def test_a_linked_text_is_refused(lcbench):
    lcbench(SWEEP)
    for text in Path("run/texts").iterdir():
        text.symlink_to(text.rename(text.name).resolve())
    assert "is a link" in lcbench("show run --request lookup-full-10-1-1", status=2).error


@pytest.mark.parametrize(
    ("part", "change", "said"),
    [
        ("settings", {"target": "high"}, "--target is 'high'"),
        ("settings", {"tasks": 7}, "--tasks"),
        ("prices", {"sim/perfect": {"tiers": [], "source": "", "date": ""}}, "needs tiers"),
        ("deployment", {"advertised_tokens": -1}, "impossible number"),
    ],
)
def test_a_bad_manifest_is_one_line(lcbench, part, change, said):
    lcbench(SWEEP)
    manifest = json.loads(Path("run/run.json").read_text())
    manifest[part] |= change
    Path("run/run.json").write_text(json.dumps(manifest))
    assert said in lcbench("report run", status=2).error


def test_a_line_of_size_zero_is_skipped(lcbench):
    lcbench(SWEEP, "--trials", 3)
    path = Path("run/requests.jsonl")
    path.write_text(path.read_text().replace('"size":10', '"size":0', 1))
    assert "1 damaged line" in lcbench("report run").err
    assert len(answers("run")) == 32


@pytest.mark.parametrize(("fixture", "setting"), [("sweep", "strategy"), ("sweep", "tasks"), ("memory", "command")])
def test_settings_that_do_not_fit_the_run_get_one_line(lcbench, fixture, setting):
    path = Path(shutil.copytree(Path(__file__).parents[1] / "fixtures" / fixture, "run"), "run.json")
    manifest = json.loads(path.read_text())
    manifest["settings"][setting] = "x"
    path.write_text(json.dumps(manifest))
    assert "restore run.json" in lcbench("report run", status=2).error


def test_no_damage_to_a_stored_file_crashes_its_report(tmp_path):
    assert damaged_run_folders(tmp_path, cases=150) == []


@pytest.mark.parametrize("where", ["page", "reply", "cut reply"])
@pytest.mark.parametrize("variable", ["OLLAMA_API_KEY", "ANTHROPIC_CUSTOM_HEADERS"])
def test_no_part_of_a_key_is_shown_or_stored(lcbench, ollama, monkeypatch, where, variable):
    monkeypatch.setenv(variable, KEY if "KEY" in variable else f"X-Team: garden\nX-Gateway: Bearer {KEY}")
    page = Sent(b" " * 990 + KEY.encode(), 418)
    ollama(
        fault=lambda number: where == "page" and page,
        model=lambda text: f"It is {KEY if where == 'reply' else KEY[:-5]}",
    )
    result = lcbench("sweep fake --cards 20 --trials 1 --reply json", status=None)
    written = result.out + result.err + "".join(path.read_text() for path in Path("runs/fake").glob("*.*"))
    assert "[hidden]" in written
    assert KEY[:10] not in written
    assert KEY[10:16] not in written
