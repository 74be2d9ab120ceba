"""Servers that contradict themselves, refuse in new words, or break down. Each gets the verdict of its cause."""

import json
import threading
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.conftest import answers, column, ledger
from tests.servers.compatible import FakeCompatible, error
from tests.servers.ollama import FakeOllama
from tests.servers.reader import answer, fails_from, tokenize

pytestmark = pytest.mark.slow

LOOKUPS = "--trials 3 --tasks lookup --reply json --out run"


@pytest.fixture
def compatible(serve, monkeypatch):
    """`refuses(body)` may return the response to a chat request, probes included."""

    def start(kind, refuses=lambda body: None, **behaviour):
        server = serve(FakeCompatible(kind, **behaviour))
        respond = server.respond
        server.respond = lambda seen: ("completions" in seen.path and refuses(seen.body)) or respond(seen)
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        return server

    return start


def size(body):
    return sum(len(tokenize(str(message["content"]))) for message in body["messages"])


def completion(text, count, finish="stop", **message):
    choice = {"message": {"content": text, **message}, "finish_reason": finish}
    return {"choices": [choice], "usage": {"prompt_tokens": count, "completion_tokens": len(text) // 3}}


def by_size(name="delivery"):
    return {int(row["cards"]): row[name] for row in answers("run")}


def remarks(result):
    return " ".join(result.json["runs"][0]["remarks"])


@pytest.mark.parametrize("reply", ["", "the the of and", '{"LF-1": 3}'])
def test_a_count_past_the_window_is_too_long(lcbench, compatible, reply):
    server = compatible("lmstudio", lambda body: size(body) > 4096 and completion(reply, size(body)), window=4096)
    result = lcbench(f"sweep {server.name} --cards 25,200 {LOOKUPS} --json")
    assert (by_size(), by_size("outcome")[200]) == ({25: "whole", 200: "too_long"}, "unscored")
    assert result.curve()["effective"]["limited_by"] == "window"
    assert "no error" in lcbench(f"doctor {server.name}", status=1).error


@pytest.mark.parametrize("count", [4_294_967_295, 900_000])
@pytest.mark.parametrize("kind", ["bare", "llama.cpp"])
def test_an_impossible_count_is_unverified(lcbench, compatible, kind, count):
    def miscount(body):
        return "JSON" in str(body) and completion(answer(body["messages"][-1]["content"]), count)

    lcbench(f"sweep {compatible(kind, miscount).name} --cards 25 {LOOKUPS} --yes")
    assert (by_size(), column(answers("run"), "outcome")) == ({25: "unverified"}, {"correct"})
    assert int(by_size("tokens_sent")[25]) < 2000


@dataclass
class SharedSlots(FakeOllama):
    def _fit(self, messages, window):
        return super()._fit(messages, window // 4)


@pytest.mark.parametrize("overflow", ["tail", "half"])
def test_a_window_that_is_smaller_than_asked(lcbench, serve, overflow):
    server = serve(SharedSlots(overflow=overflow))
    result = lcbench(f"sweep fake,url={server.url} --cards 200 --trials 1 --num-ctx 16384 {LOOKUPS} --json")
    assert by_size() == {200: "cut"}
    assert int(by_size("tokens_sent")[200]) == pytest.approx(size(server.questions[0]), rel=0.02)
    assert "smaller than was asked for" in remarks(result)
    assert "num_ctx" not in remarks(result)
    assert "claims a window of 16,384" in lcbench(f"doctor fake,url={server.url} --num-ctx 16384", status=1).error


@dataclass
class RunsTwice(FakeOllama):
    def _chat(self, body):
        reply = super()._chat(body)
        if "format" in body and reply["message"]["thinking"]:
            reply["prompt_eval_count"] += self.thinking_tokens
            reply["eval_count"] -= self.thinking_tokens
        return reply


def test_thinking_that_is_counted_as_prompt(lcbench, serve):
    server = serve(RunsTwice(capabilities=("completion", "thinking"), thinking_tokens=1500))
    lcbench(f"sweep fake,url={server.url} --cards 12,100 {LOOKUPS}")
    assert [int(tokens) for tokens in by_size("tokens_sent").values()] == [
        size(server.questions[n]) + 6 for n in (-2, -1)
    ]
    assert (column(answers("run"), "window"), column(answers("run"), "delivery")) == ({"16384"}, {"whole"})


def test_what_is_kept_is_not_taken_for_the_window(lcbench, ollama):
    ollama(version="0.33.0", overflow="half", tells_window=False)
    route = lcbench("doctor fake --json", status=1).json["routes"][0]
    assert (route["loaded_window"], route["overflow_kept"]) == (None, 2051)


@pytest.mark.parametrize("tells_window", [True, False])
@pytest.mark.parametrize("overflow", ["tail", "half", "refuse"])
@pytest.mark.parametrize(("spare", "expected"), [(0, "whole"), (-1, "whole"), (-2, "shifted")])
def test_a_prompt_and_reply_that_just_fit(lcbench, ollama, tells_window, overflow, spare, expected):
    server = ollama(tells_window=tells_window, overflow=overflow)
    command = f"sweep fake --cards 60 --num-ctx server {LOOKUPS} --trials 1"
    lcbench(command)
    usage = ledger("run")[0]["reply"]["usage"]
    server.default_window = usage["input"] + usage["output"] + spare
    lcbench(command, "--fresh")
    assert by_size()[60] == server.truths[-1] == expected


@pytest.mark.parametrize("status", [400, 422])
def test_an_overflow_in_words_never_seen(lcbench, compatible, status):
    server = compatible("bare", lambda body: size(body) > 3000 and error(status, "E17: ne peut pas"))
    result = lcbench(f"sweep {server.name} --cards 25,200 {LOOKUPS} --yes --json")
    assert (by_size(), result.curve()["effective"]["limited_by"]) == ({25: "whole", 200: "too_long"}, "window")


def test_a_refusal_that_is_not_about_size_is_not_called_too_long(lcbench, compatible):
    server = compatible("bare", lambda body: "What is the warranty" in str(body) and error(400, "E17"))
    said = lcbench(f"sweep {server.name} --cards 200 {LOOKUPS} --yes", status=3).error
    assert by_size() == {200: "failed"}
    assert "same command" not in said


def test_a_shared_cache_that_fills_is_tried_again_alone(lcbench, compatible):
    busy, lock = [], threading.Lock()

    def crowded(body):
        if size(body) < 3000:
            return None
        with lock:
            busy.append(1)
        threading.Event().wait(0.1)
        full = len(busy) > 1
        threading.Event().wait(0.05)
        busy.pop()
        return full and error(500, "Context size has been exceeded.")

    server = compatible("llama.cpp", crowded, window=16_384)
    result = lcbench(f"sweep {server.name} --cards 200 --trials 4 --concurrency 4 {LOOKUPS}")
    assert (column(answers("run"), "delivery"), column(answers("run"), "outcome")) == ({"whole"}, {"correct"})
    assert result.err.count("Lower --concurrency") == 1


@pytest.mark.parametrize("kind", ["vllm", "bare"])
def test_the_room_to_think_is_fitted_to_the_window(lcbench, compatible, kind):
    def refuses(body):
        return size(body) + body["max_tokens"] > 4096 and error(400, "E17")

    server = compatible(kind, refuses, served="qwen3-thinking", window=4096, thinking_tokens=300)
    lcbench(f"sweep {server.name} --cards 10,50,200 --trials 1 {LOOKUPS} --yes")
    assert by_size("outcome") == {10: "correct", 50: "correct", 200: "unscored"}
    assert by_size()[200] == "too_long"


def test_a_window_that_ends_the_reply_is_not_blamed_on_max_output(lcbench, ollama):
    ollama(capabilities=("completion", "thinking"), thinking_tokens=3000, advertised=4096)
    result = lcbench(f"sweep fake --cards 10,50 {LOOKUPS} --json")
    assert result.curve()["effective"]["limited_by"] == "window"
    assert "the window was full before the reply ended" in remarks(result)
    assert "--max-output" not in result.out


@pytest.mark.parametrize("cards", [10, 50])
def test_a_reply_that_loops_is_scored_and_named(lcbench, ollama, cards):
    ollama(model=fails_from(cards, "G" * 9000))
    result = lcbench(f"sweep fake --cards 10,50 {LOOKUPS} --json")
    assert result.curve()["points"][-1].items() >= {"accuracy": 0, "unreadable": 30}.items()
    assert column(answers("run", cards=50), "reason") == {"repetition"}
    assert "collapsed into repetition" in remarks(result)
    assert "--max-output" not in result.out


def test_a_reply_that_the_server_aborts_is_scored_once(lcbench, ollama):
    server = ollama(
        fault=lambda number: len(str(server.questions[-1])) > 5000 and {"message": {"content": "G" * 40}, "done": False}
    )
    curve = lcbench(f"sweep fake --cards 10,50 {LOOKUPS} --json").curve()
    assert (len(server.questions), by_size("reason")[50], by_size()[50]) == (6, "repetition", "whole")
    assert (curve["effective"]["cards"], curve["effective"]["limited_by"]) == (10, "recall")


@pytest.mark.parametrize(
    "refusal",
    [
        lambda: error(400, "response_format json_schema is not supported"),
        lambda: error(400, "Organization Policy constraint violated"),
        lambda: completion("", 500, reasoning_content='{"LF-1": 12}'),
    ],
)
def test_a_schema_that_cannot_be_served_is_given_up_once(lcbench, compatible, refusal):
    held = []

    def refuses(body):
        held.extend(["response_format" in body and "LF-" in str(body["messages"])])
        return "response_format" in body and refusal()

    server = compatible("lmstudio", refuses)
    lcbench(f"sweep {server.name} --cards 10 {LOOKUPS}")
    result = lcbench(f"sweep {server.name} --cards 10,20 {LOOKUPS} --json")
    assert (sum(held), column(answers("run"), "outcome"), len(answers("run"))) == (1, {"correct"}, 60)
    assert "asked without a schema" in remarks(result)
    first, *later = ledger("run")
    assert ("LF-1" in json.dumps(first["reply"])) == isinstance(refusal(), dict)
    assert [record["prompt"]["schema"] for record in later] == [None] * 6


def test_a_prompt_that_no_minute_of_the_quota_holds(lcbench, compatible):
    said = "Request too large for gpt-4.1 on tokens per min (TPM): Limit 30000, Requested 57000."
    server = compatible("openai", fault=lambda number: error(429, said, "rate_limit_exceeded"))
    stop = lcbench(f"sweep {server.name} --cards 100 {LOOKUPS} --yes", status=2).error
    assert ("can never fit" in stop, "same command" in stop, len(server.questions)) == (True, False, 1)


def test_the_provider_behind_a_router_is_named(lcbench, compatible):
    def routed(body):
        text = body["messages"][-1]["content"]
        count = min(size(body) + 6, 2000)
        return completion(answer(text), count) | {"provider": "Small" if count == 2000 else "Large"}

    result = lcbench(f"sweep {compatible('openrouter', routed).name} --cards 10,100 {LOOKUPS} --yes --json")
    assert result.json["runs"][0]["providers"] == ["Large", "Small"]
    assert "served by Small" in remarks(result)


@pytest.mark.parametrize(("num_ctx", "penalty"), [("auto", 1), ("server", None)])
def test_penalties_are_off_under_auto_and_recorded(lcbench, ollama, num_ctx, penalty):
    server = ollama()
    lcbench(f"sweep fake --cards 10 --num-ctx {num_ctx} {LOOKUPS}")
    recorded = json.loads(Path("run/run.json").read_text())["deployment"]["sampling"]
    assert server.questions[0]["options"].get("repeat_penalty") == recorded.get("repeat_penalty") == penalty


def test_cold_and_warm_times_are_apart(lcbench, ollama):
    ollama(fault=lambda number: threading.Event().wait(0.25) if number == 1 else None)
    result = lcbench(f"sweep fake --cards 10 --ask separately {LOOKUPS} --trials 1 --json")
    (point,) = result.curve()["points"]
    assert point["cold_seconds"] >= point["cold_first_token_seconds"] >= 0.25
    assert point["warm_seconds"] >= point["warm_first_token_seconds"] > 0
    assert [row["cold"] for row in answers("run")] == ["True"] + ["False"] * 9
