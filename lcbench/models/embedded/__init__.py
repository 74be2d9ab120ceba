"""A private Ollama with a small real model, for when the user names none, and for the tests."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from lcbench.models.embedded.cache import Unavailable
from lcbench.models.embedded.programs import find_ollama, find_program
from lcbench.models.embedded.server import OnLog, serve
from lcbench.models.embedded.store import MODELS, model_folder, weights

__all__ = ["MODELS", "Unavailable", "find_ollama", "find_program", "model_blob", "private_ollama"]


@contextmanager
def private_ollama(
    model: str, *, version: str | None = None, env: Mapping[str, str] | None = None, on_log: OnLog | None = None
) -> Iterator[str]:
    """Yield the address of a server of our own that holds `model`, a key of MODELS, and no other.

    `version` is as in `find_ollama`. `env` adds to the server's environment.
    """
    folder = model_folder(model, version)
    with serve(find_ollama(version), folder, env, on_log) as url:
        yield url


def model_blob(model: str) -> Path:
    """The model's GGUF file, imported first if need be."""
    return weights(model_folder(model), model)
