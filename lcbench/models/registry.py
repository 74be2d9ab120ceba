"""Which provider a model's name stands for."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from importlib import import_module

from lcbench.errors import InputError
from lcbench.models import embedded
from lcbench.models.base import Deployment, Model, ModelOptions

Opener = Callable[[str, ModelOptions], AbstractContextManager[Model]]


def _provider(module: str, name: str) -> Opener:
    """The SDKs take seconds to import, so each waits until one of its models is named."""
    return lambda model, options: closing(getattr(import_module(f"lcbench.models.{module}"), name)(model, options))


@contextmanager
def _embedded(name: str, options: ModelOptions) -> Iterator[Model]:
    from lcbench.models.ollama import Ollama

    if name not in embedded.MODELS:
        raise InputError(f"There is no embedded model {name!r}. Choose from: {', '.join(embedded.MODELS)}.")
    with embedded.private_ollama(name) as url, closing(Ollama(name, options, url)) as model:
        yield model


PROVIDERS: dict[str, Opener] = {
    "ollama": _provider("ollama", "Ollama"),
    "embedded": _embedded,
    "anthropic": _provider("hosted.claude", "Claude"),
    "google": _provider("hosted.gemini", "Gemini"),
    "openai": _provider("compatible", "Compatible"),
    "minilm": _provider("minilm", "MiniLM"),
    "sim": _provider("sim", "Simulated"),
}
_HOSTED = ("anthropic", "google", "openai")
_TOKENS_PER_CHARACTER = {"claude": 0.43, "gemini": 0.29, "gemma": 0.29, "gpt": 0.26}
_FAMILIES = {"claude-": "anthropic", "gemini-": "google"}


def split_name(name: str) -> tuple[str, str]:
    """The provider, and the name that it knows the model by."""
    prefix, slash, rest = name.partition("/")
    if slash and prefix in PROVIDERS:
        provider, name = prefix, rest
    elif name in embedded.MODELS:
        provider = "embedded"
    elif name == "minilm":
        provider = "minilm"
    else:
        family = next((owner for start, owner in _FAMILIES.items() if name.startswith(start)), "ollama")
        provider = "ollama" if ":" in name else family
    if not name.strip() or not name.isprintable():
        raise InputError(f"{name!r} is not a model's name. Give one such as gemma3:4b.")
    return provider, name


def open_model(name: str, options: ModelOptions) -> AbstractContextManager[Model]:
    provider, bare = split_name(name)
    return PROVIDERS[provider](bare, options)


def is_local(name: str) -> bool:
    """Whether the name alone shows that requests cost nothing."""
    return split_name(name)[0] not in _HOSTED and not name.endswith(("-cloud", ":cloud"))


def assumed_deployment(name: str) -> Deployment:
    """What can be said about a model without asking its server."""
    provider, bare = split_name(name)
    if provider not in _HOSTED:
        return Deployment(provider, bare, billing="free" if is_local(name) else "unknown")
    # Behind openai/ there can be any server, so OpenAI's prices hold only at OpenAI's address.
    if provider == "openai" and os.environ.get("OPENAI_BASE_URL"):
        return Deployment(provider, bare, billing="unknown")
    return Deployment(provider, bare, billing="metered", price_list=provider, refuses_overflow=True, thinks=True)


def tokens_per_character(name: str) -> float:
    """A rough figure for product cards, from published counts of cards like ours."""
    return next((ratio for family, ratio in _TOKENS_PER_CHARACTER.items() if family in name), 0.3)


def is_another_model(asked: str, answered: str | None) -> bool:
    """A date or a tag after the name, or an owner before it, still means the model that was asked for."""
    if not answered:
        return False
    asked, answered = (
        re.sub(r"(@.*|:latest|-latest|-\d{3}|-\d{8}|-\d{4}-\d\d-\d\d)$", "", name.lower().rpartition("/")[2])
        for name in (asked, answered)
    )
    return asked != answered
