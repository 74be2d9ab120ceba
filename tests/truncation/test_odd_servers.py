"""Servers that contradict themselves, refuse in new words, or break down. Each gets the verdict of its cause."""

import json
import re
import threading
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.conftest import answers, column, ledger
from tests.servers.compatible import FakeCompatible, error
from tests.servers.loopback import Sent
from tests.servers.metered import EVENT_STREAM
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


OVERFLOWS = {
    "400": lambda count: error(400, "E17: ne peut pas"),
    "422": lambda count: error(422, "E17: ne peut pas"),
    "500": lambda count: error(500, "internal error"),
    "an error event": lambda count: Sent([b'data: {"error": {"message": "E17"}}\n\n'], 200, EVENT_STREAM),
    "an empty 200": lambda count: Sent(b""),
    "a known notice": lambda count: completion(f"Error: prompt is too long: {count} tokens > 3000 maximum", count),
    "a new notice": lambda count: completion(f"[Proxy] Die Anfrage ({count}) passt nicht in das Modell.", count),
}


@pytest.mark.parametrize("overflow", OVERFLOWS.values(), ids=OVERFLOWS)
def test_an_overflow_whatever_its_status_and_words(lcbench, compatible, overflow):
    server = compatible("bare", lambda body: size(body) > 3000 and overflow(size(body)))
    result = lcbench(f"sweep {server.name} --cards 25,200 {LOOKUPS} --yes --json")
    assert (by_size(), result.curve()["effective"]["limited_by"]) == ({25: "unverified", 200: "too_long"}, "window")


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


def test_a_gateway_that_counts_past_the_window_that_it_lists(lcbench, compatible):
    server = compatible("unknown", lambda body: size(body) > 4096 and completion("the the of and", size(body)))
    server._listed = lambda: {"max_model_len": 4096}
    result = lcbench(f"sweep {server.name} --cards 25,200 {LOOKUPS} --yes")
    assert (by_size()[200], by_size("outcome")[200]) == ("too_long", "unscored")
    assert "not the cause" not in result.out


@pytest.mark.parametrize("kind", ["bare", "lmstudio"])
def test_a_cache_hit_that_is_left_out_of_the_count_is_no_cut(lcbench, compatible, kind):
    server = compatible(kind)
    complete = server._completion

    def uncached(*given):
        reply = complete(*given)
        usage = reply["usage"]
        usage["prompt_tokens"] -= usage.pop("prompt_tokens_details")["cached_tokens"]
        del usage["total_tokens"]
        return reply

    server._completion = uncached
    lcbench(f"sweep {server.name} --cards 60,120 --ask separately {LOOKUPS} --yes")
    assert any(bill["cache_read"] for bill in server.billed)
    assert column(answers("run"), "delivery") <= {"whole", "unverified"}
    assert column(answers("run"), "outcome") == {"correct"}
    assert lcbench(f"doctor {server.name} --yes", status=None).status != 1


def test_a_gateway_that_counts_before_the_cut_clears_nothing(lcbench, compatible):
    def estimated(body):
        kept = "".join(tokenize(body["messages"][-1]["content"])[-2000:])
        return completion(answer(kept) or "OK", size(body) + 6)

    server = compatible("bare", estimated)
    result = lcbench(f"sweep {server.name} --cards 25,200 {LOOKUPS} --yes")
    assert by_size()[200] == "unverified"
    assert "not the cause" not in result.out
    lcbench(f"doctor {server.name} --yes", status=3)


def test_stop_at_the_very_limit_is_out_of_tokens(lcbench, compatible):
    def spent(body):
        reply = completion("Let me look at each card", size(body) + 6)
        reply["usage"]["completion_tokens"] = body["max_tokens"]
        return "LF-" in str(body) and size(body) > 1500 and reply

    result = lcbench(f"sweep {compatible('lmstudio', spent).name} --cards 10,50 {LOOKUPS}")
    assert by_size("outcome") == {10: "correct", 50: "out_of_tokens"}
    assert "Keep prompts within" not in result.out


def test_a_loop_in_thinking_is_a_repetition_and_sampling_is_the_models_own(lcbench, ollama):
    loop = {"message": {"thinking": "Wait, let me check. " * 400}, "done": True, "done_reason": "length"}
    server = ollama(capabilities=("completion", "thinking"), thinking_tokens=5)
    server.fault = lambda number: len(str(server.questions[-1])) > 5000 and loop
    result = lcbench(f"sweep fake --cards 10,50 {LOOKUPS}")
    assert by_size("reason")[50] == "repetition"
    assert "--max-output" not in result.out
    assert "temperature" not in server.questions[0]["options"]
    assert json.loads(Path("run/run.json").read_text())["deployment"]["sampling"] == {}


