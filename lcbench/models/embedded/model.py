"""A model on a private Ollama: an embedded one, or one of the user's own under another server setting."""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from lcbench.errors import InputError
from lcbench.models import embedded
from lcbench.models.base import Loaded, Model, ModelOptions
from lcbench.models.embedded.server import serve
from lcbench.models.ollama import Ollama

# How the log of a load gives each setting. Both of Ollama's engines write the first form, and llama.cpp the second.
_APPLIED = {
    "kv": re.compile(r"KvCacheType:(\w*)|\bK \((\w+)\):"),
    "flash": re.compile(r"FlashAttention:(\w+)|flash_attn += (\w+)"),
}
_MEANS = {"": "f16", "enabled": "on", "true": "on", "1": "on", "disabled": "off", "false": "off", "0": "off"}
LOG_SECONDS = 2


@contextmanager
def open_private(name: str, options: ModelOptions, *, is_embedded: bool) -> Iterator[Model]:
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
            store = stack.enter_context(_view_of(_users_store()))
            url = stack.enter_context(serve(embedded.find_ollama(), store, env, read))
        yield stack.enter_context(closing(_PrivateOllama(name, options, url, applied)))


class _PrivateOllama(Ollama):
    def __init__(self, name: str, options: ModelOptions, url: str, applied: dict[str, str]) -> None:
        if options.pull and (options.kv or options.flash):
            raise InputError(
                f"A private server never changes your models. Run `ollama pull {name}`, and leave out --pull."
            )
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


def _users_store() -> Path:
    """The last place is where Ollama's Linux service keeps its models."""
    chosen = os.environ.get("OLLAMA_MODELS")
    places = [Path(chosen)] if chosen else [Path.home() / ".ollama/models", Path("/usr/share/ollama/.ollama/models")]
    for place in places:
        if os.access(place / "manifests", os.R_OK):
            return place.absolute()
    raise InputError(f"There are no Ollama models in {places[0]}. Set OLLAMA_MODELS to the folder that holds them.")


@contextmanager
def _view_of(store: Path) -> Iterator[Path]:
    """A store of links to the user's. Ollama renames and prunes files as it starts, so it gets only links."""
    with tempfile.TemporaryDirectory(prefix="lcbench-") as scratch:
        view = Path(scratch)
        shutil.copytree(store / "manifests", view / "manifests", copy_function=shutil.copyfile)
        (view / "blobs").mkdir()
        for blob in (store / "blobs").glob("sha256*"):
            (view / "blobs" / blob.name).symlink_to(blob)
        yield view
