"""`lcbench watch` on the routes of agents and retrieval pipelines: what was lost, and what could not be judged."""

import json
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from tests.servers.compatible import FakeCompatible
from tests.servers.loopback import Loopback, Sent
from tests.servers.metered import event
from tests.servers.ollama import FakeOllama
from tests.servers.reader import always
from tests.watch.test_watch import WINDOW, Fuller, chat, deliveries, posting, readings, watch

pytestmark = pytest.mark.slow


class Routes(Fuller):
    """It answers the newer routes as Ollama 0.24 does, for messages of plain text."""

    def respond(self, seen):
        body = seen.body or {}
        if seen.path == "/v1/embeddings":
            made = self._embed({"input": body["input"]})
            data = [{"embedding": vector} for vector in made["embeddings"]]
            return {"data": data, "usage": {"prompt_tokens": made["prompt_eval_count"]}}
        if seen.path not in ("/v1/responses", "/v1/messages?beta=true", "/v1/completions"):
            return super().respond(seen)
        system = [{"role": "system", "content": body[name]} for name in ("system", "instructions") if name in body]
        turns = body.get("messages") or body.get("input") or [{"role": "user", "content": body["prompt"]}]
        count = self._chat({"messages": system + turns})["prompt_eval_count"]
        usage = {"input_tokens": count, "output_tokens": 1}
        if "prompt" in body:
            whole = {"choices": [{"text": "", "finish_reason": "stop"}], "usage": {"prompt_tokens": count}}
            events = [whole]
        elif "input" in body:
            whole = {"status": "completed", "error": None, "usage": usage}
            events = [{"response": {"status": "in_progress", "usage": None}}, {"response": whole}]
        else:
            whole = {"type": "message", "stop_reason": "end_turn", "usage": usage}
            start = {"type": "message_start", "message": {"usage": {"input_tokens": 99_999}}}
            events = [start, {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}]
        return Sent(list(map(event, events))) if body["stream"] else whole


def said(role, words):
    return {"role": role, "content": " word" * words}


def lost(result):
    return [request["lost"] for request in result.json["requests"]]


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("version", ["0.24.0", "0.11.0"])
@pytest.mark.parametrize(
    ("path", "system", "turns"),
    [("/v1/responses", "instructions", "input"), ("/v1/messages?beta=true", "system", "messages")],
)
def test_what_an_agent_loses(lcbench, serve, path, system, turns, version, stream):
    server = serve(Routes(model=always(""), default_window=WINDOW, version=version))
    histories = [chat(5, 5, 5), chat(*[100] * 9), chat(5, 5, 960)]
    bodies = [{"model": "fake", system: " rule" * 50, turns: each["messages"], "stream": stream} for each in histories]
    result = watch(lcbench, posting(*bodies, path=path), f"--json --upstream {server.url}", status=1)
    assert deliveries(result) == ["whole", "cut", "cut"]
    task = "the user's task (message 1)"
    assert lost(result)[:2] == [[], [task, "messages 2 to 5 (assistant, user)"]]
    assert lost(result)[2][:3] == ["the system prompt", task, "message 2 (assistant)"]
    assert lost(result)[2][3] in [f"about the first {share}% of message 3 (user)" for share in range(44, 51)]
    assert result.json["requests"][1]["sent_tokens"] == pytest.approx(974, rel=0.1)
    assert "word" not in result.out + result.err


@pytest.mark.parametrize("stream", [True, False])
def test_plain_completions(lcbench, serve, stream):
    server = serve(Routes(model=always(""), default_window=WINDOW))
    bodies = [{"model": "fake", "prompt": " word" * words, "stream": stream} for words in (300, 900)]
    result = watch(lcbench, posting(*bodies, path="/v1/completions"), f"--json --upstream {server.url}", status=1)
    assert deliveries(result) == ["whole", "cut"]


@pytest.mark.parametrize("path", ["/api/embed", "/v1/embeddings"])
def test_an_embedding_of_part_of_its_text(lcbench, serve, path):
    server = serve(Routes(capabilities=("embedding",), advertised=8192, embedding_limit=300))
    batches = [["short"], " word" * 300, [" word" * 10, " word" * 301, " word" * 290, " word" * 5000]]
    application = posting(*({"model": "fake", "input": texts} for texts in batches), path=path)
    result = watch(lcbench, application, f"--json --upstream {server.url}", status=1)
    assert (deliveries(result), lost(result)[2]) == (["whole", "whole", "cut"], ["the end of chunks 2, 4 of 4"])
    assert result.json["models"][0]["fixes"] == ["split the texts into chunks of less than 300 tokens"]


DROPS = {
    "a later system message": (lambda place, message: place > 0 and message["role"] == "system", "message 4 (system)"),
    "tool results": (lambda place, message: message["role"] == "tool", "message 3 (tool)"),
}


@pytest.mark.parametrize("words", [5, 2000])
@pytest.mark.parametrize(("drops", "part"), DROPS.values(), ids=DROPS)
def test_a_template_that_leaves_out_a_part(lcbench, ollama, drops, part, words):
    server = ollama(model=always(""), template_drops=drops)
    messages = [said("user", 5), said("assistant", 5), said("tool", words), said("system", words), said("user", 5)]
    result = watch(lcbench, posting({"model": "fake", "messages": messages}), status=1)
    assert (deliveries(result), lost(result), readings(server)) == (["cut"], [[part]], [])
    (fix,) = result.json["models"][0]["fixes"]
    assert "chat template" in fix


def test_a_count_that_is_too_low_for_the_words(lcbench, ollama):
    ollama(model=always(""), template_drops=DROPS["tool results"][0], version="0.11.0", default_window=32_768)
    result = watch(lcbench, posting({"model": "fake", "messages": [said("user", 5), said("tool", 2000)]}), status=1)
    assert "chat template" in result.json["models"][0]["fixes"][0]


