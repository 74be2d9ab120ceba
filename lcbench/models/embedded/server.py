"""Starts `ollama serve` apart from the user's own server, settings and models.

Each embedded model has an Ollama store of its own in the cache, which is filled through Ollama's API.
"""

import hashlib
import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from lcbench.common.errors import InputError
from lcbench.common.terminal import one_line
from lcbench.models.embedded.cache import cache_folder, scratch_folder, setting_up, using_cache
from lcbench.models.embedded.programs import failure_line, find_ollama, output, supervised

OnLog = Callable[[str], None]

START_SECONDS = 60
LISTENING = re.compile(r"Listening on (127\.0\.0\.1:\d+)")
MODELS: dict[str, str] = {
    "granite-4.0-350m": "ibm-granite/granite-4.0-350m",
    "smollm2-135m": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "smollm2-360m": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "smollm2-1.7b": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
    "smollm3-3b": "HuggingFaceTB/SmolLM3-3B",
}
_CHATML = {"stop": ["<|im_start|>", "<|im_end|>"]}
# SmolLM3's card gives this sampling, which it keeps while it thinks.
PARAMETERS = {"smollm2": _CHATML, "smollm3": _CHATML | {"temperature": 0.6, "top_p": 0.95}}
# Ollama is silent while it imports, which takes minutes for the largest model on a slow disk.
SILENCE_SECONDS = 1800
# A model's listed size includes its template and settings, which are smaller than this.
METADATA_BYTES = 4096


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
            raise _no_start(ollama, failure_line(log))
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


@contextmanager
def private_ollama(
    model: str, *, version: str | None = None, env: Mapping[str, str] | None = None, on_log: OnLog | None = None
) -> Iterator[str]:
    """Yield the address of a server of our own that holds `model`, a key of MODELS, and no other.

    `version` is as in `find_ollama`. `env` adds to the server's environment.
    """
    if model not in MODELS:
        raise InputError(f"'{one_line(model)}' is not an embedded model. Choose from {', '.join(MODELS)}.")
    ollama, folder = find_ollama(version), cache_folder() / "models" / model
    # From 0.30, Ollama would prefer the Jinja template in the weights. Ours gives the same prompt on every version.
    env = {"OLLAMA_GO_TEMPLATE": "1", **(env or {})}
    with using_cache():
        folder.mkdir(parents=True, exist_ok=True)
    with serve(ollama, folder, env, on_log) as url:
        if not _is_ready(url, model):
            with using_cache(), setting_up(folder):
                if not _is_ready(url, model):
                    _import(url, model, folder)
        yield url


def model_blob(model: str) -> Path:
    """The model's GGUF file, imported first if need be."""
    with private_ollama(model) as url:
        path = weights_path(_ask(url, "POST", "show", json={"model": model}))
    assert path
    return path


def _is_ready(url: str, model: str) -> bool:
    """Whether this server can read the model, its template is today's, and its weights are not cut short."""
    shown = _ask(url, "POST", "show", json={"model": model})
    sizes = [entry["size"] for entry in _ask(url, "GET", "tags").get("models") or ()]
    if not sizes or shown.get("template") != _template(model):
        return False
    path = weights_path(shown)
    return not path or (path.is_file() and path.stat().st_size > min(sizes) - METADATA_BYTES)


def _template(model: str) -> str:
    return Path(__file__).with_name(f"{model.partition('-')[0]}.template").read_text(encoding="utf-8")


def _import(url: str, model: str, folder: Path) -> None:
    # This has Ollama remove what is left of a damaged model. One that only has an older template keeps its weights.
    if _ask(url, "POST", "show", json={"model": model}).get("template") in (None, _template(model)):
        _ask(url, "DELETE", "delete", json={"model": model})
    # Before 0.40, Ollama can't read a model that a later version created, but it can reuse the uploaded weights.
    record = folder / "lcbench-weights.digest"
    digest = record.read_text(encoding="ascii", errors="ignore") if record.exists() else ""
    if not digest or "error" in _ask(url, "HEAD", f"blobs/{digest}"):
        digest = _upload(url, model)
        record.write_text(digest, encoding="ascii")
    request = {
        "model": model,
        "files": {"model.gguf": digest},
        "template": _template(model),
        "parameters": PARAMETERS.get(model.partition("-")[0]),
        "stream": False,
    }
    if error := _ask(url, "POST", "create", json=request).get("error"):
        raise _failed(f"could not import {model}", error)


def _upload(url: str, model: str) -> str:
    from lcbench.models.embedded.convert import download_as_gguf

    with scratch_folder() as scratch, download_as_gguf(MODELS[model], scratch).open("rb") as file:
        digest = f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
        file.seek(0)
        if error := _ask(url, "POST", f"blobs/{digest}", content=file).get("error"):
            raise _failed(f"could not store {model}", error)
    return digest


def _ask(url: str, method: str, endpoint: str, **body: Any) -> dict[str, Any]:
    """The server's reply, which has an "error" if it refused."""
    import httpx2

    try:
        response = httpx2.request(method, f"{url}/api/{endpoint}", timeout=SILENCE_SECONDS, trust_env=False, **body)
    except httpx2.HTTPError as error:
        raise _failed("stopped answering", error) from error
    if response.is_error:
        return {"error": response.text or response.reason_phrase}
    return dict(response.json()) if response.content else {}


def _failed(what: str, cause: object) -> InputError:
    return InputError(
        f"Ollama {what} ({one_line(str(cause))}). Check that {cache_folder()} is writable and has free space, "
        "or update Ollama, then run again."
    )
