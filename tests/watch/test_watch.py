"""The verdicts of `lcbench watch`, and the command around them."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

import httpx2
import pytest

from lcbench.models.base import RequestError
from lcbench.watch import checker, traffic
from lcbench.watch.upstreams import Upstreams
from tests.servers.compatible import KEY, FakeCompatible, completion_stream
from tests.servers.loopback import Sent
from tests.servers.ollama import FakeOllama
from tests.servers.reader import always

pytestmark = pytest.mark.slow

WINDOW = 512
APP = """
import json, os, sys, urllib.request as web
body = {"model": "fake", "messages": [{"role": "user", "content": "word " * int(sys.argv[1])}]}
web.urlopen(os.environ["OLLAMA_HOST"] + "/api/chat", json.dumps(body).encode()).read()
print("the app says", os.environ["OPENAI_BASE_URL"])
sys.exit(int(sys.argv[2]))
"""
EVERY_ROUTE = """
import contextlib, os, sys, urllib.error, urllib.request as web
ollama, openai = os.environ["OLLAMA_HOST"], os.environ.get("OPENAI_BASE_URL", sys.argv[1])
urls = [ollama + "/api/tags", ollama + "/v1/models", openai + "/models", openai.removesuffix("/v1") + "/props"]
for url, key in zip(urls, "aabb"):
    with contextlib.suppress(urllib.error.HTTPError):
        web.build_opener(web.ProxyHandler({})).open(web.Request(url, headers={"X-Key": key}))
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def watch(lcbench, application, flags="--json", status=None):
    """Run watch in this process while `application(client)` runs in a thread, then end it with SIGTERM."""
    port, ended = free_port(), threading.Event()

    def drive():
        with httpx2.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=30) as client:
            while not ended.wait(0.01):
                with suppress(httpx2.TransportError):
                    client.get("/", headers={"Origin": "null"})
                    break
            else:
                return
            try:
                application(client)
            finally:
                if not ended.is_set():
                    os.kill(os.getpid(), signal.SIGTERM)

    with ThreadPoolExecutor(1) as thread:
        driven = thread.submit(drive)
        try:
            result = lcbench(f"watch --port {port} {flags}", status=status)
        finally:
            ended.set()
        driven.result()
    return result


def posting(*bodies, path="/api/chat", headers=None):
    return lambda client: [client.post(path, json=body, headers=headers) for body in bodies]


def chat(*sizes, **more):
    """A conversation whose messages have this many words, which are a token each."""
    turns = [{"role": ("user", "assistant")[n % 2], "content": " word" * size} for n, size in enumerate(sizes)]
    return {"model": "fake", "messages": turns, **more}


def deliveries(result):
    return [request["delivery"] for request in result.json["requests"]]


def probes(server):
    return [seen.body for seen in server.seen if (seen.body or {}).get("options", {}).get("num_predict") == 1]


def readings(server):
    """The probes that the model may have to read."""
    return [body for body in probes(server) if "_debug_render_only" not in body and body.get("truncate") is not False]


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(traffic, "QUIET_SECONDS", 0.02)


class Fuller(FakeOllama):
    """It also counts tools, images and `context`, and leaves the counts out of a stream from /v1."""

    def respond(self, seen):
        if seen.path != "/api/generate":
            return super().respond(seen)
        text = " old" * len(seen.body.get("context", [])) + seen.body["prompt"]
        return dict(self._chat(seen.body | {"messages": [{"role": "user", "content": text}]}))

    def stream(self, reply, seen):
        is_v1_stream = seen.path.startswith("/v1") and seen.body.get("stream")
        return Sent(completion_stream(reply, counted=False)) if is_v1_stream else super().stream(reply, seen)

    def _chat(self, body):
        tools = [{"role": "system", "content": json.dumps(body["tools"])}] if body.get("tools") else []
        messages = [
            {**m, "content": m.get("content", "") + " img" * 300 * len(m.get("images", []))} for m in body["messages"]
        ]
        return super()._chat(body | {"messages": tools + messages})


SIZES = {(5,): "whole", (400,): "whole", (2000,): "cut", (509,): "cut", (100, 100, 100): "whole"}
SIZES |= {(505, 3, 3): "cut", (450, 3, 3): "whole", (40,) * 31: "cut", (170, 170, 165): "cut"}