@pytest.mark.parametrize("said", ["unexpected EOF", "model runner has unexpectedly stopped"])
def test_a_runner_that_dies_is_not_crashed_again_and_again(lcbench, ollama, said):
    def is_long(body):
        return len(str(body)) > 5000

    server = ollama(fault=lambda number: is_long(server.questions[-1]) and Sent({"error": said}, 500))
    result = lcbench(f"sweep fake --cards 10,50,100 {LOOKUPS} --json", status=None)
    assert sum(map(is_long, server.questions)) == 2
    assert result.curve()["effective"]["limited_by"] == "memory"


def test_a_cache_whose_every_hit_is_junk(lcbench, ollama):
    def reader(text):
        key = re.findall(r"[A-Z]{2,}-\w+", text)[-1]
        return next(line for line in text.splitlines() if key in line)

    server = ollama(model=lambda text: reader(text) if "-" in text else "OK")
    lcbench("doctor fake --cache --num-ctx 8192")
    server.cached_model = lambda text: "the the of and"
    assert "SPOILS ANSWERS" in lcbench("doctor fake --cache --num-ctx 8192", status=1).out


def test_log_probabilities_that_are_forbidden(lcbench, compatible):
    said = "You are not allowed to request logprobs from this model"
    server = compatible("openai", lambda body: body.get("logprobs") and error(403, said))
    result = lcbench(f"compare {server.name} {server.name},url={server.url}/v1 --cards 10 --reply json --yes --json")
    assert result.json["verdict"] == "no worse"


@pytest.mark.parametrize(
    ("said", "named"),
    [
        ("Quota exceeded for GenerateRequestsPerDayPerProjectPerModel-FreeTier", "PerDayPerProject"),
        ("Rate limit exceeded: free-models-per-day", "free-models-per-day"),
        ("litellm.RateLimitError: tokens per minute (TPM): Limit 600, Requested 4200", "per minute"),
    ],
)
def test_a_quota_that_waiting_cannot_mend(lcbench, compatible, said, named):
    server = compatible("bare", fault=lambda number: error(429, said))
    assert named in lcbench(f"sweep {server.name} --cards 100 {LOOKUPS} --yes", status=2).error
    assert len(server.questions) == 1


def test_a_routers_data_policy_and_guardrail(lcbench, compatible):
    policy = error(404, "No endpoints found matching your data policy. Configure it in your privacy settings")
    server = compatible("openrouter", fault=lambda number: policy)
    assert "your data policy" in lcbench(f"sweep {server.name} --cards 10 {LOOKUPS} --yes", status=2).error
    server.fault = lambda number: error(403, "Request blocked by a guardrail")
    lcbench(f"sweep {server.name} --cards 10 {LOOKUPS} --yes", status=None)
    assert by_size("outcome") == {10: "unscored"}
    assert by_size("reason")[10] == "refused: Request blocked by a guardrail"


def test_no_template_switch_goes_to_a_model_that_does_not_think(lcbench, compatible):
    server = compatible("vllm", served="mistral-small", rejects=("chat_template_kwargs",))
    lcbench(f"sweep {server.name} --cards 10 --thinking off {LOOKUPS}")
    assert by_size("outcome") == {10: "correct"}
    assert not any("chat_template_kwargs" in seen.body for seen in server.seen if "completions" in seen.path)


def test_paid_replies_that_run_out_of_tokens_are_bought_once(lcbench, compatible):
    def spent(number):
        body = server.questions[number - 1]
        return size(body) > 1500 and completion("", size(body) + 6, "length") | {
            "usage": {"prompt_tokens": size(body) + 6, "completion_tokens": body["max_completion_tokens"]}
        }

    server = compatible("openai", fault=spent)
    result = lcbench(f"sweep {server.name} --cards 10,20,50 --concurrency 1 {LOOKUPS} --yes", status=None)
    assert sum(size(body) > 1500 for body in server.questions) == 1
    assert re.search(r"--cards 50 .*--max-output", " ".join(result.out.split()))


def test_an_embedder_that_reads_only_the_start(lcbench, ollama, serve):
    ollama()
    embedder = serve(FakeOllama(capabilities=("embedding",), advertised=512, embedding_limit=512))
    rows = [f"LF-{n},{' '.join(f'word{n}x{k}' for k in range(60))},{n % 7 + 1}" for n in range(100, 140)]
    Path("shop.csv").write_text("\n".join(["sku,notes,warranty", *rows]))
    command = f"sweep fake --guide shop.csv --strategy retrieve --cards 20 {LOOKUPS} --embedder"
    lcbench(command, f"ollama/small,url={embedder.url}", status=None)
    assert column(answers("run"), "delivery") == {"whole"}
    embedder.embedding_limit = 30
    result = lcbench(command, f"ollama/smaller,url={embedder.url}", "--fresh", status=None)
    assert column(answers("run"), "delivery") == {"cut"}
    assert "the embedder read only the start" in " ".join(result.out.split())
