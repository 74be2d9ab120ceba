"""Which provider a model's name stands for."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Literal

from lcbench.common.errors import InputError
from lcbench.models import embedded
from lcbench.models.base import CODE_NAME, NO_MODEL, PRIVATE_ADDRESS, USUAL_RATIO, Model, ModelOptions, ServerInfo
from lcbench.models.sellers import CLOUD_TAG

Opener = Callable[[str, ModelOptions], AbstractContextManager[Model]]


@dataclass(frozen=True)
class Provider:
    open: Opener
    # What its requests cost until a server says more. A provider that declares nothing is not taken for free.
    billing: Literal["free", "metered", "unknown"] = "unknown"


def _lazily(module: str, name: str) -> Opener:
    """The SDKs take seconds to import, so each waits until one of its models is named."""
    return lambda model, options: closing(getattr(import_module(f"lcbench.models.{module}"), name)(model, options))


def _private(name: str, options: ModelOptions, *, is_embedded: bool = True) -> AbstractContextManager[Model]:
    from lcbench.models.embedded.model import open_private

    return open_private(name, options, is_embedded=is_embedded)


PROVIDERS = {
    "ollama": Provider(_lazily("ollama", "Ollama"), "free"),
    "embedded": Provider(_private, "free"),
    "anthropic": Provider(_lazily("claude", "Claude"), "metered"),
    "google": Provider(_lazily("gemini", "Gemini"), "metered"),
    "openai": Provider(_lazily("compatible", "Compatible"), "metered"),
    "minilm": Provider(_lazily("minilm", "MiniLM"), "free"),
    NO_MODEL: Provider(_lazily("minilm", "NoModel"), "free"),
    "python": Provider(_lazily("python.model", "open_function")),
    "sim": Provider(_lazily("sim", "Simulated"), "free"),
}
_TOKENS_PER_CHARACTER = {"claude": 0.43, "gemini": 0.29, "gemma": 0.29, "gpt": 0.26}
_FAMILIES = {"claude-": "anthropic", "gemini-": "google"}


def split_name(name: str) -> tuple[str, str]:
    """The provider, and the name that it knows the model by."""
    prefix, slash, rest = name.partition("/")
    if slash and prefix in PROVIDERS and (prefix != "python" or re.fullmatch(CODE_NAME, name)):
        provider, name = prefix, rest
    elif name in embedded.MODELS:
        provider = "embedded"
    elif name in ("minilm", NO_MODEL):
        provider = name
    else:
        family = next((owner for start, owner in _FAMILIES.items() if name.startswith(start)), "ollama")
        provider = "ollama" if ":" in name else family
    if not name.strip() or not name.isprintable():
        raise InputError(f"{name!r} is not a model's name. Give one such as gemma3:4b.")
    return provider, name


def open_model(name: str, options: ModelOptions) -> AbstractContextManager[Model]:
    provider, bare = split_name(name)
    if (options.url or options.key_env) and provider in ("embedded", "minilm", NO_MODEL, "sim", "python"):
        raise InputError(
            f"{name} runs inside lcbench, so it takes no url= or key_env=. Your own server's is ollama/{bare}."
        )
    if options.python and provider != "python":
        raise InputError(f"python= is for your own code, which {name} is not. Name that as python/FILE.py:NAME.")
    if options.kv or options.flash:
        if provider not in ("ollama", "embedded") or options.url:
            raise InputError(
                f"kv= and flash= start a private Ollama, so {name} must be an Ollama model on this machine, "
                "with no url=."
            )
        return _private(bare, options, is_embedded=provider == "embedded")
    return PROVIDERS[provider].open(bare, options)


def compatible_api(model: Model) -> Model | None:
    """The same model through its server's OpenAI-style API, where that is a second way in."""
    from lcbench.models.compatible import Compatible
    from lcbench.models.ollama import Ollama

    return Compatible(*model.compatible_arguments()) if isinstance(model, Ollama) else None


def installed_models(options: ModelOptions) -> list[str]:
    """The chat models of the user's Ollama, named so that each still means that server's."""
    from lcbench.models.ollama import Ollama

    with closing(Ollama("", options)) as server:
        return [name if split_name(name) == ("ollama", name) else f"ollama/{name}" for name in server.chat_models()]


def is_private(name: str, options: ModelOptions) -> bool:
    """Whether lcbench starts a server of its own for it."""
    return split_name(name)[0] == "embedded" or bool(options.kv or options.flash)


def assumed_info(name: str, options: ModelOptions) -> ServerInfo:
    """What can be said about a model without asking its server."""
    provider, bare = split_name(name)
    billing = PROVIDERS[provider].billing
    if provider in ("anthropic", "google"):
        from lcbench.models.hosted import claude_service, gemini_service

        service = (claude_service if provider == "anthropic" else gemini_service)(options)
        return replace(service.known(provider, bare), thinks=True)
    if is_private(name, options):
        return ServerInfo(provider, bare, "metered" if CLOUD_TAG.search(bare) else billing, address=PRIVATE_ADDRESS)
    if provider == "openai":
        from lcbench.models.compatible.endpoint import behind_gateway, known_at, openai_route

        info = behind_gateway(known_at(openai_route(options), bare))
        return replace(
            info, address=None, refuses_overflow=info.price_list == provider, thinks=info.billing == "metered"
        )
    if provider == "ollama":
        from lcbench.models.ollama import is_cloud, ollama_route

        billing = "metered" if CLOUD_TAG.search(bare) or is_cloud(ollama_route(options)) else billing
    return ServerInfo(provider, bare, billing)


def tokens_per_character(name: str) -> float:
    """A rough figure for product cards, from published counts of cards like ours."""
    return next((ratio for family, ratio in _TOKENS_PER_CHARACTER.items() if family in name), USUAL_RATIO)
