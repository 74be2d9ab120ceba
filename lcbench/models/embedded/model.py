"""A model on a private Ollama: an embedded one, or one of the user's own under another server setting."""

import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from lcbench.errors import InputError
from lcbench.models import embedded
from lcbench.models.base import Loaded, Model, ModelOptions
from lcbench.models.embedded.server import serve
from lcbench.models.embedded.user_store import store_with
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
