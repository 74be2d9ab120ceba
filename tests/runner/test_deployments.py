"""A deployment is a model, its server and its settings. Runs are told apart, and added to, by that."""

import shlex
import threading
from pathlib import Path

import pytest

from lcbench.report.load import load_run
from lcbench.report.sections.reproduce import command_line
from tests.conftest import answers, column, ledger
from tests.servers.loopback import Sent
from tests.servers.ollama import FakeOllama
from tests.servers.reader import fails_from

SMALL = "--cards 10 --trials 1 --tasks lookup --reply json"


def edit(path, old, new):
    assert old in Path(path).read_text()
    Path(path).write_text(Path(path).read_text().replace(old, new))


def test_one_model_on_two_servers_runs_side_by_side(lcbench, serve):
    both = threading.Barrier(2, timeout=30)

    def meet(number):
        both.wait()

    good, bad = serve(FakeOllama(fault=meet)), serve(FakeOllama(fault=meet, model=fails_from(1)))
    names = f"fake,url={good.url},label=old fake,url={bad.url},label=new,num_ctx=2048"
    result = lcbench(f"sweep {names} {SMALL} --json")
    assert [result.curve(label=label)["points"][0]["accuracy"] for label in ("old", "new")] == [1, 0]
    assert [server.questions[0]["options"]["num_ctx"] for server in (good, bad)] == [4096, 2048]
    assert {"address", "--num-ctx"} <= set(result.json["comparisons"][0]["changed"])


def test_deployments_on_one_server_take_turns(lcbench, ollama):
    server = ollama()
    lcbench(
        f"sweep one two,url={server.url} one,num_ctx=2048 --cards 10,20 --trials 3 --tasks lookup "
        "--reply json --out runs"
    )
    asked = [(body["model"], body["options"]["num_ctx"]) for body in server.questions]
    assert asked == [("one", 4096)] * 6 + [("two", 4096)] * 6 + [("one", 2048)] * 6


def test_another_server_is_another_run(lcbench, ollama):
    ollama()
    lcbench(f"sweep fake {SMALL}")
    second = ollama(model=fails_from(1))
    assert "its address is" in lcbench(f"sweep fake {SMALL} --out runs/fake", status=2).error
    assert lcbench(f"sweep fake {SMALL} --json").curve()["points"][0]["accuracy"] == 0
    assert len(second.questions) == 1


def test_a_trait_is_the_same_as_its_flag(lcbench, ollama):
    server = ollama()
    lcbench(f"sweep fake {SMALL} --num-ctx 2048 --label a")
    assert "Resuming" in lcbench(f"sweep fake,num_ctx=2048,label=a,url={server.url} {SMALL}").err


def test_credentials_in_a_url_are_used_and_not_kept(lcbench, serve):
    server = serve(FakeOllama())
    result = lcbench(f"sweep fake,url={server.url.replace('//', '//me:hunter2222@')} other {SMALL} --out r", status=3)
    assert server.seen[-1].headers["authorization"].startswith("Basic")
    files = [path for path in Path().rglob("*.*") if path.is_file() and path.suffix != ".gz"]
    assert "hunter" not in result.out + result.err + "".join(str(path) + path.read_text() for path in files)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("fake,colour=red", "The traits are"),
        ("fake,label=", "NAME=VALUE"),
        ("fake,label=a,label=b", "each trait once"),
        ("fake,num_ctx=big", "auto, server"),
        ("fake,thinking=lots", "Choose from"),
        ("fake,key_env=sk-a-key-by-mistake", "not set"),
        ("sim/perfect,url=http://127.0.0.1:9", "takes no url="),
    ],
)
def test_a_bad_trait(lcbench, name, said):
    error = lcbench("sweep", name, status=2).error
    assert said in error
    assert "sk-a-key" not in error


def test_a_failure_does_not_cancel_later_models(lcbench, ollama):
    server = ollama(fault=lambda number: Sent({"error": "no"}, 418) if server.questions[-1]["model"] == "one" else None)
    result = lcbench(f"sweep one gone,url=127.0.0.1:9 two {SMALL}", status=3)
    assert "one: 1 request(s) failed" in result.error
    assert "No Ollama server answers" in result.error
    assert column(answers("runs/two"), "outcome") == {"correct"}


