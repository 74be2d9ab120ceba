"""Start `ollama serve` apart from the user's own server, settings and models."""

import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from lcbench.errors import InputError
from lcbench.models.embedded.cache import cache_folder, using_cache
from lcbench.models.embedded.process import last_words, output, supervised

OnLog = Callable[[str], None]

START_SECONDS = 60
LISTENING = re.compile(r"Listening on (127\.0\.0\.1:\d+)")


def environment(models: Path, home: Path, extra: Mapping[str, str]) -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("OLLAMA_") or name == "OLLAMA_CONTEXT_LENGTH"
    }
    return {
        **inherited,
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_NUM_PARALLEL": "1",
        # Other servers, and other versions of Ollama, may need files in this folder that this one takes for unused.
        "OLLAMA_NOPRUNE": "1",
        **extra,
        # The system picks the port as the server binds it, so nobody can take it first.
        "OLLAMA_HOST": "127.0.0.1:0",
        "OLLAMA_MODELS": str(models),
        # Ollama writes a key to ~/.ollama, wherever its models are.
        "HOME": str(home),
        "USERPROFILE": str(home),
    }


@contextmanager
def serve(
    ollama: Path, models: Path, env: Mapping[str, str] | None = None, on_log: OnLog | None = None
) -> Iterator[str]:
    """Yield the address of a server for the model folder `models`."""
    home = cache_folder() / "home"
    with using_cache():
        home.mkdir(parents=True, exist_ok=True)
    log: deque[str] = deque(maxlen=20)
    addresses: SimpleQueue[str | None] = SimpleQueue()

    def read_log(lines: Iterator[str]) -> None:
        # To the very end: a full pipe would stall the server.
        for line in lines:
            log.append(line)
            if on_log:
                on_log(line)
            if match := LISTENING.search(line):
                addresses.put(match[1])
        addresses.put(None)

    with supervised([ollama, "serve"], environment(models, home, env or {})) as process:
        threading.Thread(target=read_log, args=[output(process)], daemon=True).start()
        try:
            address = addresses.get(timeout=START_SECONDS)
        except Empty:
            raise _no_start(ollama, f"not listening after {START_SECONDS} s") from None
        if address is None:
            raise _no_start(ollama, last_words(log))
        yield f"http://{address}"


def weights_path(shown: Mapping[str, Any]) -> Path | None:
    """Where a reply of /api/show says that the model's weights are."""
    found = re.search(r"^FROM (.+sha256-[0-9a-f]{64})$", str(shown.get("modelfile")), re.MULTILINE)
    # A server on Windows may be asked from WSL.
    return Path(found[1].replace("\\", "/")) if found else None


def _no_start(ollama: Path, reason: str) -> InputError:
    ours = ollama.is_relative_to(cache_folder() / "programs")
    fix = f"Delete {ollama} to reinstall it" if ours else "Reinstall or update Ollama"
    return InputError(f"{ollama} did not start ({reason}). {fix}, then run again.")
