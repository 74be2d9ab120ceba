"""A model on a private Ollama: an embedded one, or one of the user's own under another server setting."""

import os
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from lcbench.common.errors import InputError
from lcbench.common.terminal import note
from lcbench.models import embedded
from lcbench.models.base import Loaded, Model, ModelOptions, RequestError
from lcbench.models.embedded.cache import scratch_folder, using_cache
from lcbench.models.embedded.server import serve, weights_path
from lcbench.models.http import JsonServer
from lcbench.models.ollama import Ollama, ollama_route

# How the log of a load gives each setting. Both of Ollama's engines write the first form, and llama.cpp the second.
_APPLIED = {
    "kv": re.compile(r"KvCacheType:(\w*)|\bK \((\w+)\):"),
    "flash": re.compile(r"FlashAttention:(\w+)|flash_attn += (\w+)"),
}
_MEANS = {"": "f16", "enabled": "on", "true": "on", "1": "on", "disabled": "off", "false": "off", "0": "off"}
LOG_SECONDS = 2
LINUX_SERVICE_STORE = Path("/usr/share/ollama/.ollama/models")
# Manifests, templates and settings are smaller than this. Ollama sets their times as it converts, even through a link.
COPIED_BYTES = 1_000_000
_DIGEST = re.compile(rb"sha256:([0-9a-f]{64})")


@contextmanager
def open_private(name: str, options: ModelOptions, *, is_embedded: bool) -> Iterator[Model]:
    if options.pull and (options.kv or options.flash):
        raise InputError(f"A private server never changes your models. Run `ollama pull {name}`, and leave out --pull.")
    env = {"OLLAMA_KV_CACHE_TYPE": options.kv} if options.kv else {}
    if options.flash:
        env["OLLAMA_FLASH_ATTENTION"] = str(int(options.flash == "on"))
    applied: dict[str, str] = {}

    def read(line: str) -> None:
        for setting, pattern in _APPLIED.items():
            if found := pattern.search(line):
                value = (found[1] or found[2] or "").lower()
                applied[setting] = _MEANS.get(value, value)

    with ExitStack() as stack:
        if is_embedded:
            url = stack.enter_context(embedded.private_ollama(name, env=env, on_log=read))
        else:
            store = stack.enter_context(store_with(name, options))
            url = stack.enter_context(serve(embedded.find_ollama(), store, env, read))
        yield stack.enter_context(closing(_PrivateOllama(name, options, url, applied)))


class _PrivateOllama(Ollama):
    def __init__(self, name: str, options: ModelOptions, url: str, applied: dict[str, str]) -> None:
        super().__init__(name, options, url)
        self._applied = applied

    def load(self) -> Loaded | None:
        """Ollama falls back without an error where a model can't take a setting. Only its log tells."""
        loaded, deadline = super().load(), time.monotonic() + LOG_SECONDS
        for setting, wanted in (("kv", self._options.kv), ("flash", self._options.flash)):
            while wanted and setting not in self._applied and time.monotonic() < deadline:
                time.sleep(0.05)  # another thread reads the log
            if wanted and (found := self._applied.get(setting)) != wanted:
                cause = f"Ollama fell back to {found}" if found else "Ollama's log doesn't confirm it"
                raise InputError(
                    f"{setting}={wanted} did not take effect on {self._name}: {cause}. "
                    "This model or this version of Ollama may not support it."
                )
        return loaded


@contextmanager
def store_with(name: str, options: ModelOptions) -> Iterator[Path]:
    """A scratch store that holds one of the user's own models.

    Ollama renames, prunes and converts the files of its store, so a private server is never given the user's. The API
    can't export a model, which makes this the only place that knows how a store is laid out.
    """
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