@pytest.mark.parametrize(
    "behaviour",
    [
        {},
        {"overflow": "half", "version": "0.33.0"},
        {"version": "0.11.0", "obeys_fields": False},
        {"obeys_fields": False},
        {"renders": False},
    ],
    ids=["0.24", "halving", "old", "ignores truncate", "shows no prompt"],
)
def test_cuts_and_dropped_messages(lcbench, ollama, behaviour):
    server = ollama(model=always(""), **behaviour)
    options = {"num_ctx": WINDOW, "num_thread": 2}
    result = watch(lcbench, posting(*(chat(*sizes, options=options) for sizes in SIZES)), status=1)
    for request, (sizes, truth) in zip(result.json["requests"], SIZES.items(), strict=True):
        # Counting in pieces can't take long turns, nor tell a cut of three tokens from an exact fit.
        is_hard = not server.obeys_fields and (len(sizes) == 3 or sizes == (509,))
        assert request["delivery"] in (truth, "unverified" if is_hard else truth), sizes
    assert result.json["requests"][2]["sent_tokens"] == pytest.approx(2006, rel=0.1)
    assert {json.dumps(probe["options"]) for probe in probes(server)} == {json.dumps(options | {"num_predict": 1})}


@pytest.mark.parametrize("behaviour", [{"counts": "uncached"}, {"counts": "missing"}, {"tells_window": False}], ids=str)
def test_poor_evidence_gives_no_wrong_verdict(lcbench, ollama, behaviour):
    ollama(model=always(""), default_window=WINDOW, **behaviour)
    found = deliveries(watch(lcbench, posting(*(chat(*sizes) for sizes in SIZES))))
    for delivery, truth in zip(found, SIZES.values(), strict=True):
        assert delivery in (truth, "unverified") or (delivery, truth) == ("shifted", "cut")
    assert (found[0], found[2]) == ("whole", "cut")


def test_a_prompt_that_plainly_fits_is_not_read_again(lcbench, ollama):
    server = ollama()
    result = watch(lcbench, posting(chat(50), chat(20, 20, 20, stream=False)), status=0)
    assert (deliveries(result), readings(server)) == (["whole", "whole"], [])


def test_a_reply_that_overflows(lcbench, ollama):
    ollama(model=always(" on" * 200), default_window=WINDOW)
    assert deliveries(watch(lcbench, posting(chat(400), chat(200)), status=1)) == ["shifted", "whole"]


def test_tools_images_context_and_streams_without_counts(lcbench, serve):
    server = serve(Fuller(model=always(""), default_window=WINDOW))
    picture = {"role": "user", "content": "See", "images": ["aGk="]}

    def application(client):
        for words in (10, 600):
            tools = [{"type": "function", "function": {"name": "f", "description": " word" * words}}]
            client.post("/api/chat", json=chat(5, tools=tools))
            client.post("/api/generate", json={"model": "fake", "prompt": "Go on", "context": [1] * words})
            client.post("/api/chat", json={"model": "fake", "messages": [picture] * (1 + (words > 10))})
            client.post("/v1/chat/completions", json=chat(495 if words > 10 else 300, 5, 5, stream=True, max_tokens=5))

    assert deliveries(watch(lcbench, application, f"--json --upstream {server.url}")) == ["whole"] * 4 + ["cut"] * 4


def test_each_request_is_judged_in_its_own_window(lcbench, ollama):
    ollama(model=always(""), default_window=WINDOW)
    result = watch(lcbench, posting(*[chat(490, 9, 9), chat(490, 9, 9, options={"num_ctx": 1024})] * 3))
    assert [(r["delivery"], r["window"]) for r in result.json["requests"]] == [("cut", WINDOW), ("whole", 1024)] * 3


def test_refusals_and_errors(lcbench, ollama):
    ollama(default_window=WINDOW, overflow="refuse")
    assert deliveries(watch(lcbench, posting(chat(900), chat(5, think=True)), status=3)) == ["too_long", "failed"]


def test_a_cloud_model_gets_no_probe(lcbench, ollama):
    server = ollama(remote=True, default_window=WINDOW)
    assert deliveries(watch(lcbench, posting(chat(900)), status=3)) == ["unverified"]
    assert [seen.path for seen in server.seen].count("/api/chat") == 1


