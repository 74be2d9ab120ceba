"""`openai/NAME` against a loopback server for each kind that lcbench knows, and one that it doesn't."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from lcbench.common.errors import InputError
from lcbench.models.base import (
    Call,
    IncompleteReply,
    Loaded,
    ModelOptions,
    OverQuota,
    Prompt,
    RateLimited,
    Rejected,
    TimedOut,
    TooLong,
    Transient,
    Usage,
)
from lcbench.models.compatible import Compatible
from tests.conftest import answers, column
from tests.servers.compatible import KEY, KINDS, TRAINED, FakeCompatible, error
from tests.servers.loopback import Sent

QUESTION = Prompt("Answer with JSON only: LF-1", "A guide.\n\n", schema={"type": "object"})
CALL = Call(100, 5)


@pytest.fixture
def start(serve, monkeypatch):
    def start(kind="openai", **behaviour):
        server = serve(FakeCompatible(kind, **behaviour))
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        return server

    return start


@pytest.fixture
def connect(serve):
    def connect(name, load=True, **options):
        model = serve(closing(Compatible(name, ModelOptions(**options))))
        info = model.describe()
        return model, replace(info, loaded=model.load() or info.loaded) if load else info

    return connect


@pytest.fixture
def reply_to(start, connect):
    def send(response, call=CALL):
        return connect(start(fault=lambda number: response).served)[0].send(QUESTION, call)

    return send


def completion(content="{}", reason="stop"):
    return {"choices": [{"message": {"content": content}, "finish_reason": reason}]}


def sweep(lcbench, server, options, status=0):
    return lcbench(
        f"sweep {server.name} --reply json --trials 1 --tasks lookup --yes --out run {options}", status=status
    )


@pytest.mark.parametrize(
    ("kind", "overflow", "delivery"),
    [
        ("llama.cpp", None, "too_long"),
        ("vllm", None, "too_long"),
        ("lmstudio", "middle", "cut"),
        ("lmstudio", "refuse", "too_long"),
        ("lmstudio", "empty", "too_long"),
        ("openrouter", None, "too_long"),
        ("ollama", None, "cut"),
        ("openai", None, "too_long"),
        ("bare", "tail", "cut"),
        ("bare", "refuse", "too_long"),
    ],
)
def test_delivery(lcbench, start, kind, overflow, delivery):
    server = start(kind, window=4096, overflow=overflow)
    sweep(lcbench, server, "--cards 25,200")
    # An unknown gateway's count may be an estimate, so it clears nothing by itself.
    assert column(answers("run", cards=25), "delivery") == {"unverified" if kind == "bare" else "whole"}
    assert column(answers("run", cards=25), "outcome") == {"correct"}
    assert column(answers("run", cards=200), "delivery") == {delivery}
    assert server.truths == (["whole", "cut"] if delivery == "cut" else ["whole"])


@pytest.mark.parametrize(("kind", "overflow"), [("llama.cpp", "shift"), ("ollama", None), ("lmstudio", None)])
def test_a_reply_that_runs_past_the_window(lcbench, start, kind, overflow):
    server = start(kind, overflow=overflow)
    lcbench(f"sweep {server.name} --reply json --trials 1 --tasks lookup --cards 25 --out roomy")
    server.window = max(bill["input"] for bill in server.billed) + 20
    sweep(lcbench, server, "--cards 25")
    assert column(answers("run"), "delivery") == {server.truths[-1]} == {"shifted"}


@pytest.mark.parametrize("kind", ["vllm", "openrouter"])
def test_a_prompt_that_fits_is_not_lost_to_the_room_for_its_reply(start, connect, kind):
    server = start(kind, window=90)
    reply = connect(server.served)[0].send(QUESTION, CALL)
    assert reply.finish == "stop"
    assert server.questions[-1]["max_tokens"] == 90 - reply.usage.input


@pytest.mark.parametrize(
    ("kind", "billing", "price_list", "advertised", "window", "refuses"),
    [
        ("llama.cpp", "free", None, TRAINED, 4096, True),
        ("vllm", "free", None, None, 4096, True),
        ("lmstudio", "free", None, TRAINED, 4096, False),
        ("ollama", "free", None, TRAINED, 4096, False),
        ("openrouter", "metered", "openrouter", 4096, 4096, False),
        ("openai", "metered", "openai", None, None, True),
        ("bare", "unknown", None, None, None, False),
    ],
)
def test_what_each_server_tells(start, connect, kind, billing, price_list, advertised, window, refuses):
    server = start(kind, window=4096)
    model, told = connect(server.served)
    assert (told.billing, told.price_list, told.advertised_tokens) == (billing, price_list, advertised)
    assert (told.loaded.window, told.refuses_overflow, told.cuts_from_start) == (window, refuses, kind == "ollama")
    assert ("{tokens}" in (told.window_fix or "")) == (billing == "free")
    assert billing == "free" or not server.billed
    reply = model.send(QUESTION, CALL)
    assert (reply.loaded, reply.model_version) == (told.loaded, server.served)
    assert model.count_tokens(QUESTION) == (reply.usage.input if kind in ("llama.cpp", "vllm") else None)


@pytest.mark.parametrize("kind", KINDS)
def test_a_dry_run_generates_nothing(start, connect, kind):
    server = start(kind)
    connect(server.served, load=False)[0].count_tokens(QUESTION)
    assert not server.billed


def test_the_window_is_read_afresh(start, connect):
    server = start("ollama", window=4096)
    model, _ = connect(server.served)
    server.window = 2048
    assert model.send(QUESTION, CALL).loaded == Loaded(2048, 800, 0.5)


@pytest.mark.parametrize(
    ("kind", "served", "level", "sent"),
    [
        ("llama.cpp", "m", "off", {"chat_template_kwargs": {"enable_thinking": False, "reasoning_effort": "low"}}),
        ("vllm", "m", "high", {"chat_template_kwargs": {"enable_thinking": True, "reasoning_effort": "high"}}),
        ("lmstudio", "m", "off", {"reasoning_effort": "none"}),
        ("ollama", "m", "low", {"reasoning_effort": "low"}),
        ("openrouter", "m", "off", {"reasoning": {"effort": "none"}}),
        ("openai", "gpt-4.1", "high", {}),
        ("openai", "o3", "off", {"reasoning_effort": "low"}),
        ("openai", "gpt-5-mini", "off", {"reasoning_effort": "minimal"}),
        ("openai", "gpt-5.2", "off", {"reasoning_effort": "none"}),
        ("bare", "m", "medium", {"reasoning_effort": "medium"}),
        *((kind, "m", "default", {}) for kind in KINDS),
    ],
)
def test_thinking_is_recorded_as_it_is_sent(start, connect, kind, served, level, sent):
    server = start(kind, served=served, thinking_tokens=5)
    model, told = connect(served, thinking=level)
    model.send(QUESTION, CALL)
    assert told.thinking_sent == sent
    assert {name: value for name, value in server.questions[0].items() if "reason" in name or "kwargs" in name} == sent


@pytest.mark.parametrize("kind", ["llama.cpp", "lmstudio", "ollama", "openrouter"])
def test_thinking_is_kept_apart_and_counted(start, connect, kind):
    model, told = connect(start(kind, thinking_tokens=5).served)
    reply = model.send(QUESTION, CALL)
    assert told.thinks
    assert (reply.thinking, reply.usage.thinking, reply.text) == ("hm" * 5, 5, '{"LF-1": null}')


def test_a_rejected_level_of_thinking_stops_the_run(lcbench, start):
    server = start("bare", rejects=("reasoning_effort",))
    assert "doesn't take --thinking low" in sweep(lcbench, server, "--cards 10 --thinking low", status=2).error


def test_rejected_parameters_are_sent_once(lcbench, start):
    server = start("bare", rejects=("max_tokens", "temperature"))
    sweep(lcbench, server, "--cards 10,25")
    assert column(answers("run"), "outcome") == {"correct"}
    assert sum("max_tokens" in (seen.body or {}) for seen in server.seen) == 1
    assert sum("temperature" in (seen.body or {}) for seen in server.seen) == 2


def test_a_reasoning_model_at_openai_needs_no_adapting(start, connect):
    server = start(served="gpt-5-mini", rejects=("max_tokens", "temperature"))
    connect(server.served)[0].send(QUESTION, CALL)
    assert sum(seen.body is not None for seen in server.seen) == 1


def test_an_output_limit_below_the_minimum_is_raised(start, connect):
    too_small = error(400, "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16")
    server = start("openrouter", fault={1: too_small}.get)
    connect(server.served)[0].send(QUESTION, Call(2, 5))
    assert [seen.body["max_tokens"] for seen in server.seen if seen.body] == [2, 16]


@pytest.mark.parametrize(
    ("response", "raised"),
    [
        ("rate_limited", RateLimited),
        ("overloaded", Transient),
        ("quota", InputError),
        ("empty", IncompleteReply),
        ("early_end", IncompleteReply),
        ("dropped", IncompleteReply),
        ("garbage", IncompleteReply),
        ("hang", TimedOut),
        ({}, IncompleteReply),
        ({"choices": [None]}, IncompleteReply),
        (completion("", "length"), IncompleteReply),
        ({"error": {"code": 502, "message": "Provider returned error"}}, IncompleteReply),
        ({"error": {"code": 429, "message": "Slow down"}}, RateLimited),
        ({"choices": [{"error": {"code": 400, "message": "maximum context length is 8 tokens"}}]}, TooLong),
        (Sent({"object": "error", "message": "This model's maximum context length is 8 tokens"}, 400), TooLong),
        (error(402, "Insufficient credits"), InputError),
        (error(400, "x is not a valid model ID"), InputError),
        (error(504, "context deadline exceeded: the upstream took too long"), IncompleteReply),
        (error(429, "Request too large for gpt-4.1 on tokens per min"), OverQuota),
        (error(400, "Something else"), Rejected),
    ],
)
def test_failures(reply_to, response, raised):
    with pytest.raises(raised) as caught:
        reply_to(response, Call(100, 0.2 if response == "hang" else 5))
    assert caught.type is raised


def test_failures_carry_the_wait_and_the_bill(start, connect):
    server = start(fault={1: "rate_limited", 2: "empty"}.get, retry_after=7)
    model, _ = connect(server.served)
    with pytest.raises(RateLimited) as limited:
        model.send(QUESTION, CALL)
    with pytest.raises(IncompleteReply) as empty:
        model.send(QUESTION, CALL)
    assert (limited.value.retry_after, empty.value.usage.input) == (7, server.billed[-1]["input"])


@pytest.mark.parametrize(
    ("response", "finish"),
    [
        ("refused", "refused"),
        ("blocked", "refused"),
        (completion(None, "content_filter"), "refused"),
        (error(403, "This model requires moderation. Your input was flagged for violence"), "refused"),
        ("thinking_only", "length"),
        (completion("<think>so far", "length"), "length"),
        (error(400, "Could not finish the message because max_tokens or model output limit was reached"), "length"),
    ],
)
def test_replies_without_an_answer(reply_to, response, finish):
    reply = reply_to(response)
    assert (reply.text, reply.finish, bool(reply.refusal)) == ("", finish, finish == "refused")


def test_embeddings_come_in_the_order_of_the_texts(start, connect):
    model, _ = connect(start().served)
    assert model.embed(["a", "b c"]) == ([[1, 0.5], [3, 0.5]], Usage(3))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "llama.cpp"])
def test_an_unknown_model(lcbench, start, kind):
    start(kind)
    assert "has no model other" in lcbench("sweep openai/other --cards 10 --yes", status=2).error


@pytest.mark.parametrize("kind", ["openai", "vllm"])
def test_a_bad_key(lcbench, start, kind):
    result = sweep(lcbench, start(kind, key="another"), "--cards 10", status=2)
    assert "OPENAI_API_KEY" in result.error
    assert KEY not in result.err


def test_an_address_without_v1(lcbench, start, monkeypatch):
    server = start("vllm")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    assert "/v1" in sweep(lcbench, server, "--cards 10", status=2).error


def test_credentials_in_the_address_are_sent_and_never_kept(lcbench, start, monkeypatch):
    echo = error(400, f"Bad request from me:hunter2secret with {KEY} and token=opensesame")
    server = start("llama.cpp", key=None, fault={1: echo}.get)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url.replace("//", "//me:hunter2secret@") + "/v1/?token=opensesame")
    result = sweep(lcbench, server, "--cards 10,25", status=None)
    assert all("?token=opensesame" in seen.path and "Basic" in seen.headers["authorization"] for seen in server.seen)
    kept = result.out + result.err + "".join(path.read_text(errors="replace") for path in Path("run").glob("*.*"))
    assert "Bad request" in kept
    assert not [secret for secret in ("hunter2secret", "opensesame", KEY) if secret in kept]
