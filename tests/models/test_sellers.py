"""What a name behind a gateway says about its price. Nothing here opens a connection."""

import pytest

from lcbench.models.base import ModelOptions, Usage
from lcbench.models.compatible.endpoint import read_usage
from lcbench.models.prices import find_price
from lcbench.models.registry import assumed_info

PRICED = """gpt-4o GPT-4o-mini openai/gpt-5 azure/gpt-4o azure-gpt-4o team/prod/gpt-4.1 o3 o4-mini chatgpt-4o-latest
claude-haiku-5-5 anthropic/claude-opus-5-5 claude-haiku-4-5-20251001 vertex_ai/claude-sonnet-4-5
bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0 us.amazon.nova-pro-v1:0 gemini/gemini-3.6-flash
models/gemini-2.5-pro gemini-1.5-flash-8b xai/grok-4.5 x-ai/grok-3-mini mistral/mistral-large-latest
deepseek/deepseek-chat sonar-pro text-embedding-3-small gemini-embedding-001 groq/llama-3.3-70b-versatile
openrouter/openai/gpt-4o"""
UNPRICED = "claude-unheard-of sonnet gpt-oss:120b-cloud ollama/glm-5:cloud qwen3-max deepinfra/Qwen/Qwen3-32B"
OPEN = """gpt-oss-20b openai/gpt-oss-120b gpt2 gpt-j gpt4all-falcon google/gemma-3-4b-it llama3.2 qwen3:8b marco-o1
Qwen3.5-27B-Claude-4.6-Opus-Reasoning-Distilled gpt4-x-vicuna-13b deepseek-ai/DeepSeek-V3 mistral-7b opus-mt-en-de
mistralai/Mistral-Large-Instruct-2411 nomic-embed-text text-embedding-nomic-embed-text-v1.5 cloud-llama house-model"""


@pytest.mark.parametrize("name", f"{PRICED} {UNPRICED} {OPEN}".split())
def test_a_name_behind_a_private_gateway(name):
    info = assumed_info(f"openai/{name}", ModelOptions(url="http://10.0.0.5:4000/v1"))
    assert info.billing == ("unknown" if name in OPEN.split() else "metered")
    assert (find_price(name, info, {}) is not None) == (name in PRICED.split())


def test_a_public_service_is_not_taken_to_charge_the_vendors_price():
    info = assumed_info("openai/gpt-4o", ModelOptions(url="https://llm.example.com/v1"))
    assert (info.billing, find_price("gpt-4o", info, {})) == ("metered", None)


@pytest.mark.parametrize("url", ["ollama.com", "https://ollama.com/", "https://api.ollama.com", "http://ollama.com"])
def test_every_model_at_ollamas_own_service_is_sold(url):
    assert assumed_info("gemma3:4b", ModelOptions(url=url)).billing == "metered"


@pytest.mark.parametrize(
    ("usage", "usd"),
    [
        ({"cost": 0.5}, 0.5),
        ({"cost": 0.5, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.6}}, 0.5),
        ({"cost": 0.5, "cost_details": {"upstream_inference_cost": 0.5}}, 0.5),
        ({"cost": 0.5, "cost_details": {"upstream_inference_cost": 10}}, 10.5),
        ({"cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": 10}}, 10),
        ({"cost": 0, "is_byok": True}, None),
        ({"cost": 0, "is_byok": False}, 0),
        *(({"cost": cost}, None) for cost in (0, -1, True, "dear", {}, float("nan"), float("inf"), 10**400)),
    ],
)
def test_a_reported_cost(usage, usd):
    assert read_usage({"usage": {"prompt_tokens": 9, "completion_tokens": 1, **usage}}) == Usage(9, 1, usd=usd)