@pytest.mark.parametrize(("kind", "expected"), [("openai", "whole"), ("bare", "unverified"), ("llama.cpp", "whole")])
def test_other_servers_get_v1_and_no_probe(lcbench, serve, monkeypatch, kind, expected):
    server = serve(FakeCompatible(kind=kind))
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    application = posting(
        chat(900, model=server.served, max_tokens=50),
        path="/v1/chat/completions",
        headers={"Authorization": f"Bearer {KEY}"},
    )
    assert deliveries(watch(lcbench, application, status=0 if expected == "whole" else 3)) == [expected]
    assert [seen.path for seen in server.seen].count("/v1/chat/completions") == 1


def test_probes_wait_for_the_application_and_the_queue_is_bounded(lcbench, serve, monkeypatch):
    monkeypatch.setattr(checker, "MOST_WAITING", 3)
    release = threading.Event()

    class Held(FakeOllama):
        def respond(self, seen):
            return (
                Sent(b"." for wait in (0, 30) if release.wait(wait) or True)
                if seen.path == "/held"
                else super().respond(seen)
            )

    server = serve(Held(model=always(""), default_window=WINDOW, renders=False))

    def application(client):
        with client.stream("GET", "/held") as held:
            posting(*[chat(490, 9, 9)] * 8)(client)
            assert readings(server) == []
            release.set()
            held.read()

    found = deliveries(watch(lcbench, application, f"--json --upstream {server.url}"))
    assert len(found) == 8
    assert set(found) == {"cut", "unverified"}


def test_a_request_ends_a_probe_that_is_under_way(lcbench, serve):
    probing, answered = threading.Event(), threading.Event()

    class Slow(FakeOllama):
        def _chat(self, body):
            if body.get("options") and not probing.is_set():
                probing.set()
                answered.wait(30)
                return Sent({"error": "this reply must not be read"}, 500)
            return super()._chat(body)

    server = serve(Slow(model=always(""), default_window=WINDOW, version="0.11.0"))

    def application(client):
        client.post("/api/chat", json=chat(900))
        assert probing.wait(30)
        client.post("/api/chat", json=chat(5))
        answered.set()

    assert deliveries(watch(lcbench, application, f"--json --upstream {server.url}")) == ["cut", "whole"]


def test_a_failure_of_the_analysis_breaks_no_request(lcbench, ollama, monkeypatch):
    ollama()
    monkeypatch.setattr(checker, "read_reply", lambda *given: 1 / 0)
    result = watch(lcbench, lambda client: client.post("/api/chat", json=chat(5)).raise_for_status())
    assert deliveries(result) == ["unverified"]


def test_the_summary_and_a_run(lcbench, ollama):
    server = ollama()
    lcbench("sweep fake --cards 10,20 --out run")
    server.model = always("")
    result = watch(lcbench, posting(chat(5), chat(5000), chat(5, model="a\x1b[2Jb\nc")), "--run run", status=1)
    assert "fake: 1 of 2 request(s) LOST TEXT (50%)" in result.out
    assert '"num_ctx": 8192' in result.out
    assert "1 of 2 prompt(s) to fake were longer than its effective context" in result.out
    assert "4,096 kept, window 4,096" in result.err
    assert r"a\x1b[2Jb c" in result.err
    assert "\x1b" not in result.out + result.err


def test_text_is_kept_only_when_asked_and_without_secrets(lcbench, ollama, monkeypatch):
    ollama(model=always("a private reply"))
    monkeypatch.setenv("OTHER_API_KEY", "dummy-from-the-environment")
    body = {"model": "fake", "messages": [{"role": "user", "content": f"private {KEY} dummy-from-the-environment"}]}
    application = posting(body, headers={"Authorization": f"Bearer {KEY}"})
    result = watch(lcbench, application)
    assert "private" not in result.out + result.err
    assert list(Path().iterdir()) == []
    watch(lcbench, application, "--save saved.jsonl")
    saved = json.loads(Path("saved.jsonl").read_text())
    assert (saved["request"]["messages"][0]["content"], saved["reply"]) == (
        "private [hidden] [hidden]",
        "a private reply",
    )


