from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from lcbench.common.errors import InputError
from lcbench.models.base import Prompt, Turn
from tests.models.samples import CALL, PROMPT, RIGHT, SCHEMA
from tests.servers.anthropic import KEY, FakeAnthropic, error

LONG = replace(PROMPT, context=PROMPT.context * 50, schema=SCHEMA)
SHARED = replace(CALL, shared=True)


def adaptive(effort):
    return {"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}}


@pytest.mark.parametrize("vertex", [False, True])
@pytest.mark.parametrize(
    ("name", "level", "sent", "thinks"),
    [
        ("claude-haiku-5-5", "default", {}, True),
        ("claude-haiku-5-5", "off", {"thinking": {"type": "disabled"}}, False),
        ("claude-haiku-5-5", "high", adaptive("high"), True),
        ("claude-sonnet-5-5", "off", {"thinking": {"type": "between_tools"}}, False),
        ("claude-opus-5-5", "off", adaptive("low"), True),
        ("claude-haiku-4-5", "default", {}, False),
        ("claude-haiku-4-5", "low", {"thinking": {"type": "enabled", "budget_tokens": 1024}}, True),
    ],
)
def test_thinking_is_what_the_model_accepts(connect, capsys, vertex, name, level, sent, thinks):
    model, deployment = connect(server := FakeAnthropic(vertex=vertex, thinking_tokens=20), name, thinking=level)
    reply = model.send(PROMPT, replace(CALL, max_output=16_000))
    assert (deployment.thinking_sent, deployment.thinks) == (sent, thinks)
    assert {key: value for key, value in server.questions[0].items() if key in adaptive("")} == sent
    assert (reply.text, reply.usage.thinking) == (RIGHT, 20 if thinks else None)
    assert capsys.readouterr().err.count("can't turn thinking off") == (level == "off" and thinks)


def test_effort_and_schema_share_a_field(connect):
    model, deployment = connect(server := FakeAnthropic(), thinking="low")
    model.send(LONG, CALL)
    assert set(server.questions[0]["output_config"]) == {"effort", "format"}
    assert deployment.thinking_sent == adaptive("low")


def test_a_thinking_budget_must_fit_the_output(connect):
    model, _ = connect(server := FakeAnthropic(), "claude-haiku-4-5", thinking="medium")
    with pytest.raises(InputError, match="--max-output"):
        model.send(PROMPT, CALL)
    assert not server.questions


def test_the_models_limits_are_kept(connect):
    model, deployment = connect(FakeAnthropic(structured_outputs=False))
    assert (deployment.output_limit, deployment.takes_schema) == (128_000, False)
    assert model.send(PROMPT, replace(CALL, max_output=500_000)).text == RIGHT


def test_only_shared_context_is_cached_and_only_for_one_schema(connect):
    model, deployment = connect(FakeAnthropic())
    assert model.send(LONG, CALL).usage.cache_write == 0
    written = model.send(LONG, SHARED).usage.cache_write
    assert model.send(replace(LONG, question="And LF-2?"), SHARED).usage.cache_read == written > 0
    assert model.send(replace(LONG, schema={"type": "object"}), SHARED).usage.cache_read == 0
    assert model.send(PROMPT, SHARED).usage.cache_write == 0
    assert deployment.one_schema


def test_without_context_the_history_is_cached(connect):
    model, _ = connect(FakeAnthropic())
    history = (Turn("user", LONG.context), Turn("assistant", "Noted."))
    written = model.send(Prompt("One?", history=history), SHARED).usage.cache_write
    assert model.send(Prompt("Two?", history=history), SHARED).usage.cache_read == written > 0


def test_requests_sent_together_each_pay_for_a_write(connect):
    model, _ = connect(FakeAnthropic(delay=0.25))
    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(lambda _: model.send(LONG, SHARED).usage.cache_write, range(2)))


def test_an_empty_balance_stops_the_run(connect):
    response = error(400, "invalid_request_error", "Your credit balance is too low to access the Anthropic API.")
    model, _ = connect(FakeAnthropic(fault=lambda number: response))
    with pytest.raises(InputError, match="is spent"):
        model.send(PROMPT, CALL)


def test_a_retired_model_is_refused(connect):
    with pytest.raises(InputError, match="retired"):
        connect(FakeAnthropic(lifecycle="retired"))


def test_the_sdk_keeps_its_warnings(connect, recwarn):
    connect(FakeAnthropic(name="claude-opus-4-5"))[0].send(PROMPT, CALL)
    assert not [warning for warning in recwarn if "claude" in str(warning.message)]


def test_a_gateway_needs_no_models_endpoint(connect):
    token = {"ANTHROPIC_API_KEY": None, "ANTHROPIC_AUTH_TOKEN": KEY}
    model, deployment = connect(FakeAnthropic(lists_models=False), env=token, thinking="off")
    assert (deployment.advertised_tokens, model.send(PROMPT, CALL).text) == (None, RIGHT)


def test_vertex_can_be_chosen_beside_a_key(connect):
    env = {"ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_USE_VERTEX": "1", "CLOUD_ML_REGION": "europe-west1"}
    connect(server := FakeAnthropic(vertex=True), env=env)[0].send(PROMPT, CALL)
    assert "/locations/europe-west1/" in server.seen[0].path


@pytest.mark.parametrize("content", [None, "[]", '{"type": "service_account"}'])
def test_a_bad_credentials_file_is_named(connect, tmp_path, content):
    if content:
        (tmp_path / "key.json").write_text(content)
    env = {"GOOGLE_OAUTH_ACCESS_TOKEN": None, "GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / "key.json")}
    with pytest.raises(InputError, match="GOOGLE_APPLICATION_CREDENTIALS"):
        connect(FakeAnthropic(vertex=True), env=env)