def test_a_run_with_nothing_to_send_says_how_old_it_is(lcbench, ollama):
    ollama()
    assert "old" not in lcbench(f"sweep fake {SMALL}").err
    edit("runs/fake/requests.jsonl", ledger()[0]["time"], "2020-03-04T00:00:00+00:00")
    assert "days old, from 2020-03-04" in lcbench(f"sweep fake {SMALL}").err


@pytest.mark.parametrize("model", ["fake", "fake,num_ctx=server", "sim/perfect"])
def test_a_dry_run_knows_what_a_local_run_has_finished(lcbench, ollama, model):
    server = ollama()
    lcbench(f"sweep {model} {SMALL}")
    chats = sum(seen.path == "/api/chat" for seen in server.seen)
    left = [
        lcbench(f"sweep {model} {SMALL} {more} --dry-run --json").json["models"][0]["requests"]
        for more in ("", "--trials 3")
    ]
    assert left == [0, 2]
    assert sum(seen.path == "/api/chat" for seen in server.seen) == chats


def test_retrieval_can_be_added_and_a_typed_default_changes_nothing(lcbench):
    sweep = "sweep sim/perfect --cards 20 --trials 3 --tasks lookup --out run"
    lcbench(sweep)
    assert "asked differently" in lcbench(sweep, "--strategy", "full,retrieve").out
    sent = len(ledger("run"))
    assert sent == 2 + 3 + 30
    lcbench(f"{sweep} --strategy retrieve --top-k 5 --recipe en --seed 0 --num-ctx auto --reply auto")
    assert len(ledger("run")) == sent
    assert "--top-k is 5" in lcbench(sweep, "--strategy", "retrieve", "--top-k", 6, status=2).error
    lcbench(sweep, "--tasks", "chain", "--hops", 3)
    assert "--hops is 3" in lcbench(sweep, "--tasks", "chain", status=2).error


def test_resuming_adds_to_the_stored_settings(lcbench):
    lcbench("sweep sim/perfect --cards 10,20 --tasks chain --hops 3 --trials 4 --out run")
    lcbench("sweep sim/perfect --cards 30 --tasks lookup --trials 2 --out run")
    words = shlex.split(command_line(load_run(Path("run"))))
    assert (
        " ".join(words)
        == "lcbench sweep sim/perfect --cards 10,20,30 --tasks chain,lookup --strategy full --trials 4 --hops 3"
    )


def test_a_judges_verdicts_outlast_a_command_without_it(lcbench):
    memory = "memory sim/perfect --strategy full --messages 0 --trials 1 --out run"
    lcbench(memory, "--judge", "sim/perfect,label=judge")
    judged = [row["judge"] for row in answers("run")]
    lcbench(memory)
    assert [row["judge"] for row in answers("run")] == judged
    assert set(judged) <= {"pass", "fail"}


def test_two_retrievers_are_paired_on_every_question(lcbench):
    sweep = "sweep sim/perfect --cards 60 --tasks update --strategy retrieve --trials 5"
    for top in (5, 1):
        lcbench(sweep, "--top-k", top, "--out", top)
    result = lcbench("report 5 1 --json")
    found = result.json["comparisons"][0]["differences"][0]
    accuracies = [result.curve("update", run=run)["points"][0]["accuracy"] for run in "51"]
    assert [found["pairs"], found["baseline_accuracy"], found["accuracy"], found["finding"]] == [
        50,
        *accuracies,
        "worse",
    ]


def test_a_renamed_catalog_is_the_same_guide(lcbench):
    for name in ("a.csv", "b.csv"):
        Path(name).write_text("sku,price\n" + "".join(f"AB-{n},{n + 100}\n" for n in range(10, 30)))
        lcbench(f"sweep sim/perfect {SMALL} --guide {name} --out run")
    assert len(ledger("run")) == 1