@pytest.mark.parametrize(("words", "own", "status"), [(5, 0, 0), (5000, 0, 1), (5, 7, 7), (5000, 7, 1)])
def test_a_command(lcbench, ollama, words, own, status):
    ollama()
    result = lcbench("watch --json --", sys.executable, "-c", APP, words, own, status=status)
    assert (deliveries(result), result.json["command_status"]) == (["cut" if words > 5 else "whole"], own)
    assert ("failed with exit status 7" in result.err) == bool(own)


def test_sigterm_reaches_the_command(lcbench, ollama):
    ollama()
    app = APP.replace("sys.exit(int(sys.argv[2]))", "import signal; os.kill(os.getppid(), 15); signal.pause()")
    assert deliveries(lcbench("watch --json --", sys.executable, "-c", app, 5, status=143)) == ["whole"]


def test_bad_input(lcbench):
    port = free_port()
    assert "port of watch itself" in lcbench(f"watch --port {port} --upstream localhost:{port}", status=2).error
    assert "--upstream is not an address" in lcbench("watch --upstream ftp://127.0.0.1", status=2).error
    assert "Can't run ./absent" in lcbench("watch -- ./absent", status=2).error
    assert "absent" in lcbench("watch --run absent", status=2).error
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --port" in lcbench(f"watch --port {taken.getsockname()[1]}", status=2).error


@pytest.mark.parametrize("upstream", [None, "local", "other", "third"])
@pytest.mark.parametrize("base", [None, "", "/v1", "/gateway/v1"])
def test_a_command_reaches_the_servers_that_it_would_without_watch(lcbench, ollama, serve, monkeypatch, base, upstream):
    servers = {"local": ollama(), "other": serve(FakeOllama()), "third": serve(FakeOllama())}
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.delenv("OPENAI_BASE_URL")
    if base is not None:
        monkeypatch.setenv("OPENAI_BASE_URL", servers["other"].url + base)
    # The third server stands for the address that is built into the application's SDK.
    command = [sys.executable, "-c", EVERY_ROUTE, servers["third"].url + "/v1"]

    def reached():
        found = {name: [(seen.path, seen.headers["x-key"]) for seen in one.seen] for name, one in servers.items()}
        for one in servers.values():
            one.seen.clear()
        return found

    subprocess.run(command, check=True)
    expected = reached()
    assert sum(map(len, expected.values())) == 4
    result = lcbench("watch", *(["--upstream", servers[upstream].url] if upstream else []), "--", *command, status=3)
    assert reached() == expected
    assert ("Calls to OpenAI are not watched" in result.err) == (base is None)
    assert ("doesn't redirect" in result.err) == (
        upstream == "third" or (upstream == "other" and base not in ("", "/v1"))
    )


def test_a_command_keeps_ollamas_default_address(monkeypatch):
    monkeypatch.delenv("OLLAMA_HOST")
    meant = Upstreams.of_variables()["OLLAMA_HOST"]
    assert str(meant.resolve("/v1/models")[1]) == "http://127.0.0.1:11434/v1/models"


def test_an_upstream_that_names_its_version(lcbench, ollama):
    server = ollama()
    result = watch(lcbench, posting(chat(5), path="/v1/chat/completions"), f"--upstream {server.url}/v1beta/openai")
    assert server.seen[0].path == "/v1beta/openai/chat/completions"
    assert "no request could be judged: 1 failed" in result.out


def test_dense_text_that_fills_the_window_is_cut_even_without_a_probe(lcbench, ollama, monkeypatch):
    ollama(model=always(""), tokenizer=list, version="0.11.0")
    monkeypatch.setattr(checker, "by_reading", Mock(side_effect=RequestError("no reply")))
    result = watch(lcbench, posting({"model": "fake", "messages": [{"role": "user", "content": "7" * 12_000}]}), "", 1)
    assert "#1 CUT        fake /api/chat: at least 4,097 tokens sent" in result.err
    assert '"num_ctx": 16384' in result.out


def test_no_window_is_offered_for_a_prompt_that_the_model_cannot_hold(lcbench, ollama):
    ollama(model=always(""), advertised=8192)
    result = watch(lcbench, posting(chat(20_000)), "", status=1)
    assert "must be shortened" in result.out
    assert "Fix" not in result.out
