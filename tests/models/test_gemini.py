from dataclasses import replace

import pytest

from lcbench.common.errors import InputError
from lcbench.models.base import IncompleteReply, Usage
from tests.models.samples import CALL, PROMPT, RIGHT
from tests.servers.google import KEY, FakeGoogle, error, stream, vector


@pytest.mark.parametrize(
    ("name", "level", "sent", "thinks"),
    [
        ("gemini-3.6-flash", "default", None, True),
        ("gemini-3.6-flash", "high", {"thinking_level": "HIGH"}, True),
        ("gemini-3.5-flash", "off", {"thinking_level": "MINIMAL"}, True),
        ("gemini-3.8-flash", "off", {"thinking_level": "LOW"}, True),
        ("gemini-3.1-pro-preview", "off", {"thinking_level": "LOW"}, True),
        ("gemini-2.5-flash", "off", {"thinking_budget": 0}, False),
        ("gemini-2.5-pro", "off", {"thinking_budget": 128}, True),
        ("gemini-2.5-pro", "medium", {"thinking_budget": 4096}, True),
        ("gemini-2.0-flash", "high", None, False),
    ],
)
def test_thinking_is_what_the_model_accepts(connect, capsys, name, level, sent, thinks):
    model, deployment = connect(server := FakeGoogle(), name, thinking=level)
    assert model.send(PROMPT, CALL).text == RIGHT
    assert server.questions[0]["generationConfig"].get("thinkingConfig") == sent
    assert (deployment.thinking_sent.get("thinkingConfig"), deployment.thinks) == (sent, thinks)
    assert capsys.readouterr().err.count("can't turn thinking off") == (level == "off" and thinks)


def test_a_routed_model_tells_who_answered_and_thinking_is_output(connect):
    model, _ = connect(server := FakeGoogle(thinking_tokens=30), "gemini-3.5-flash")
    reply = model.send(PROMPT, replace(CALL, max_output=500_000))
    assert reply.model_version == "gemini-3.6-flash"
    assert reply.usage.output == server.billed[0]["output"] > reply.usage.thinking == 30


def test_a_continuation_is_not_followed(connect):
    model, _ = connect(server := FakeGoogle(fault={1: "continuation"}.get))
    assert model.send(PROMPT, CALL).finish == "length"
    assert len(server.billed) == 1


def test_the_cache_needs_no_mark(connect):
    model, _ = connect(FakeGoogle())
    prompt = replace(PROMPT, context=PROMPT.context * 300)
    first, second = (model.send(replace(prompt, question=question), CALL).usage for question in ("One?", "Two?"))
    assert first.cache_read == 0 and 4096 <= second.cache_read < second.input


def test_an_unknown_finish_is_no_answer_and_no_warning(connect, recwarn):
    response = stream({"candidates": [{"content": {"parts": [{"text": "{"}]}, "finishReason": "NOVEL"}]})
    model, _ = connect(FakeGoogle(fault=lambda number: response))
    with pytest.raises(IncompleteReply, match="NOVEL"):
        model.send(PROMPT, CALL)
    assert not [warning for warning in recwarn if "NOVEL" in str(warning.message)]


def test_an_unserved_region_stops_the_run(connect):
    response = error(400, "FAILED_PRECONDITION", "User location is not supported for the API use.")
    model, _ = connect(FakeGoogle(fault=lambda number: response))
    with pytest.raises(InputError, match="location"):
        model.send(PROMPT, CALL)


def test_an_alias_uses_the_beta_api(connect):
    assert connect(FakeGoogle(name="gemini-flash-latest"))[0].send(PROMPT, CALL).text == RIGHT


def test_vertex_takes_a_key_too(connect):
    model, _ = connect(FakeGoogle(vertex=True), env={"GOOGLE_OAUTH_ACCESS_TOKEN": None, "GOOGLE_API_KEY": KEY})
    assert model.send(PROMPT, CALL).text == RIGHT


@pytest.mark.parametrize("vertex", [False, True])
@pytest.mark.parametrize("name", ["gemini-embedding-001", "gemini-embedding-2"])
def test_each_text_gets_its_own_vector(connect, name, vertex):
    model, _ = connect(server := FakeGoogle(vertex=vertex), name)
    texts = [f"card {number}" for number in range(64)]
    vectors, usage = model.embed(texts)
    assert vectors == [vector(text) for text in texts]
    assert usage == Usage(sum(billed["input"] for billed in server.billed), 0)
    assert model.embed([]) == ([], Usage(0, 0))
