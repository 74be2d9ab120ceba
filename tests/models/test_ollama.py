"""Ollama's native API against its loopback imitation."""

import pytest

from lcbench.errors import InputError
from lcbench.models.base import ModelOptions
from lcbench.models.registry import open_model
from tests.servers.loopback import Sent
from tests.servers.ollama import FakeOllama


def test_pulling_sends_no_key_to_another_server(serve, monkeypatch):
    monkeypatch.setenv("OLLAMA_API_KEY", "only-for-the-environment")
    server = serve(FakeOllama(installed=False))
    serve(open_model("fake", ModelOptions(pull=True, url=f"me:hunter2@127.0.0.1:{server.port}"))).describe()
    assert server.installed and "only-for" not in str(server.seen)


@pytest.mark.parametrize(
    ("response", "said"),
    [(Sent([b'{"status":"pulling"}\n{"error":"no such file"}\n']), "no such file"), (Sent(b"<html>", 502), "broke")],
)
def test_a_failed_pull_says_why(ollama, serve, response, said):
    server = ollama(installed=False)
    respond = server.respond
    server.respond = lambda seen: response if seen.path == "/api/pull" else respond(seen)
    with pytest.raises(InputError, match=f"can't pull fake: .*{said}"):
        serve(open_model("fake", ModelOptions(pull=True))).describe()
