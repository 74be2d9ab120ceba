"""What the runner relies on, checked on every provider."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import pytest

from lcbench.common.errors import InputError
from lcbench.models.base import (
    IncompleteReply,
    NoCredentials,
    Prompt,
    RateLimited,
    Rejected,
    RequestError,
    TimedOut,
    TooLong,
    Transient,
    Turn,
    Unreachable,
)
from tests.models.samples import CALL, PROMPT, RIGHT, SCHEMA
from tests.servers.anthropic import FakeAnthropic
from tests.servers.compatible import FakeCompatible
from tests.servers.google import FakeGoogle
from tests.servers.loopback import Drop, Sent
from tests.servers.ollama import FakeOllama

pytestmark = pytest.mark.slow


@dataclass
class NamedFaults(FakeOllama):
    """Ollama, with the faults that it can have under the names that the other servers use."""

    name = "ollama/fake"
    window: int = 4096
    retry_after: float = 0

    def __post_init__(self):
        self.default_window, self.overflow = self.window, "refuse"
        named = self.fault
        self.fault = lambda number: self._show(named(number))

    @property
    def env(self):
        return {"OLLAMA_HOST": self.url}

    def _show(self, fault):
        if fault == "hang":
            time.sleep(0.3)
        if fault in ("hang", "dropped"):
            raise Drop
        responses = {
            "rate_limited": Sent({"error": "too many requests"}, 429, {"Retry-After": self.retry_after}),
            "overloaded": Sent({"error": "server busy"}, 503),
            "early_end": Sent({"message": {"content": "{"}, "done": False}),
            "garbage": Sent(b"<html>"),
        }
        return responses[fault] if isinstance(fault, str) else fault


VENDORS = {
    "claude": FakeAnthropic,
    "claude-vertex": partial(FakeAnthropic, vertex=True),
    "gemini": FakeGoogle,
    "gemini-vertex": partial(FakeGoogle, vertex=True),
}
PAID = VENDORS | {"compatible": FakeCompatible}
ALL = PAID | {"ollama": NamedFaults}


def on(servers):
    return pytest.mark.parametrize("fake", servers.values(), ids=servers)


def always(fault):
    return lambda number: fault


def secrets(server):
    return [name for name in server.env if name.endswith(("_KEY", "_TOKEN"))]


@on(ALL)
def test_a_reply_has_its_text_and_counts(connect, fake):
    model, _ = connect(server := fake())
    assert not server.questions
    reply = model.send(replace(PROMPT, schema=SCHEMA), CALL)
    assert (reply.text, reply.finish) == (RIGHT, "stop")
    assert reply.usage.input > reply.usage.output > 0
    assert reply.first_token_seconds is not None
    assert len(server.questions) == 1


@on(ALL)
def test_system_and_history_arrive_in_order(connect, fake):
    model, _ = connect(fake(model=lambda text: text))
    history = (Turn("user", "second"), Turn("assistant", "third"))
    text = model.send(Prompt("fifth", "fourth ", "first", history), CALL).text
    places = [text.index(word) for word in ("first", "second", "third", "fourth", "fifth")]
    assert places == sorted(places)


@on(ALL)
def test_a_reply_that_is_cut_says_so(connect, fake):
    model, _ = connect(fake())
    assert model.send(PROMPT, replace(CALL, max_output=3)).finish == "length"


@on(ALL)
def test_a_prompt_over_the_window_is_too_long(connect, fake):
    model, _ = connect(fake(window=500), num_ctx="server")
    with pytest.raises(TooLong):
        model.send(replace(PROMPT, context=PROMPT.context * 100), CALL)


@on(ALL)
def test_each_failure_has_its_class_and_costs_one_attempt(connect, fake, capfd, caplog):
    expected = {
        "rate_limited": RateLimited,
        "overloaded": Transient,
        "early_end": IncompleteReply,
        "dropped": IncompleteReply,
        "garbage": IncompleteReply,
        "hang": TimedOut,
    }
    model, _ = connect(server := fake(fault=dict(enumerate(expected, 1)).get, retry_after=7))
    for number, (fault, kind) in enumerate(expected.items(), 1):
        with pytest.raises(RequestError) as caught:
            model.send(PROMPT, replace(CALL, timeout=0.2) if fault == "hang" else CALL)
        assert (type(caught.value), len(server.questions)) == (kind, number), fault
        assert kind is not RateLimited or caught.value.retry_after == 7
    assert model.send(PROMPT, CALL).text == RIGHT
    assert not capfd.readouterr().err and not caplog.records


@on(ALL)
def test_another_bad_request_is_neither_retried_nor_fatal(connect, fake):
    model, _ = connect(fake(fault=always(Sent({"error": {"message": "no\n\x1b[2Jgood"}}, 400))))
    with pytest.raises(RequestError, match=r"no .*good") as caught:
        model.send(PROMPT, CALL)
    assert type(caught.value) is Rejected and str(caught.value).isprintable()


@on(ALL)
def test_a_reply_that_trickles_ends_at_the_deadline(connect, fake):
    def trickle():
        for _ in range(200):
            time.sleep(0.02)
            yield b"\n"

    model, _ = connect(fake(fault=always(Sent(trickle()))))
    started = time.monotonic()
    with pytest.raises(TimedOut):
        model.send(PROMPT, replace(CALL, timeout=0.15))
    assert time.monotonic() - started < 2


@on({name: ALL[name] for name in ALL if "vertex" not in name})
def test_an_endless_reply_is_cut(connect, fake, monkeypatch):
    monkeypatch.setattr("lcbench.models.http.MAX_WIRE_BYTES", 1_000_000)
    model, _ = connect(fake(fault=always(Sent(itertools.repeat(b"x" * 500_000)))))
    with pytest.raises(IncompleteReply, match="ran past"):
        model.send(PROMPT, CALL)


@on(ALL)
def test_a_server_that_is_gone_is_unreachable(connect, fake):
    model, _ = connect(server := fake())
    server.stop()
    with pytest.raises(Transient):  # the open connection may be tried first
        model.send(PROMPT, CALL)
    with pytest.raises(Unreachable):
        model.send(PROMPT, CALL)


@on(PAID)
def test_usage_is_what_was_billed(connect, fake):
    model, _ = connect(server := fake())
    prompt = replace(PROMPT, context=PROMPT.context * 300)
    replies = [model.send(prompt, replace(CALL, shared=True)) for _ in range(2)]
    for reply, billed in zip(replies, server.billed, strict=True):
        assert {name: getattr(reply.usage, name) or 0 for name in billed} == billed
        assert reply.model_version


@on(PAID)
def test_replies_without_an_answer_are_told_apart(connect, fake):
    model, _ = connect(server := fake(fault={1: "thinking_only", 2: "refused", 3: "blocked", 4: "empty"}.get))
    thought = model.send(PROMPT, CALL)
    assert (thought.text, thought.finish, thought.usage.output) == ("", "length", CALL.max_output)
    for _ in range(2):
        reply = model.send(PROMPT, CALL)
        assert reply.finish == "refused" and reply.refusal
    with pytest.raises(IncompleteReply) as caught:
        model.send(PROMPT, CALL)
    assert caught.value.usage.input == server.billed[-1]["input"]


@on(PAID)
def test_a_spent_quota_stops_the_run(connect, fake):
    model, _ = connect(fake(fault=always("quota")))
    with pytest.raises(InputError):
        model.send(PROMPT, CALL)


@on(PAID)
def test_requests_run_side_by_side(connect, fake):
    model, _ = connect(server := fake(delay=0.25))
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(lambda _: model.send(PROMPT, CALL).text, range(4))) == {RIGHT}
    assert server.most_in_flight == 4


@on(VENDORS)
def test_a_bad_key_is_named_and_not_repeated(connect, serve, fake):
    (variable,) = secrets(serve(fake()))
    for key in ("wrong-secret-key", "wrong-secret\nkey"):
        with pytest.raises(InputError, match=variable) as caught:
            connect(fake(), env={variable: key})[0].send(PROMPT, CALL)
        assert "wrong-secret" not in str(caught.value)


@on(VENDORS)
def test_without_a_key_nothing_is_sent(connect, serve, fake):
    (variable,) = secrets(serve(fake()))
    with pytest.raises(NoCredentials, match=variable):
        connect(server := fake(), env={variable: None})
    assert not server.seen


@on(VENDORS)
def test_an_unknown_model_stops_the_run(connect, fake):
    server = fake()
    with pytest.raises(InputError, match=r"has no model .*-nope"):
        connect(server, f"{server.name}-nope")[0].send(PROMPT, CALL)


@on(VENDORS)
def test_describing_and_counting_are_free(connect, fake):
    model, deployment = connect(server := fake(window=200_000))
    assert deployment.billing == "metered"
    assert deployment.advertised_tokens == (None if server.vertex else 200_000)
    assert deployment.refuses_overflow
    prompt = replace(PROMPT, system="Be brief.", history=(Turn("user", "Hi"), Turn("assistant", "")), schema=SCHEMA)
    counted = model.count_tokens(prompt)
    assert not server.billed
    assert counted == model.send(prompt, CALL).usage.input


@on(VENDORS)
def test_a_missing_count_endpoint_is_asked_once(connect, fake):
    model, _ = connect(server := fake(counts_tokens=False))
    before = len(server.seen)
    assert [model.count_tokens(PROMPT) for _ in range(2)] == [None, None]
    assert len(server.seen) == before + 1


@on(VENDORS)
def test_vendors_errors_at_the_edges(connect, fake):
    model, _ = connect(fake(fault={1: "stream_error", 2: Sent(b"<html>Too large</html>", 413), 3: Sent({})}.get))
    with pytest.raises(IncompleteReply, match="Overloaded") as caught:
        model.send(PROMPT, CALL)
    assert caught.value.usage is None
    with pytest.raises(Rejected):
        model.send(PROMPT, CALL)
    with pytest.raises(IncompleteReply):
        model.send(PROMPT, CALL)
    assert model.send(PROMPT, replace(CALL, max_output=64_000)).text == RIGHT


@on(VENDORS)
def test_a_bad_address_is_named(connect, serve, fake):
    (variable,) = [name for name in serve(fake()).env if name.endswith("BASE_URL")]
    with pytest.raises(InputError, match=variable):
        connect(fake(), env={variable: "127.0.0.1:9"})
