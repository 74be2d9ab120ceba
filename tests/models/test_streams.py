"""Streamed replies: their framing, their deadline, the first token, loops and log-probabilities."""

import json
import time
from dataclasses import replace

import pytest

from lcbench.models.base import Call, IncompleteReply, TimedOut, TokenChoice
from lcbench.models.compatible import endpoint
from lcbench.models.streams import FirstToken, read_events
from tests.models.fuzz import fuzz_streams
from tests.models.samples import CALL, PROMPT, RIGHT
from tests.models.test_contract import ALL, always, on
from tests.servers.compatible import FakeCompatible, completion_stream, error
from tests.servers.loopback import Drop, Sent
from tests.servers.ollama import chat_stream

pytestmark = pytest.mark.slow

OWN_HTTP = {name: ALL[name] for name in ("ollama", "compatible")}
LOOP = '{"LF-1": ' + "la " * 31
ABORT = "prediction aborted, token repeat limit reached"


def unfinished(fake, text):
    if fake is FakeCompatible:
        return completion_stream({"choices": [{"message": {"content": text}, "finish_reason": None}]})[:-1]
    return chat_stream({"message": {"content": text}})[:-1]


def test_damaged_streams():
    assert fuzz_streams(1500) == []


@pytest.mark.parametrize(
    "data",
    [b'{\n\n "a": [\n {}\n ]\n}', b'event: x\r\ndata: {"a":\r\ndata: [{}]}\r\n\r\ndata: [DONE]', b'{"a": [{}]}\n\n'],
)
def test_each_framing_gives_the_same_object(data):
    assert list(read_events([data])) == [{"a": [{}]}]


def test_the_first_token_is_the_first_text_and_not_the_first_event():
    clock = FirstToken()

    def events():
        yield {"choices": [{"delta": {"role": "assistant", "content": ""}}]}
        assert clock.seconds is None
        yield {"choices": [{"delta": {"reasoning": "hm"}}]}
        assert clock.seconds is not None

    assert endpoint.gather(events(), clock)["choices"][0]["message"]["reasoning"] == "hm"


@on(ALL)
def test_dripped_headers_end_at_the_deadline(connect, fake):
    def drip():
        yield b"HTTP/1.1 200 OK\r\nX-Slow: "
        for _ in range(500):  # If it is waited for, the reply ends as a broken connection.
            time.sleep(0.02)
            yield b"x"

    model, _ = connect(fake(fault={1: Sent(drip(), raw=True)}.get))
    with pytest.raises(TimedOut):
        model.send(PROMPT, replace(CALL, timeout=0.15))
    assert model.send(PROMPT, CALL).text == RIGHT


@on(OWN_HTTP)
def test_an_aborted_loop_is_a_reply(connect, fake):
    lines, abort = unfinished(fake, LOOP), json.dumps({"error": ABORT}).encode()
    faults = {1: Sent(lines), 2: Sent([*lines, abort]), 3: Sent(abort, 500), 4: Sent(unfinished(fake, "{" + "\n" * 31))}
    model, _ = connect(fake(fault=faults.get))
    replies = [model.send(PROMPT, CALL) for _ in faults]
    assert [reply.text.strip() for reply in replies] == [LOOP.strip(), LOOP.strip(), "", "{"]
    assert {reply.finish for reply in replies} == {"repetition"}


@on(OWN_HTTP)
def test_a_stream_that_merely_broke_is_no_loop(connect, fake):
    def dropped():
        yield from unfinished(fake, LOOP)
        raise Drop

    model, _ = connect(fake(fault={1: Sent(dropped()), 2: Sent(unfinished(fake, RIGHT))}.get))
    for _ in range(2):
        with pytest.raises(IncompleteReply):
            model.send(PROMPT, CALL)


@pytest.mark.parametrize(
    "behaviour", [{"rejects": ("stream",)}, {"rejects": ("stream_options",)}, {"streams": "plain"}]
)
def test_a_server_that_does_not_stream(connect, behaviour):
    model, _ = connect(server := FakeCompatible("bare", **behaviour))
    for reply in (model.send(PROMPT, CALL), model.send(PROMPT, CALL)):
        assert (reply.text, reply.usage.input, reply.first_token_seconds) == (RIGHT, server.billed[0]["input"], None)
    assert sum(bool(seen.body) for seen in server.seen) == 2 + ("rejects" in behaviour)


def test_streaming_is_given_up_where_it_is_refused_in_unknown_words(connect):
    server = FakeCompatible("bare", fault=lambda number: (server.questions[-1]["stream"] and error(400, "No.")) or None)
    model, _ = connect(server)
    assert [model.send(PROMPT, CALL).text for _ in range(2)] == [RIGHT, RIGHT]
    assert [body["stream"] for body in server.questions] == [True, False, False]


def test_streaming_is_given_up_where_it_loses_the_counts(connect):
    model, _ = connect(FakeCompatible("bare", streams="uncounted"))
    with pytest.raises(IncompleteReply, match="no token counts"):
        model.send(PROMPT, Call(16))
    assert model.send(PROMPT, Call(16)).usage.input


def test_an_error_after_some_text_may_be_billed(connect):
    late = Sent([*unfinished(FakeCompatible, "{"), b'data: {"error": {"code": 429, "message": "Slow down"}}\n\n'])
    with pytest.raises(IncompleteReply, match="broke off"):
        connect(FakeCompatible(fault=always(late)))[0].send(PROMPT, CALL)


@on(OWN_HTTP | {"plain": lambda **behaviour: FakeCompatible(streams="plain", **behaviour)})
def test_logprobs(connect, fake):
    top = [("2", -0.25), ("3", -2), ("4", float("-inf")), ("5", None)]
    model, _ = connect(server := fake(logprobs=lambda text: [("2", -0.25, top), ("x", float("nan"), []), ("4", 0, [])]))
    assert model.send(PROMPT, CALL).logprobs == []
    reply = model.send(PROMPT, replace(CALL, logprobs=True))
    assert reply.logprobs == [TokenChoice("2", -0.25, top[:2]), TokenChoice("4", 0, [])]
    assert [body.get("top_logprobs") for body in server.questions] == [None, 20]


def test_rejected_logprobs_are_dropped(connect):
    reply = connect(FakeCompatible(rejects=("top_logprobs",)))[0].send(PROMPT, replace(CALL, logprobs=True))
    assert (reply.text, reply.logprobs) == (RIGHT, [])
