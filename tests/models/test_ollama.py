"""Ollama's native API against its loopback imitation."""

from contextlib import closing

import pytest

from lcbench.common.errors import InputError
from lcbench.models.base import IncompleteReply, ModelOptions, OutOfMemory, Rejected
from lcbench.models.registry import compatible_api, open_model
from tests.models.samples import CALL, PROMPT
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


@pytest.fixture
def both_ways(serve):
    """A model through the native API and through /v1, each with what it reports."""

    def start(name="fake", thinking="default", **behaviour):
        server = serve(FakeOllama(**behaviour))
        native = serve(open_model(name, ModelOptions(thinking=thinking, url=server.url)))
        return server, native, native.describe(), serve(closing(compatible_api(native))).describe()

    return start


@pytest.mark.parametrize(("name", "hosted"), [("gpt-oss:120b-cloud", True), ("glm:Cloud", True), ("a-cloud:1b", False)])
def test_a_cloud_tag_means_a_hosted_model(both_ways, name, hosted):
    _, _, native, v1 = both_ways(name)
    assert native.billing == v1.billing == ("metered" if hosted else "free")
    assert {native.sizes_window, native.cuts_from_start, v1.cuts_from_start, bool(v1.window_fix)} == {not hosted}


@pytest.mark.parametrize(
    ("values", "level", "think", "effort"),
    [
        ((), "high", True, "high"),
        ((), "off", False, "none"),
        ((False, "low", "medium", "xhigh"), "medium", "medium", "medium"),
        ((False, "high", "max"), "low", "high", "high"),
        (("low", "high"), "off", "low", "low"),
        ((True,), "off", True, "low"),
    ],
)
def test_a_model_gets_the_nearest_level_that_it_has(both_ways, values, level, think, effort):
    server, model, native, v1 = both_ways(thinking=level, capabilities=("thinking",), thinking_values=values)
    model.send(PROMPT, CALL)
    assert server.questions[0]["think"] == native.thinking_sent["think"] == think
    assert v1.thinking_sent == {"reasoning_effort": effort}
    assert {native.thinks, native.count_includes_thinking, v1.count_includes_thinking} == {think is not False}


@pytest.mark.parametrize(
    "said",
    ["hipMalloc failed", "allocation failed", "not enough memory", "VK_ERROR_OUT_OF_DEVICE_MEMORY", "ErrorOutOfMemory"],
)
def test_wordings_of_a_lack_of_memory(both_ways, said):
    with pytest.raises(OutOfMemory):
        both_ways(fault=lambda number: Sent({"error": said}, 500))[1].send(PROMPT, CALL)


def test_a_hosted_models_error_may_be_billed(both_ways):
    with pytest.raises(IncompleteReply):
        both_ways("fake:cloud", fault=lambda number: Sent({"error": "oops"}, 500))[1].send(PROMPT, CALL)


def test_a_refusal_inside_a_stream_keeps_its_status(both_ways):
    with pytest.raises(Rejected):
        both_ways(fault=lambda number: Sent([b'{"error": "no", "status": 400}\n']))[1].send(PROMPT, CALL)
