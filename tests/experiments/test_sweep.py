import json
import re
from pathlib import Path

import pytest

import lcbench as package
from tests.conftest import answers, column, ledger
from tests.servers.reader import always, answer, fails_from

pytestmark = pytest.mark.slow

CONTRACT = "run,label,model,task,strategy,cards,trial,request,key,depth,truth,read,outcome,delivery,prompt_tokens"


def sizes(curve):
    return [point["cards"] for point in curve["points"]]


@pytest.mark.figures
def test_a_sweep_writes_the_whole_run(lcbench, ollama):
    ollama(model=fails_from(100))
    result = lcbench("sweep fake --cards 25,50,100 --trials 3 --json")
    assert result.json == json.loads(Path("runs/fake/summary.json").read_text())
    assert (result.json["format"], result.json["cost_usd"]) == (1, 0.0)
    curve = result.curve()
    assert [(point["scored"], point["accuracy"]) for point in curve["points"]] == [(30, 1), (30, 1), (30, 0)]
    assert (curve["effective"]["cards"], curve["effective"]["limited_by"]) == (50, "recall")
    assert curve["crossing"]["low"] < curve["crossing"]["cards"] < curve["crossing"]["high"]
    assert result.curve("count")["effective"]["cards"] == 50
    assert Path("runs/fake/answers.csv").read_text().startswith(CONTRACT)
    assert len(answers()) == 126
    assert len(list(Path("runs/fake/texts").iterdir())) == 9 + 2  # the control has two guides of its own
    deployment = json.loads(Path("runs/fake/run.json").read_text())["deployment"]
    assert (deployment["digest"], deployment["quantisation"], deployment["loaded"]["gpu_share"]) == (
        "abc123",
        "Q4_K_M",
        1,
    )
    for name in ("accuracy", "depth", "tokens"):
        assert Path(f"plots/fake/{name}.png").read_bytes().startswith(b"\x89PNG")


def test_the_table_and_the_verdict(lcbench, ollama):
    ollama(model=fails_from(50))
    out = lcbench("sweep fake --cards 25,50 --trials 9 --target 0.6").out
    assert "cards tokens window delivery accuracy (95%) wrong seconds, cold / warm" in " ".join(out.split())
    for task in ("lookup", "count"):
        assert re.search(rf"fake, {task}\n  - Reliable up to [\d,]+ tokens \(25 cards\).* advertises 131,072", out)
    assert (
        "a size needs 10 answers and has 2. Use --trials 3." in lcbench("sweep fake --cards 20 --trials 2 --fresh").out
    )


def test_counts_report_the_size_of_the_error(lcbench, ollama):
    ollama(model=always('{"count": 3}'))
    point = lcbench("sweep fake --cards 25 --tasks count --trials 10 --json").curve("count")["points"][0]
    errors = [abs(3 - int(row["truth"])) for row in answers()]
    assert (point["accuracy"], point["mean_error"]) == pytest.approx((errors.count(0) / 10, sum(errors) / 10))
    assert point["mean_error"] > 1


def test_each_task_stops_at_its_own_floor(lcbench, ollama):
    ollama(model=lambda text: fails_from(25 if "How many" in text else 100)(text))
    result = lcbench("sweep fake --trials 3 --json")
    assert sizes(result.curve()) == [10, 25, 50, 100, 200]
    assert sizes(result.curve("count")) == [10, 25, 50, 100]


def test_sizes_that_were_asked_for_all_run(lcbench, ollama):
    ollama(model=fails_from(1))
    curve = lcbench("sweep fake --cards 40,10,20,30 --json").curve()
    assert sizes(curve) == [10, 20, 30, 40]
    assert curve["effective"]["limited_by"] == "baseline"


def test_running_out_of_tokens_is_a_gap_and_stops_the_task(lcbench, ollama):
    ollama(model=fails_from(50, " " * 3000))
    curve = lcbench("sweep fake --trials 3 --json").curve()
    assert [point["accuracy"] for point in curve["points"]] == [1, 1, None, None]
    assert (curve["effective"]["cards"], curve["effective"]["limited_by"]) == (25, "output")


def test_a_size_cannot_pass_on_the_answers_that_got_through(lcbench, ollama):
    server = ollama(
        model=lambda text: answer(text) if len(server.questions) <= 2 or text.count("Product LF-") < 20 else " " * 3000
    )
    curve = lcbench("sweep fake --reply json --cards 10,20 --trials 3 --tasks lookup --json").curve()
    assert (curve["points"][1]["accuracy"], curve["points"][1]["out_of_tokens"]) == (1, 20)
    assert (curve["effective"]["cards"], curve["effective"]["limited_by"]) == (10, "output")


