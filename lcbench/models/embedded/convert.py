"""Have Ollama turn safetensors into a quantised model, and check that the result can talk."""

import hashlib
import json
import shutil
from pathlib import Path

import httpx
from rich.progress import Progress

from lcbench.errors import InputError
from lcbench.models.embedded.server import serve
from lcbench.terminal import note, one_line, stderr

# Ollama is silent while it converts, which takes minutes for the largest model on a slow disk.
SILENCE_SECONDS = 1800


class _Failed(Exception):
    pass


def convert(ollama: Path, model: str, sources: list[Path], folder: Path) -> None:
    """Fill the new model folder `folder` with `model`."""
    note(f"Importing {model} into Ollama (once).")
    files = {source.name: _add_blob(source, folder / "blobs") for source in sources}
    try:
        with (
            serve(ollama, folder) as url,
            httpx.Client(base_url=url, timeout=SILENCE_SECONDS, trust_env=False) as client,
        ):
            _create(client, model, files)
            _check(client, model)
    except (_Failed, httpx.HTTPError, json.JSONDecodeError) as error:
        raise InputError(
            f"{ollama} could not import {model} ({one_line(str(error))}). "
            "Check that disk space and memory are free, or update Ollama, then run again."
        ) from error


def _add_blob(source: Path, blobs: Path) -> str:
    """Link the file into place: an upload would put the weights on disk twice."""
    with source.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    blobs.mkdir(parents=True, exist_ok=True)
    blob = blobs / f"sha256-{digest}"
    try:
        blob.hardlink_to(source)
    except OSError:
        shutil.copyfile(source, blob)
    return f"sha256:{digest}"


def _create(client: httpx.Client, model: str, files: dict[str, str]) -> None:
    # Bare file names and no Modelfile, so that no path of this machine enters the digest.
    request = {"model": model, "files": files}
    if "model.gguf" in files:
        # It is quantised already, but Ollama can't read the Jinja template inside it.
        request["template"] = Path(__file__).with_name(f"{model}.template").read_text(encoding="utf-8")
    else:
        request["quantize"] = "q8_0"
    bar = Progress(console=stderr(), transient=True, redirect_stdout=False, disable=not stderr().is_terminal)
    with bar, client.stream("POST", "/api/create", json=request) as response:
        task = bar.add_task("Converting", total=None)
        for line in response.iter_lines():
            event = json.loads(line)
            if "error" in event:
                raise _Failed(event["error"])
            if "total" in event:
                bar.update(task, description="Quantising", total=event["total"])
                bar.update(task, completed=event.get("completed", 0))


def _check(client: httpx.Client, model: str) -> None:
    """Ollama 0.9.6 reports success, yet the model that it writes answers "666666" to everything."""
    request = {
        "model": model,
        "messages": [{"role": "user", "content": "What is the capital of France?"}],
        "options": {"temperature": 0, "num_predict": 16, "num_ctx": 256},
        "stream": False,
    }
    reply = client.post("/api/chat", json=request).json()
    if "error" in reply:
        raise _Failed(reply["error"])
    if "Paris" not in reply["message"]["content"]:
        raise _Failed(f"the model that it wrote talks nonsense: {reply['message']['content']!r}")