def test_llama_cpp_with_a_template_that_has_no_tools(lcbench, serve):
    server = serve(FakeCompatible("llama.cpp", key=None))
    body = chat(5, max_tokens=9, tools=[{"type": "function", "function": {"name": "read"}}])
    result = watch(lcbench, posting(body, path="/v1/chat/completions"), f"--json --upstream {server.url}", status=1)
    assert lost(result) == [["the tool definitions"]]


def test_a_window_that_ends_the_reply(lcbench, ollama):
    ollama(model=always(" on" * 600), shifts=False)
    result = watch(lcbench, posting(chat(4009, options={"num_predict": 600})), "", status=0)
    assert "window 4,096, which ended the reply at 82 tokens" in result.err
    assert "of 8,192 holds them" in result.out
    assert '"num_ctx": 8192' in result.out


def test_a_window_that_the_server_rounds_up(lcbench, ollama):
    ollama(model=always(" on" * 150), version="0.33.0", overflow="half", window_step=256)
    bodies = [
        chat(*sizes, options={"num_ctx": 8000}) for sizes in ((7950,), (4000, 4000, 80), (8100,), (4000, 4000, 500))
    ]
    assert deliveries(watch(lcbench, posting(*bodies), status=1)) == ["whole", "cut", "cut", "cut"]


def test_an_overflow_that_ends_in_another_error(lcbench, serve):
    class NeedsAUser(FakeOllama):
        def _chat(self, body):
            kept = body["messages"] if body.get("truncate") is False else self._kept(body["messages"], WINDOW)
            self._window = WINDOW
            if all(message["role"] != "user" for message in kept):
                return Sent({"error": "no user query found in messages"}, 500)
            return super()._chat(body)

    server = serve(NeedsAUser(default_window=WINDOW))
    body = {"model": "fake", "messages": [said("user", 30), said("assistant", 5), said("tool", 490)]}
    result = watch(lcbench, posting(body), f"--upstream {server.url}", status=0)
    assert "too_long" in result.err
    assert "window 512" in result.err
    assert "Fix: send" in result.out


def test_an_mlx_model_refuses_what_does_not_fit(lcbench, serve):
    class Mlx(FakeOllama):
        def respond(self, seen):
            found = super().respond(seen)
            return found | {"details": {"format": "safetensors"}} if seen.path == "/api/show" else found

    server = serve(Mlx(overflow="refuse", model=always("")))
    result = watch(lcbench, posting(chat(3000), chat(5000)), f"--json --upstream {server.url}", status=0)
    assert deliveries(result) == ["whole", "too_long"]


@pytest.mark.parametrize(("path", "status"), [("/v1/rerank", 3), ("/api/show", 0), ("/v1/messages/count_tokens", 0)])
def test_a_route_that_is_not_judged(lcbench, ollama, path, status):
    ollama()
    result = watch(
        lcbench, lambda client: [posting(chat(5), path=each)(client) for each in (path, "/api/chat")], "", status
    )
    assert (path in result.out, "no request lost text" in result.out) == (bool(status), not status)


def test_parts_that_the_server_may_ignore(lcbench, serve):
    server = serve(Routes(model=always("")))
    body = {"model": "fake", "input": [said("user", 5)], "previous_response_id": "resp_1", "stream": False}
    result = watch(lcbench, posting(body, path="/v1/responses"), f"--json --upstream {server.url}", status=3)
    assert deliveries(result) == ["unverified"]


@pytest.mark.parametrize(("own", "status"), [(0, 3), (7, 7)])
def test_nothing_came_through(lcbench, ollama, own, status):
    ollama()
    result = lcbench("watch --", sys.executable, "-c", f"raise SystemExit({own})", status=status)
    assert "no request lost text" not in result.out


POST = """
import os, sys, urllib.request as web
web.build_opener(web.ProxyHandler({})).open(os.environ[sys.argv[1]] + sys.argv[2], b'{"model": "m", "messages": [1]}')
"""


@pytest.mark.parametrize("base", ["", "/gateway", "/v1"])
@pytest.mark.parametrize(
    ("variable", "path"), [("ANTHROPIC_BASE_URL", "/v1/messages"), ("OLLAMA_API_BASE", "/api/chat")]
)
def test_other_variables_keep_their_own_server(lcbench, ollama, serve, monkeypatch, variable, path, base):
    class Anything(Loopback):
        def respond(self, seen):
            return {}

    local, own = ollama(), serve(Anything())
    monkeypatch.setenv(variable, own.url + base)
    result = lcbench("watch --json --", sys.executable, "-c", POST, variable, path, status=3)
    assert (own.seen[0].path, local.seen, deliveries(result)) == (base + path, [], ["unverified"])


def test_the_command_ends_when_watch_is_killed(ollama):
    ollama()
    app = "import os, time; print(os.getpid(), flush=True); time.sleep(60)"
    command = [sys.executable, "-m", "lcbench", "watch", "--", sys.executable, "-c", app]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        child = psutil.Process(int(process.stdout.readline()))
        while len(psutil.Process(process.pid).children()) < 2:
            time.sleep(0.01)
        process.kill()
        # The pipe ends once the command, which shares it, has ended too.
        process.communicate(timeout=30)
    assert not child.is_running() or child.status() == psutil.STATUS_ZOMBIE


def test_saving_after_half_a_line(lcbench, ollama):
    ollama()
    Path("saved.jsonl").write_text('{"number": 1, "rou')
    watch(lcbench, posting(chat(5)), "--save saved.jsonl")
    assert json.loads(Path("saved.jsonl").read_text().splitlines()[1])["delivery"] == "whole"
