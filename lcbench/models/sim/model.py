"""The server side of a simulated model: counts tokens, cuts what doesn't fit, and limits the reply."""

import math
from collections.abc import Sequence
from dataclasses import replace

from lcbench.models.base import Call, Loaded, Model, ModelOptions, Prompt, Reply, ServerInfo, TooLong, Usage
from lcbench.models.sim.answers import answer
from lcbench.models.sim.chat import chat, vector
from lcbench.models.sim.traits import traits_of

CHARACTERS_PER_TOKEN = 3.5


def _tokens(text: str) -> int:
    return math.ceil(len(text) / CHARACTERS_PER_TOKEN)


class Simulated(Model):
    def __init__(self, name: str, options: ModelOptions) -> None:
        self._name = name
        self._traits = traits = traits_of(name)
        asked = options.num_ctx if isinstance(options.num_ctx, int) else None
        self._window = min(asked or traits.window or traits.advertised, traits.advertised)
        self._loaded = Loaded(self._window if traits.counts else None)

    def describe(self) -> ServerInfo:
        return ServerInfo(
            provider="sim",
            model=self._name,
            advertised_tokens=self._traits.advertised,
            loaded=self._loaded,
            cuts_from_start=self._traits.cut in ("start", "half"),
            window_fix="add window={tokens} to the simulated model's name",
            simulated=True,
        )

    def send(self, prompt: Prompt, call: Call) -> Reply:
        if prompt.context_in == "tool":  # it has no chat template, so tool results are text like any other
            prompt = replace(prompt, context_in="user")
        seen = self._fit(("\n\n" if prompt.context else "\n").join(message["content"] for message in prompt.messages()))
        text = chat(prompt, seen) or answer(seen, self._traits)
        allowed = text[: int(call.max_output * CHARACTERS_PER_TOKEN)]
        usage = Usage(_tokens(seen), _tokens(allowed)) if self._traits.counts else Usage()
        return Reply(allowed, "stop" if allowed == text else "length", usage, loaded=self._loaded)

    def embed(self, texts: Sequence[str]) -> tuple[list[list[float]], Usage]:
        return [vector(text) for text in texts], Usage(sum(map(_tokens, texts)))

    def close(self) -> None:
        pass

    def _fit(self, text: str) -> str:
        if _tokens(text) <= self._window:
            return text
        cut = self._traits.cut
        if cut == "refuse":
            raise TooLong(f"{_tokens(text):,} tokens don't fit a window of {self._window:,}")
        kept = self._window - (self._window - 5) // 2 if cut == "half" else self._window
        characters = int(kept * CHARACTERS_PER_TOKEN)
        head = characters // 2 if cut == "middle" else 0
        return text[:head] + text[head - characters :]
