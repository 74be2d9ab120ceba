"""Which provider a model's name stands for."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from importlib import import_module

from lcbench.errors import InputError
from lcbench.models import embedded
from lcbench.models.base import Model, ModelOptions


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
    "anthropic": _provider("claude", "Claude"),
    "google": _provider("gemini", "Gemini"),
    "openai": _provider("compatible", "Compatible"),
}
_FAMILIES = {"claude-": "anthropic", "gemini-": "google"}


def split_name(name: str) -> tuple[str, str]:
    """The provider, and the name that it knows the model by."""
    prefix, slash, rest = name.partition("/")
    if slash and prefix in PROVIDERS:
        provider, name = prefix, rest
    elif name in embedded.MODELS:
        provider = "embedded"
    else:
        family = next((owner for start, owner in _FAMILIES.items() if name.startswith(start)), "ollama")
        provider = "ollama" if ":" in name else family
    if not name.strip() or not name.isprintable():
        raise InputError(f"{name!r} is not a model's name. Give one such as gemma3:4b.")
    return provider, name


def open_model(name: str, options: ModelOptions) -> AbstractContextManager[Model]:
    provider, bare = split_name(name)
    return PROVIDERS[provider](bare, options)
