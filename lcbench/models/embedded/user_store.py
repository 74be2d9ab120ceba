"""One of the user's own Ollama models, in a scratch store for a private server.

Ollama renames, prunes and converts the files of its store, so the private server is never given the user's. The API
can't export a model, which makes this the only place that knows how a store is laid out.
"""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from lcbench.errors import InputError
from lcbench.models.base import ModelOptions, RequestError
from lcbench.models.embedded.cache import scratch_folder, using_cache
from lcbench.models.embedded.server import weights_path
from lcbench.models.http import JsonServer
from lcbench.models.ollama import ollama_route
from lcbench.terminal import note

LINUX_SERVICE_STORE = Path("/usr/share/ollama/.ollama/models")
# Manifests, templates and settings are smaller than this. Ollama sets their times as it converts, even through a link.
COPIED_BYTES = 1_000_000
_DIGEST = re.compile(rb"sha256:([0-9a-f]{64})")


@contextmanager
def store_with(name: str, options: ModelOptions) -> Iterator[Path]:
    store, manifests, blobs = _find(name, _served_weights(name, options))
    with scratch_folder() as scratch:
        with using_cache():
            for file in (*manifests, *blobs):
                _link_or_copy(file, scratch / file.relative_to(store))
        yield scratch


def _served_weights(name: str, options: ModelOptions) -> Path | None:
    """Ask the user's server, if it runs. The desktop app and the Linux service have settings that we can't see."""
    route = ollama_route(options)
    with suppress(RequestError), closing(JsonServer(route.url, "", route.headers)) as server:
        return weights_path(server.request("/api/show", {"model": name}).body)
    return None


def _find(name: str, served: Path | None) -> tuple[Path, list[Path], set[Path]]:
    """The store that has the model, and the model's files there."""
    # Ollama, too, ignores spaces and quotes around a variable.
    chosen = os.environ.get("OLLAMA_MODELS", "").strip().strip("\"'")
    usual = [Path(chosen)] if chosen else [Path.home() / ".ollama/models", LINUX_SERVICE_STORE]
    stores = [served.parent.parent, *usual] if served else usual
    wanted = _full_name(name)
    for store in map(Path.absolute, stores):
        with suppress(OSError):
            # From 0.40, a model is in manifests-v2, in manifests, or in both.
            manifests = [
                path
                for layout in ("manifests", "manifests-v2")
                for path in store.glob(f"{layout}/*/*/*/*")
                if _full_name("{}/{}/{}:{}".format(*path.parts[-4:])) == wanted and path.is_file()
            ]
            blobs = _blobs(store, manifests, set())
            # A model of the same name with other weights would spoil a comparison with the server's.
            if blobs and (not served or store / "blobs" / served.name in blobs):
                return store, manifests, blobs
    fix = "Set" if served else f"Run `ollama pull {name}`. If you have it already, start Ollama or set"
    raise InputError(f"Can't read {name} in {stores[0]}. {fix} OLLAMA_MODELS to a readable folder that holds it.")


def _full_name(name: str) -> tuple[str, ...]:
    """The host, namespace, model and tag. The default host has two names, and manifests-v2 escapes a host's port."""
    *given, last = name.lower().rpartition("://")[2].replace("%3a", ":").split("/")
    host = given[0] if len(given) > 1 else "ollama.com"
    model, _, tag = last.partition(":")
    return host.replace("registry.ollama.ai", "ollama.com"), *(given[-1:] or ["library"]), model, tag or "latest"


def _blobs(store: Path, files: Iterable[Path], found: set[Path]) -> set[Path]:
    """Add the blobs that `files` name. From 0.40, a manifest may be a list of others, which are blobs themselves."""
    for file in files:
        if file.stat().st_size < COPIED_BYTES:
            named = {store / "blobs" / f"sha256-{digest.decode()}" for digest in _DIGEST.findall(file.read_bytes())}
            new = set(filter(Path.is_file, named - found))
            found |= new
            _blobs(store, new, found)
    return found


def _link_or_copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if (size := source.stat().st_size) >= COPIED_BYTES:
        for link in (target.symlink_to, target.hardlink_to):
            with suppress(OSError):
                link(source)
                return
        note(f"Copying {size / 1e6:,.0f} MB of weights for this run, since no link to them can be made.")
    shutil.copyfile(source, target)
