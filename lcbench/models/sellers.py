"""What a model's name says about who sells it, where the server in front of it says nothing."""

import re
from typing import NamedTuple

# Families whose weights are not published, under their vendor's id in genai-prices.
_FAMILIES = {
    "aws": r"((us|eu|apac|global)\.)?(anthropic|amazon)\.\w|nova-(\d-)?(micro|lite|pro|premier)",
    "anthropic": r"claude|(haiku|sonnet|opus)($|-?\d)",
    "google": r"gemini",
    "openai": r"(ft:)?gpt-?([3-9](?!all)|chat)|chatgpt|(^|azure-|openai-)o[134]\b|codex|text-embedding-(3|ada)",
    "x-ai": r"grok",
    "mistral": r"mistral-(large|medium|embed)|magistral-medium|[a-z]+stral(-[a-z]+)?-latest",
    "deepseek": r"deepseek-(chat|reasoner)",
    "cohere": r"embed-(v\d|english|multilingual)",
    "perplexity": r"sonar($|-(pro|reasoning|deep))",
    "voyageai": r"voyage-",
    None: r"qwen[\d.]*-(coder-)?(max|plus|turbo|flash)",
}
# Open models are often named after the one that they were distilled from, and then carry a size or a file format.
_OPEN_WEIGHTS = re.compile(r"^(?!gemini-\d).*(?<![a-z\d])(\d+x)?[\d.]+b(?![a-z\d])|gguf|distill|-instruct-2")
# Gateways put the service that they call before the name. These charge for open models too.
_SERVICES = {
    **{name: name for name in ("openrouter", "azure", "groq", "cerebras", "together", "fireworks", "perplexity")},
    **{"bedrock": "aws", "vertex": "google", "gemini": "google", "xai": "x-ai"},
    **dict.fromkeys(("deepinfra", "sambanova", "dashscope")),
}
# Ollama passes a model with such a tag on to its own service.
CLOUD_TAG = re.compile(r":([^:/]*-)?cloud$", re.I)


class Seller(NamedTuple):
    price_list: str | None
    model: str  # its name on that list


def vendor_of(name: str) -> Seller | None:
    """For a model that only its vendor can run, whatever a gateway has put before its name."""
    name = name.lower().rpartition("/")[2]
    for vendor, family in _FAMILIES.items():
        if (found := re.search(rf"(?<![a-z\d])({family})", name)) and not _OPEN_WEIGHTS.search(name):
            return Seller(vendor, name[found.start() :])
    return None


def seller_of(name: str) -> Seller | None:
    prefix, slash, rest = name.partition("/")
    if CLOUD_TAG.search(name):
        return Seller(None, name)
    if slash and (service := prefix.lower().removesuffix("_ai")) in _SERVICES:
        return Seller(_SERVICES[service], rest)
    return vendor_of(name)


def is_another_model(asked: str, answered: str | None) -> bool:
    """A date or a tag after the name, or an owner before it, still means the model that was asked for."""
    if not answered:
        return False
    asked, answered = (
        re.sub(r"(@.*|:latest|-latest|-\d{3}|-\d{8}|-\d{4}-\d\d-\d\d)$", "", name.lower().rpartition("/")[2])
        for name in (asked, answered)
    )
    return asked != answered