def test_nothing_readable_blames_the_set_up(lcbench, ollama):
    ollama(model=always("What a lovely garden."))
    assert "set-up is at fault" in lcbench("sweep fake", status=2).error
    assert column(answers(), "cards") == {"10"}


def test_a_share_of_a_guessing_score_is_no_verdict(lcbench, ollama):
    ollama(model=always('{"answer": 12}'))
    curve = lcbench("sweep fake --cards 50,100 --ask separately --relative-target 0.85 --json").curve()
    assert (curve["effective"]["cards"], curve["effective"]["limited_by"]) == (None, "baseline")


def test_max_time_stops_and_resumes(lcbench, ollama, monkeypatch):
    server = ollama()
    monkeypatch.setattr("lcbench.runner.scheduler.monotonic", lambda: 10.0 * len(server.questions))
    result = lcbench(
        "sweep fake --reply json --cards 10,20,30 --trials 3 --tasks lookup --max-time 0.3 --json", status=3
    )
    assert (sizes(result.curve()), result.curve()["effective"]["limited_by"]) == ([10, 20], "budget")
    assert (
        lcbench("sweep fake --reply json --cards 10,20,30 --trials 3 --tasks lookup --json").curve()["effective"][
            "limited_by"
        ]
        == "untested"
    )
    assert len(server.questions) == len(ledger()) == 9


def test_report_and_show_need_no_server(lcbench, ollama):
    server = ollama(model=fails_from(20, '{"count": 99} \x1b[31m'))
    swept = lcbench("sweep fake --reply json --cards 10,20 --trials 3 --json").json
    server.stop()
    Path("runs/fake/answers.csv").unlink()
    assert lcbench("report runs/fake --json").json["curves"] == swept["curves"]
    assert len(answers()) == 84
    wrong = lcbench("show runs/fake --wrong").out
    assert "count-full-20-1-1" in wrong
    assert "count-full-10-1-1" not in wrong
    assert "\\x1b[31m" in wrong
    assert server.questions[0]["messages"][0]["content"] in lcbench("show runs/fake --request lookup-full-10-1-1").out


def test_the_python_interface(ollama):
    ollama()
    run = package.sweep("fake", cards=[10, 20], tasks="lookup", trials=2)
    assert run.answers.groupby("cards").outcome.count().to_dict() == {10: 20, 20: 20}
    assert package.load(run.path).answers.equals(run.answers)
    assert all(hasattr(package, name) for name in package.__all__)
    with pytest.raises(package.LcbenchError, match="--trials is 0"):
        package.sweep("fake", trials=0)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--cards 0", "from 1 to 1,000,000"),
        ("--cards -5", "from 1 to 1,000,000"),
        ("--cards 9999999999", "from 1 to 1,000,000"),
        ("--cards ten", "whole numbers"),
        ("--cards 3,000", "whole numbers"),
        ("--cards ,", "--cards is empty"),
        ("--cards 5", "Lower --lookups"),
        ("--trials 0", "--trials is 0"),
        ("--tasks lookups", "Choose from: lookup, count"),
        ("--target 90", "such as 0.9"),
        ("--target nan", "such as 0.9"),
        ("--target 0.9 --relative-target 0.8", "exclude each other"),
        ("--num-ctx big", "auto, server"),
        ("--max-time -1", "above 0"),
        ("--recipe nowhere.toml", "no recipe"),
        ("--out a-file/run", "Can't write"),
        ("--out a-file", "Can't write"),
        ("--card 10", "--cards"),
    ],
)
def test_bad_input_is_one_line_before_any_request(lcbench, ollama, options, said):
    server = ollama()
    Path("a-file").write_text("mine")
    result = lcbench(f"sweep fake {options}", status=2)
    assert said in result.error
    assert result.err.count("\n") == 1
    assert not server.seen
    assert [path.name for path in Path().iterdir()] == ["a-file"]


def test_a_cut_prompt_never_counts_towards_the_models_own_curve(lcbench):
    curves = lcbench("sweep sim/truncating --cards 50,200 --tasks lookup --trials 1 --json").json["curves"]
    sizes = {curve["series"]: [point["cards"] for point in curve["points"]] for curve in curves}
    assert sizes == {"intact": [50], "damaged": [200]}
