"""Real servers with a real model, for tests marked `real`."""

import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

import pytest

from lcbench.models.embedded import Unavailable, find_program, model_blob, private_ollama
from lcbench.models.embedded.programs import failure_line, output, supervised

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


@contextmanager
def llama_server(*options, model=MODEL, log=None):
    with skip_if_unavailable():
        command = [find_program("llama.cpp", "llama-server", "9222=cpu*"), "-m", model_blob(model)]
    with supervised([*command, "--alias", model, "--host", "127.0.0.1", "--port", "0", *options]) as process:
        lines, log = output(process), [] if log is None else log
        for line in lines:
            log.append(line)
            if listening := re.search(r"server is listening on (http://\S+)", line):
                break
        else:
            pytest.fail(f"llama-server did not start: {failure_line(log)}")
        # A full pipe would stall the server.
        threading.Thread(target=lambda: [log.append(line) for line in lines], daemon=True).start()
        yield listening[1]
