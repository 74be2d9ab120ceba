"""What OpenAI, OpenRouter and other gateways need: levels of thinking, cache marks, and the price of each route."""

from dataclasses import replace

import pytest

from lcbench.models.base import ModelOptions
from lcbench.models.prices import find_price
from lcbench.models.registry import assumed_info
from tests.models.samples import CALL, PROMPT, RIGHT
from tests.servers.anthropic import FakeAnthropic
from tests.servers.compatible import FakeCompatible, error
from tests.servers.google import FakeGoogle

NO_NONE = "Unsupported value: 'reasoning_effort' does not support 'none' with this model."


@pytest.mark.parametrize("kind", ["openai", "bare"])
@pytest.mark.parametrize(("offer", "level"), [("", "low"), (" Supported values are: 'medium' and 'high'.", "medium")])
def test_a_model_that_rejects_none_gets_the_nearest_level(connect, capsys, kind, offer, level):
    server = FakeCompatible(kind, "gpt-6-astra", fault={1: error(400, NO_NONE + offer)}.get)
    model, info = connect(server, thinking="off")
    assert [model.send(PROMPT, CALL).thinking_sent for _ in range(2)] == [{"reasoning_effort": level}] * 2
    assert [body["reasoning_effort"] for body in server.questions] == ["none", level, level]
    assert info.thinks and capsys.readouterr().err.count(level) == 1


@pytest.mark.parametrize(("name", "thinks"), [("anthropic/claude-sonnet-5.5", True), ("claude-haiku-4-5", False)])
def test_claude_5_behind_a_gateway_has_room_to_think(connect, name, thinks):
    assert connect(FakeCompatible("bare", name))[1].thinks == thinks


def test_openrouter_names_its_provider_and_whether_it_takes_a_schema(connect):
    model, info = connect(FakeCompatible("openrouter", rejects=("structured_outputs",)))
    assert (model.send(PROMPT, CALL).served_by, info.takes_schema) == ("DeepInfra", False)


def test_an_empty_reply_with_a_count_past_the_window_is_returned(connect):
    model, _ = connect(FakeCompatible("lmstudio", window=20, overflow="empty"))
    reply = model.send(PROMPT, CALL)
    assert not reply.text and reply.usage.input > reply.loaded.window == 20


@pytest.mark.parametrize("name", ["gpt-5.6-sol", "gpt-6-luna", "gpt-5.5"])
def test_openai_caches_the_guide_and_nothing_else(connect, name):
    model, _ = connect(server := FakeCompatible(served=name))
    shared = replace(CALL, shared=True)
    assert model.send(PROMPT, shared).text == RIGHT
    model.send(replace(PROMPT, context_in="system"), shared)
    model.send(PROMPT, CALL)
    bodies = [seen.body for seen in server.seen if seen.body]
    parts = [[p for m in body["messages"] if isinstance(m["content"], list) for p in m["content"]] for body in bodies]
    marked = [[part["text"].strip() for part in each if "prompt_cache_breakpoint" in part] for each in parts]
    explicit = name != "gpt-5.5"
    assert marked == [[PROMPT.context.strip()] * explicit] * 2 + [[]]
    assert [body.get("prompt_cache_options") for body in bodies] == [{"mode": "explicit"} if explicit else None] * 3


@pytest.mark.parametrize(
    ("fake", "vertex", "env", "price_list"),
    [
        (FakeAnthropic, False, {}, "anthropic"),
        (FakeAnthropic, True, {}, "google"),
        (FakeAnthropic, True, {"CLOUD_ML_REGION": "europe-west1"}, None),
        (FakeGoogle, False, {}, "google"),
        (FakeGoogle, True, {}, None),
    ],
)
def test_a_route_has_its_own_price_or_none(connect, fake, vertex, env, price_list):
    _, info = connect(server := fake(vertex=vertex), env=env)
    assert info.price_list == assumed_info(server.name, ModelOptions()).price_list == price_list
    assert (find_price(server.name, info, {}) is None) == (price_list is None)
    elsewhere = assumed_info(server.name, ModelOptions(url="http://127.0.0.1:9"))
    assert (elsewhere.price_list, elsewhere.billing, elsewhere.refuses_overflow) == (None, "metered", False)
