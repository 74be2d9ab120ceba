"""What `lcbench watch` passes on, and what it refuses."""

import gzip
import http.client
import json
import socket
import subprocess
import sys
import threading
from contextlib import closing

import httpx2
import pytest

from benchmarks.watch import END, PIECE, STREAMS, Instant, streams_held
from lcbench.watch import proxy
from tests.servers.loopback import Drop, Loopback, Sent
from tests.servers.ollama import FakeOllama
from tests.watch.test_watch import APP, chat, deliveries, watch

pytestmark = pytest.mark.slow


class Scripted(Loopback):
    def __init__(self, respond):
        self.respond = respond


def through(lcbench, server, application):
    return watch(lcbench, application, f"--json --upstream {server.url}")


def raw(client, method, target, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", client.base_url.port, timeout=30)) as connection:
        connection.request(method, target, headers={"Host": "127.0.0.1"} | headers)
        response = connection.getresponse()
        return response.status, response.getheaders(), response.read()


def test_status_headers_and_bytes_pass_unchanged(lcbench, serve):
    body = gzip.compress(b"\x00\xff")
    headers = [
        ("Set-Cookie", "a=1"),
        ("Set-Cookie", "b=2"),
        ("Content-Encoding", "gzip"),
        ("Content-Length", str(len(body))),
    ]
    head = "HTTP/1.1 418 Odd\r\nConnection: close\r\n" + "".join(f"{name}: {value}\r\n" for name, value in headers)
    server = serve(Scripted(lambda seen: Sent([head.encode(), b"\r\n", body], raw=True)))

    def application(client):
        for _ in range(2):
            assert raw(client, "GET", "/a%2Fb/../c?x=%20", Authorization="dummy") == (418, headers, body)

    assert deliveries(through(lcbench, server, application)) == []
    assert server.seen[1].path == "/a%2Fb/../c?x=%20"
    own = {"host": server.url[7:], "connection": "close"}
    assert server.seen[1].headers == own | {"accept-encoding": "identity", "authorization": "dummy"}


def test_no_request_goes_down_a_connection_that_the_server_is_closing(lcbench, serve):
    connection = threading.local()

    def once_a_connection(seen):
        if vars(connection).setdefault("first", seen) is not seen:
            raise Drop
        return Sent(b"{}", headers={"Connection": "keep-alive"})

    def application(client):
        assert [client.get("/api/tags").status_code, client.post("/api/show", json={}).status_code] == [200, 200]

    through(lcbench, serve(Scripted(once_a_connection)), application)


def test_a_compressed_reply_is_judged(lcbench, serve):
    class Zipping(FakeOllama):
        def stream(self, reply, seen):
            return Sent(gzip.compress(json.dumps(reply).encode()), headers={"Content-Encoding": "gzip"})

    assert deliveries(through(lcbench, serve(Zipping()), lambda c: c.post("/api/chat", json=chat(5)))) == ["whole"]


def test_an_upload_too_large_to_read_still_arrives(lcbench, serve, monkeypatch):
    monkeypatch.setattr(proxy, "MOST_BYTES", 100_000)
    server, body = serve(Scripted(lambda seen: {"done": True})), chat(600_000)
    assert deliveries(through(lcbench, server, lambda c: c.post("/api/chat", json=body))) == ["unverified"]
    assert server.seen[0].body == body


def test_a_chunked_upload_is_not_held_back(lcbench):
    arrived, received = threading.Event(), bytearray()

    def receive(listener):
        with listener.accept()[0] as connection:
            while not received.endswith(b"0\r\n\r\n"):
                received.extend(connection.recv(4096))
                if b"first" in received:
                    arrived.set()
            connection.sendall(b"HTTP/1.1 201 Created\r\nContent-Length: 0\r\n\r\n")

    def upload():
        yield b"first"
        assert arrived.wait(30)
        yield b"second"

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=receive, args=(listener,), daemon=True).start()
        flags = f"--upstream 127.0.0.1:{listener.getsockname()[1]}"
        watch(lcbench, lambda client: client.post("/api/blobs/x", content=upload()).raise_for_status(), flags)
    assert b"second" in received


def test_many_streams_at_once(lcbench, serve):
    server = serve(Instant())
    result = through(lcbench, server, lambda client: streams_held(server, str(client.base_url).rstrip("/")))
    assert deliveries(result) == ["whole"] * STREAMS


def test_hanging_up_ends_the_request_upstream(lcbench, serve):
    closed = threading.Event()

    def endless():
        try:
            while not closed.wait(0.01):
                yield PIECE
        finally:
            closed.set()

    server = serve(Scripted(lambda seen: Sent(endless()) if seen.path == "/api/chat" else {}))

    def application(client):
        with client.stream("POST", "/api/chat", json=chat(5)) as response:
            assert next(response.iter_raw()).startswith(PIECE)
        assert closed.wait(30)

    assert deliveries(through(lcbench, server, application)) == ["unverified"]


def test_a_reply_that_breaks_off_and_a_dead_server(lcbench, serve):
    def broken():
        yield PIECE + END[:5]
        raise Drop

    server = serve(Scripted(lambda seen: Sent(broken())))

    def application(client):
        with pytest.raises(httpx2.TransportError):
            client.post("/api/chat", json=chat(5))
        server.stop()
        response = client.post("/api/chat", json=chat(5))
        assert response.status_code == 502
        assert f"no answer from {server.url}" in response.json()["error"]

    assert deliveries(through(lcbench, server, application)) == ["failed", "failed"]


def test_nothing_in_a_request_changes_where_it_goes(lcbench, serve):
    other = serve(Scripted(lambda seen: {}))
    server = serve(Scripted(lambda seen: Sent(b"", 307, {"Location": other.url})))
    address = other.url.removeprefix("http://")

    def application(client):
        assert raw(client, "GET", "/")[0] == raw(client, "GET", f"//{address}/")[0] == 307
        assert raw(client, "GET", "/", Host=address)[0] == 307
        assert raw(client, "GET", f"{other.url}/")[0] in (307, 400)
        assert raw(client, "CONNECT", address)[0] in (400, 404)

    through(lcbench, server, application)
    assert other.seen == []


def test_web_pages_and_other_hosts_are_refused(lcbench, serve):
    server = serve(Scripted(lambda seen: {}))

    def application(client):
        for name, value in [
            ("Origin", "https://page.example"),
            ("Origin", "http://127.0.0.1:1"),
            ("Host", "localhost.page.example"),
            ("Sec-Fetch-Site", "cross-site"),
        ]:
            assert raw(client, "GET", "/api/tags", **{name: value})[0] == 403

    through(lcbench, server, application)
    assert server.seen == []


def test_a_commands_output_stays_out_of_the_json(ollama):
    ollama()
    command = [sys.executable, "-m", "lcbench", "watch", "--json", "--", sys.executable, "-c", APP, "5", "0"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["requests"][0]["delivery"] == "whole"
    assert "the app says http://127.0.0.1:" in done.stderr
