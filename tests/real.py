"""A real Ollama with a real model, for tests marked `real`."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

import pytest

from lcbench.models.embedded import Unavailable, private_ollama

MODEL = "smollm2-135m"


@contextmanager
def skip_if_unavailable() -> Iterator[None]:
    """Skip when a program or a model can't be fetched. In CI that would hide the test, so fail."""
    try:
        yield
    except Unavailable as error:
        if os.environ.get("CI", "").lower() == "true":
            pytest.fail(str(error), pytrace=False)
        pytest.skip(str(error))


@contextmanager
def real_ollama(version: str | None, env: Mapping[str, str] | None = None) -> Iterator[str]:
    """Yield the URL of a private server that holds MODEL."""
    with ExitStack() as stack:
        with skip_if_unavailable():
            url = stack.enter_context(private_ollama(MODEL, version=version, env=env))
        yield url
