"""Sizes that are given in tokens, and a guide that arrives as the results of tool calls."""

import json
from pathlib import Path

import pytest

from tests.conftest import answers, column, ledger
from tests.servers.anthropic import FakeAnthropic
from tests.servers.compatible import FakeCompatible
from tests.servers.google import FakeGoogle
from tests.servers.ollama import FakeOllama
from tests.servers.reader import answer

pytestmark = pytest.mark.slow

TOOL = "--tasks lookup --reply json --guide-in tool --trials 1 --out run"


@pytest.fixture
def start(serve, monkeypatch):
    def start(server):
        serve(server)
        for name, value in getattr(server, "env", {"OLLAMA_HOST": server.url}).items():
            monkeypatch.setenv(name, value)
        return getattr(server, "name", "fake")

    return start


def answer_from_turns(text):
    """The imitations join messages with nothing between them."""
    return answer(text.replace("What is the", "\n\nWhat is the"))


@pytest.mark.parametrize(
    "server",
    [FakeOllama, lambda: FakeOllama(tokenizer=list, advertised=10**6), FakeAnthropic, lambda: FakeCompatible("bare")],
)
@pytest.mark.parametrize("tasks", ["lookup,count", "ordinal", "lookup,referrers"])
def test_sizes_in_tokens_are_at_most_that_and_within_a_tenth(lcbench, start, server, tasks):
    command = (
        f"sweep {start(server())} --tokens 6k,32k --tasks {tasks} --trials 2 --lookups 3 --reply json --yes --out run"
    )
    lcbench(command)
    for task in tasks.split(","):
        small, large = sorted(column(answers("run", task=task), "cards"), key=int)
        for cards, tokens in ((small, 6144), (large, 32_768)):
            sizes = column(answers("run", task=task, cards=cards), "prompt_tokens")
            assert all(0.9 * tokens <= int(size) <= tokens for size in sizes)
    sent = len(ledger("run"))
    assert lcbench(command, "--dry-run", "--json").json["models"][0]["requests"] == 0
    lcbench(command)
    assert len(ledger("run")) == sent


def test_a_small_size_holds_too_and_a_new_task_repeats_nothing(lcbench, ollama):
    server = ollama()
    for tasks in ("lookup", "lookup,update,ordinal"):
        lcbench(f"sweep fake --tokens 2k --trials 3 --tasks {tasks} --reply json --out run")
    assert len(server.questions) == 9
    prompts = [seen.body["messages"][-1]["content"] for seen in server.seen if seen.path == "/api/chat"]
    assert all(prompts.count(body["messages"][-1]["content"]) == 1 for body in server.questions)
    assert all(0.9 * 2048 <= int(size) <= 2048 for size in column(answers("run"), "prompt_tokens"))


def test_advice_after_tokens_can_be_followed(lcbench):
    command = "sweep sim/perfect --tasks lookup --trials 10 --reply json --tokens"
    lcbench(f"{command} 8k --require-tokens 8k")
    assert "Add 1k to --tokens" in lcbench(f"{command} 8k --relative-target 0.85").out
    assert lcbench(f"{command} 1k,8k --relative-target 0.85 --json").curve()["effective"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--tokens 8k --cards 10", "Give one of them"),
        ("--tokens 8", "from 512"),
        ("--tokens lots", "--tokens is 'lots'"),
        (f"--tokens 128k --guide {Path(__file__).parents[2] / 'examples/catalog.csv'}", "The nearest has 60 cards"),
    ],
)
def test_sizes_that_cannot_be_made(lcbench, options, said):
    assert said in lcbench(f"sweep sim/perfect {options}", status=2).error


def tool_parts(body):
    """The calls' arguments and the results' texts, checked against each API's own rules for pairing them."""
    if "contents" in body:
        parts = [(content["role"], part) for content in body["contents"] for part in content["parts"]]
        calls = [part["functionCall"]["args"] for role, part in parts if role == "model" and "functionCall" in part]
        return calls, [
            part["functionResponse"]["response"]["output"] for role, part in parts if "functionResponse" in part
        ]
    calls, results = [], []
    for before, message in zip(body["messages"], body["messages"][1:], strict=False):
        if "tool_call_id" in message and "tool_name" not in message:
            (call,) = before["tool_calls"]
            assert call["id"] == message["tool_call_id"]
            calls.append(json.loads(call["function"]["arguments"]))
            results.append(message["content"])
        elif message["role"] == "tool":
            calls.append(before["tool_calls"][0]["function"]["arguments"])
            results.append(message["content"])
        elif isinstance(blocks := message["content"], list) and blocks[0]["type"] == "tool_result":
            (call,) = before["content"]
            assert (call["id"], call["name"]) == (blocks[0]["tool_use_id"], body["tools"][0]["name"])
            calls.append(call["input"])
            results.append(blocks[0]["content"])
    return calls, results


@pytest.mark.parametrize("kind", [FakeOllama, FakeCompatible, FakeAnthropic, FakeGoogle])
def test_each_provider_gets_the_guide_in_its_own_tool_format(lcbench, start, kind):
    server = kind(model=answer_from_turns)
    lcbench(f"sweep {start(server)} --cards 40 {TOOL} --yes")
    calls, results = tool_parts(server.questions[0])
    assert calls == [{"page": page} for page in (1, 2, 3, 4)]
    assert "\n".join(results) + "\n" == lcbench("generate --cards 40").out
    assert (column(answers("run"), "outcome"), column(answers("run"), "delivery")) == ({"correct"}, {"whole"})
    assert "read_guide" in lcbench("show run --request lookup-full-40-1-1").out


@pytest.mark.parametrize("tells_window", [True, False])
@pytest.mark.parametrize("spare", [-2000, -300, -25, -3, 400])
def test_dropped_messages_are_never_whole(lcbench, ollama, tells_window, spare):
    server = ollama(model=answer_from_turns, default_window=100_000, tells_window=tells_window)
    lcbench(f"sweep fake --cards 100 --num-ctx server {TOOL}")
    server.default_window = ledger("run")[0]["reply"]["usage"]["input"] + spare
    lcbench(f"sweep fake --cards 100 --num-ctx server {TOOL} --fresh")
    (said,) = column(answers("run"), "delivery")
    assert (server.truths[-1] == "whole") == (spare > 0)
    assert said == server.truths[-1] or (-30 < spare < 0 and said in ("shifted", "unverified"))


def test_a_template_that_leaves_out_tool_results(lcbench, ollama):
    server = ollama(model=answer_from_turns)
    render = server._render
    server._render = lambda messages: render([message for message in messages if message["role"] != "tool"])
    said = lcbench(f"sweep fake --cards 30 {TOOL}").out
    assert "leaving out tool results" in said
    assert "never reached the model" in said
    assert "drops the start" not in said
    assert [body["options"]["num_ctx"] for body in server.questions] == [4096]
    assert column(answers("run"), "delivery") == {"cut"}
