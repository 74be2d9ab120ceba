"""One Ollama model folder for each embedded model, imported once and read by every Ollama version."""

import json
import shutil
from pathlib import Path

from lcbench.errors import InputError
from lcbench.models.embedded.cache import Unavailable, cache_folder, setting_up, using_cache
from lcbench.models.embedded.download import download
from lcbench.models.embedded.programs import OLLAMA_VERSION, find_ollama
from lcbench.terminal import note, one_line

GRANITE = "granite-4.0-350m"
MODELS: dict[str, str] = {
    GRANITE: "ibm-granite/granite-4.0-350m",
    "smollm2-135m": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "smollm2-360m": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "smollm2-1.7b": "HuggingFaceTB/SmolLM2-1.7B-Instruct",
}


def model_folder(model: str, version: str | None = None) -> Path:
    """The folder that holds `model`, imported first if need be. `version` is the Ollama that will read it."""
    if model not in MODELS:
        raise InputError(f"'{one_line(model)}' is not an embedded model. Choose from {', '.join(MODELS)}.")
    folder = cache_folder() / "models" / model
    with using_cache():
        if not _blobs(folder, model):
            # Old versions read the model well but import it badly.
            ollama = find_ollama(OLLAMA_VERSION if version else None)
            with setting_up(folder):
                if not _blobs(folder, model):
                    _import(ollama, model, folder)
    return folder


def weights(folder: Path, model: str) -> Path:
    return max(_blobs(folder, model), key=lambda blob: blob.stat().st_size)


def _blobs(folder: Path, model: str) -> set[Path]:
    """The files that the model's manifest lists; none unless all of them are there in full."""
    try:
        manifest = json.loads(next(folder.glob(f"manifests/*/*/{model}/latest")).read_bytes())
        sizes = {
            folder / "blobs" / layer["digest"].replace(":", "-"): layer["size"]
            for layer in [manifest["config"], *manifest["layers"]]
        }
        return set(sizes) if all(blob.stat().st_size == size for blob, size in sizes.items()) else set()
    except (StopIteration, FileNotFoundError, ValueError, KeyError, TypeError):
        return set()


def _import(ollama: Path, model: str, folder: Path) -> None:
    """Build aside and rename, so that no other server sees, or prunes, half a model."""
    work = folder.with_name(f"{model}.partial")
    draft = work / "draft"
    sources = _sources(model, work / "download")
    try:
        _draft(ollama, model, sources, draft)
    except InputError as error:
        # The Ollama on PATH may be of any age. The one that we test with is known to work.
        try:
            tested = find_ollama(OLLAMA_VERSION)
        except Unavailable:
            raise error from None
        if tested == ollama:
            raise
        note(f"{ollama} could not import {model}. Trying Ollama {OLLAMA_VERSION}.")
        _draft(tested, model, sources, draft)
    if folder.exists():
        shutil.rmtree(folder)
    draft.rename(folder)
    shutil.rmtree(work)


def _sources(model: str, folder: Path) -> list[Path]:
    """The files to hand to Ollama."""
    if model != GRANITE:
        return download(MODELS[model], folder)
    from lcbench.models.embedded.granite import write_gguf

    download(MODELS[model], folder, "chat_template.jinja")
    return [write_gguf(folder)]


def _draft(ollama: Path, model: str, sources: list[Path], draft: Path) -> None:
    from lcbench.models.embedded.convert import convert

    if draft.exists():
        shutil.rmtree(draft)
    convert(ollama, model, sources, draft)
    needed = _blobs(draft, model)
    if not needed:
        raise InputError(f"{ollama} stored {model} in an unknown layout. Use Ollama {OLLAMA_VERSION} once.")
    # The safetensors and the unquantised model are four fifths of the folder.
    for blob in set((draft / "blobs").iterdir()) - needed:
        blob.unlink()
