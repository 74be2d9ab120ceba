"""Which provider a model's name stands for."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager

from lcbench.errors import InputError
from lcbench.models import embedded
from lcbench.models.base import Model, ModelOptions


def _ollama(name: str, options: ModelOptions) -> AbstractContextManager[Model]:
    from lcbench.models.ollama import Ollama

    return closing(Ollama(name, options))


@contextmanager
def _embedded(name: str, options: ModelOptions) -> Iterator[Model]:
    from lcbench.models.ollama import Ollama

    if name not in embedded.MODELS:
        raise InputError(f"There is no embedded model {name!r}. Choose from: {', '.join(embedded.MODELS)}.")
    with embedded.private_ollama(name) as url, closing(Ollama(name, options, url)) as model:
        yield model


PROVIDERS: dict[str, Callable[[str, ModelOptions], AbstractContextManager[Model]]] = {
    "ollama": _ollama,
    "embedded": _embedded,
}


def split_name(name: str) -> tuple[str, str]:
    """The provider, and the name that it knows the model by."""
    prefix, slash, rest = name.partition("/")
    if slash and prefix in PROVIDERS:
        provider, name = prefix, rest
    elif name in embedded.MODELS:
        provider = "embedded"
    else:
        provider = "ollama"
    if not name.strip() or not name.isprintable():
        raise InputError(f"{name!r} is not a model's name. Give one such as gemma3:4b.")
    return provider, name


def open_model(name: str, options: ModelOptions) -> AbstractContextManager[Model]:
    provider, bare = split_name(name)
    return PROVIDERS[provider](bare, options)
