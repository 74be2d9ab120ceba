"""`lcbench runs`, and `report` on a folder that holds runs."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from lcbench.runner.scheduler import Scheduler
from tests.servers.reader import fails_from

pytestmark = pytest.mark.slow

FIXTURES = Path(__file__).parents[1] / "fixtures"
SMALL = "--cards 10,25 --tasks lookup --trials 3"


def listed(lcbench, folder="runs"):
    return {
        Path(run["path"]).relative_to(folder).as_posix(): run for run in lcbench("runs --json", folder).json["runs"]
    }


def test_a_line_says_what_a_run_found(lcbench):
    label = "[red]a\x1b[2J\nb " + "long" * 40
    tokens = lcbench(f"sweep sim/perfect {SMALL} --trials 8 --out runs/a --json --label", label).curve()["effective"][
        "tokens"
    ]
    _, line = lcbench("runs").out.splitlines()
    created = json.loads(Path("runs/a/run.json").read_text())["created"]
    assert line.split("  ")[:3] == [
        created[:16].replace("T", " "),
        str(Path("runs/a")),
        "SIMULATED sim/perfect ([red]a\\x1b[2J b " + "long" * 40 + ")",
    ]
    assert line.endswith(f"finished  $0.00  lookup reliable to {tokens:,} tokens (25 cards), then not tested further")


def test_it_loads_no_heavy_library(lcbench):
    lcbench(f"sweep sim/perfect {SMALL}")
    code = (
        "import sys; from lcbench.cli.main import run; assert run(['--help']) == run(['runs']) == 0; "
        "assert not {'numpy', 'pandas', 'scipy', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_nested_runs_are_listed_and_reported(lcbench):
    lcbench(f"sweep sim/perfect sim/forgetful {SMALL} --out runs/two")
    lcbench(f"sweep sim/perfect sim/forgetful {SMALL} --out runs/two --fresh")
    lcbench("compare sim/perfect sim/forgetful --cards 400 --out runs/pair", status=1)
    Path("runs/two/loop").symlink_to("..")
    runs = listed(lcbench)
    assert sorted(runs) == [
        *("pair/baseline", "pair/candidate", "two/sim-forgetful", "two/sim-forgetful.old1"),
        *("two/sim-perfect", "two/sim-perfect.old1"),
    ]
    assert {run["finished"] for run in runs.values()} == {True}
    assert runs["pair/candidate"]["finding"].startswith("worse than its baseline; lookup has no confirmed size")
    Path("runs/two/loop").unlink()

    def reported(*paths):
        return [run["run"] for run in lcbench("report --json", *paths).json["runs"]]

    assert reported("runs/two") == ["sim-forgetful", "sim-perfect"]
    assert Path("plots/two/report.html").is_file()
    assert reported("runs/two/sim-perfect", "runs") == ["sim-perfect", "baseline", "candidate", "sim-forgetful"]
    assert reported("runs/two/sim-perfect.old1") == ["sim-perfect.old1"]


def test_an_interrupted_run_stays_unfinished_until_it_is_resumed(lcbench, monkeypatch):
    lcbench("sweep sim/perfect --cards 10 --trials 3 --tasks lookup")
    send = Scheduler._send

    def until_50(self, request):
        if request.cell.size == 50:
            raise KeyboardInterrupt
        return send(self, request)

    with monkeypatch.context() as patch:
        patch.setattr(Scheduler, "_send", until_50)
        lcbench("sweep sim/perfect --cards 10,25,50 --trials 3 --tasks lookup", status=130)
    for _ in ("with the summary of the first command", "with a new one"):
        run = listed(lcbench)["sim-perfect"]
        assert run["finished"] is False
        assert run["finding"].startswith("lookup has no confirmed size, estimated 25 cards")
        lcbench("report runs")
    lcbench("sweep sim/perfect --cards 10,25,50 --trials 3 --tasks lookup")
    assert listed(lcbench)["sim-perfect"]["finished"] is True


def test_a_run_that_its_budget_stopped(lcbench):
    Path("prices.toml").write_text('["sim/perfect"]\ninput = 10.0\noutput = 10.0\n')
    cost = lcbench("sweep sim/perfect --prices prices.toml --max-cost 0.3 --json", status=3).json["cost_usd"]
    assert 0 < listed(lcbench)["sim-perfect"]["cost_usd"] == cost
    assert "not finished (budget)" in lcbench("runs").out


def test_runs_of_the_first_release(lcbench):
    shutil.copytree(FIXTURES, "runs", ignore=shutil.ignore_patterns("format-*"))
    before = sorted(Path("runs").rglob("*"))
    runs = listed(lcbench)
    assert sorted(runs) == ["memory", "starter", "sweep"]
    assert [run["error"] for run in runs.values()] == [None] * 3
    assert runs["starter"]["finished"] is None
    assert runs["memory"]["finding"].startswith("right answers after ")
    assert sorted(Path("runs").rglob("*")) == before
    lcbench("report runs")
    assert listed(lcbench) == runs


@pytest.mark.parametrize(
    ("name", "text", "error"),
    [
        ("run.json", "{", "not valid JSON"),
        ("run.json", '{"format": 99}', "Upgrade lcbench"),
        ("run.json", None, "no run.json"),
        ("summary.json", '{"format": 1, "runs": 3}', None),
    ],
)
def test_damage_hides_no_other_run(lcbench, name, text, error):
    lcbench(f"sweep sim/perfect {SMALL} --out runs/good")
    shutil.copytree("runs/good", "runs/bad")
    Path("runs/bad", name).write_text(text) if text else Path("runs/bad", name).unlink()
    runs = listed(lcbench)
    assert len(lcbench("runs").out.splitlines()) == 3
    assert runs["good"]["finding"].startswith("lookup has no confirmed size, estimated 25 cards")
    if not error:
        assert runs["bad"]["finding"] == runs["good"]["finding"]
        return
    assert error in runs["bad"]["error"]
    assert error in lcbench("report runs").err
    assert error in lcbench("report runs --require-cards 10", status=2).error


@pytest.mark.parametrize("command", ["runs", "report"])
def test_a_folder_without_runs(lcbench, command):
    assert "there is no such folder" in lcbench(command, "empty", status=2).error
    Path("empty/inner").mkdir(parents=True)
    assert "no folder in it has one. Give a folder" in lcbench(command, "empty", status=2).error


def test_a_summary_of_the_last_release_is_judged_again(lcbench):
    shutil.copytree(Path(__file__).parents[1] / "fixtures/format-1/sweep", "runs/old")
    Path("runs/old/summary.json").touch()
    (run,) = lcbench("runs --json").json["runs"]
    assert run["finding"].startswith("lookup has no confirmed size")


def test_filters_and_how_one_deployment_has_changed(lcbench, ollama):
    server = ollama()
    lcbench("sweep fake --cards 10,50 --trials 8 --tasks lookup")
    server.version, server.model = "0.25.0", fails_from(50)
    lcbench("sweep fake --cards 10,50 --trials 8 --tasks lookup")
    lcbench("limit sim/perfect --max-cards 10")
    _, first, second, change = lcbench("runs --model FAKE").out.splitlines()
    assert ("runs/fake " in first, "runs/fake--2" in second) == (True, True)
    assert re.search(r"run before: confirmed tokens 2,\d+ -> \d{3}; server version 0.24.0 -> 0.25.0$", change)
    assert [run["model"] for run in lcbench("runs --command limit --json").json["runs"]] == ["sim/perfect"]
    assert len(lcbench("runs --since 2020-01-01 --json").json["runs"]) == 3
    assert "No run in runs matches" in lcbench("runs --since 2999-01-01").err


def test_three_models_fit_on_one_screen_with_one_next_step(lcbench):
    models = "sim/perfect sim/cliff,point=50 sim/truncating"
    for line in (f"sweep {models} --cards 25,200 --trials 8", "report runs"):
        lines = lcbench(line).out.splitlines()
        assert len(lines) <= 12
        assert max(map(len, lines)) <= 100
        assert lines[1].split()[:4] == ["model", "advertised", "lookup", "count"]
        assert [line.split()[1] for line in lines[3:6]] == ["1,000,000"] * 3
        assert [line for line in lines if "lcbench " in line] == ["    lcbench doctor sim/truncating"]
    out = lcbench("memory sim/perfect sim/guessing --strategy none,full --trials 1").out.splitlines()
    assert (len(out), out[1].split()) == (6, ["model", "none", "full"])
