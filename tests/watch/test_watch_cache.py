"""What `lcbench watch` says was read again, and why."""

import time
from dataclasses import dataclass

import pytest

from tests.servers.ollama import NANOSECONDS_A_TOKEN, FakeOllama
from tests.servers.reader import always
from tests.watch.test_watch import readings, watch

pytestmark = pytest.mark.slow


@dataclass
class Caching(FakeOllama):
    tells_cached: bool = False

    def _chat(self, body):
        time.sleep(0 if self._window else 0.3)  # It takes time to load a model.
        reply = super()._chat(body)
        if self.tells_cached and isinstance(reply, dict) and "prompt_eval_count" in reply:
            cached = reply["prompt_eval_count"] - reply["prompt_eval_duration"] // NANOSECONDS_A_TOKEN
            reply |= {"prompt_eval_cached_count": cached} if cached else {}
        return reply


def prose(topic, lines):
    return " ".join(f"{topic} {line} is private and lies on the {topic} shelf." for line in range(lines))


def session(turns, clock="09:00", **more):
    system = {"role": "system", "content": f"{prose('Rule', 5)} It is {clock}. {prose('Law', 30)}"}
    history = [{"role": ("user", "assistant")[n % 2], "content": prose(f"Turn{n}", 4)} for n in range(2 * turns - 1)]
    return {"model": "fake", "messages": [system, *history], **more}


SIDE = {"model": "fake", "messages": [{"role": "user", "content": "Give this chat a title."}]}
STEPS = [
    (session(1), None),
    (session(2), None),
    (session(3, "09:01"), "changed"),
    (session(4, "09:01"), None),
    (SIDE, None),
    (session(5, "09:01"), "other_request"),
    (session(6, "09:01", options={"num_ctx": 2048}), "reloaded"),
    (session(7, "09:01", options={"num_ctx": 2048}), None),
    (session(17, "09:01", options={"num_ctx": 2048}), "cut"),
    (session(18, "09:01", options={"num_ctx": 2048}), "cut"),
]


def run(lcbench, server, bodies, status):
    """The result, and the tokens that the server read for each request."""
    read = []

    def application(client):
        for body in bodies:
            if callable(body):
                time.sleep(0.3)
                body()
            else:
                read.append(client.post("/api/chat", json=body | {"stream": False}).json()["prompt_eval_duration"])

    result = watch(lcbench, application, f"--json --upstream {server.url}", status)
    return result, [time // NANOSECONDS_A_TOKEN for time in read]


def causes(result):
    return [request["cache"]["cause"] for request in result.json["requests"]]


@pytest.mark.parametrize("basis", ["counts", "timings"])
def test_each_cause(lcbench, serve, basis):
    server = serve(Caching(model=always(""), tells_cached=basis == "counts"))
    result, read = run(lcbench, server, [body for body, _ in STEPS], status=1)
    assert causes(result) == [cause for _, cause in STEPS]
    found = [request["cache"] for request in result.json["requests"]]
    assert found[1]["basis"] == found[2]["basis"] == found[5]["basis"] == basis
    for number in (2, 5, 6, 9):  # Each of these added one exchange, as the second did.
        assert found[number]["reread_tokens"] == pytest.approx(read[number] - read[1], rel=0.1)
        assert found[number]["reread_seconds"] == pytest.approx((read[number] - read[1]) / 1000, rel=0.15)
    assert (found[2]["changed_part"], found[2]["changed_offset"]) == ("the system prompt", len(prose("Rule", 5)) + 10)
    assert "private" not in result.out + result.err


def test_the_summary_names_the_change_that_saves_most(lcbench, serve):
    server = serve(Caching(model=always(""), tells_cached=True))
    bodies = [session(1), SIDE, session(2), *(session(turns, f"09:0{turns}") for turns in range(3, 7))]
    again = run(lcbench, server, bodies, status=0)[0].json["models"][0]["read_again"]
    assert (again["requests"], again["cause"], again["changed_part"]) == (5, "changed", "the system prompt")
    assert again["seconds"] == pytest.approx(again["tokens"] / 1000, rel=0.1)


@pytest.mark.parametrize("tells_cached", [True, False])
def test_a_server_that_cannot_reuse_and_one_that_was_restarted(lcbench, serve, tells_cached):
    server = serve(Caching(model=always(""), tells_cached=tells_cached, cache_limit=700))
    bodies = [session(1), session(2), lambda: setattr(server, "_window", None), session(3), session(5), session(6)]
    assert causes(run(lcbench, server, bodies, status=0)[0]) == [None, None, "reloaded", "server", "server"]


@pytest.mark.parametrize("version", ["0.33.0", "0.11.0"])
def test_watch_leaves_the_cache_to_the_application(lcbench, serve, version):
    server, seen = serve(Caching(model=always(""), tells_cached=True, version=version, default_window=1500)), []
    bodies = [step for turns in range(1, 6) for step in (session(turns), lambda: seen.extend(readings(server)))]
    result, _ = run(lcbench, server, bodies, status=None)
    assert (causes(result), seen) == ([None] * 5, [])
