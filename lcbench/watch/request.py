"""Reads an application's request, on any route that carries a prompt."""

import json
import re
from dataclasses import dataclass
from functools import cached_property

from lcbench.ledger.records import Estimate
from lcbench.models.base import USUAL_RATIO, Turn, as_text
from lcbench.models.chats import Chat, read_chat, read_messages, read_responses
from lcbench.models.http import dig, list_of, positive, text_of
from lcbench.models.streams import Json, parse_object
from lcbench.runner.estimates import TOKENS_PER_TURN

CHAT, GENERATE, EMBED = "/api/chat", "/api/generate", "/api/embed"
JUDGED_ROUTES = re.compile(
    r"/api/(chat|generate|embed|embeddings)|/v1/(completions|embeddings)|(/v1)?/(chat/completions|responses|messages)"
)
PROMPTLESS_ROUTES = re.compile(
    r"/api/(show|pull|push|create|copy|delete|me|signout|blobs/.*|event_logging/.*)"
    r"|.*/(tokenize|detokenize|apply-template|count_tokens|input_tokens|props|slots/\d+|models/(load|unload))"
)
UNBOUNDED = 10**9
MOST_BYTES = 32_000_000  # A larger request or reply is passed on without being read.
IMAGE_TOKENS = 768  # Ollama allows this much for an image when it drops messages. The true size depends on the model.
# These are the most tokens that a template is taken to add for a prompt, for a message, and to explain tools.
_PROMPT_FRAMING, _MESSAGE_FRAMING, _TOOLS_FRAMING = 100, 16, 500
_LOAD_OPTIONS = ("num_ctx", "num_batch", "num_gpu", "main_gpu", "use_mmap", "num_thread")


def full_name(model: str) -> str:
    return model.lower() if ":" in model else f"{model.lower()}:latest"


@dataclass(frozen=True)
class AppRequest:
    route: str
    body: Json  # empty if it can't be read

    @classmethod
    def parse(cls, route: str, content: bytes) -> "AppRequest":
        # Ollama reads the names of fields in any case.
        return cls(route, {name.lower(): value for name, value in (parse_object(content) or {}).items()})

    @property
    def model(self) -> str:
        return text_of(self.body.get("model"))[:300]

    @property
    def is_native(self) -> bool:
        """Whether it uses Ollama's own API. The other routes can't carry Ollama's options."""
        return self.route.startswith("/api/")

    @property
    def embeds(self) -> bool:
        return "/embed" in self.route

    @property
    def generates(self) -> bool:
        return self.route in (GENERATE, "/v1/completions")

    @property
    def only_loads(self) -> bool:
        """Ollama loads or unloads a model when it is sent no prompt."""
        return bool(self.model) and self.is_native and not any(map(self.body.get, ("messages", "prompt", "input")))

    @property
    def allows_cuts(self) -> bool:
        """Whether it lets a server that would refuse a long prompt shorten it instead."""
        asked = (self.body.get("truncate_prompt_tokens"), self.body.get("truncation") == "auto")
        return any(asked)

    @property
    def options(self) -> Json:
        options = self.body.get("options")
        return options if isinstance(options, dict) and self.is_native else {}

    @property
    def num_ctx(self) -> int | None:
        value = self.options.get("num_ctx")
        return int(value) if isinstance(value, int | float) and 4 <= value < UNBOUNDED else None

    @property
    def load_settings(self) -> str:
        """Ollama reloads a model when any of these changes."""
        return json.dumps([self.settings.get("shift"), *map(self.options.get, _LOAD_OPTIONS)])[:300]

    @property
    def reply_limit(self) -> int | None:
        names = ("max_tokens", "max_completion_tokens", "max_output_tokens")
        limits = [self.options.get("num_predict")] if self.is_native else map(self.body.get, names)
        return next(filter(None, map(positive, limits)), None)

    @property
    def settings(self) -> Json:
        """The fields of Ollama's own API that decide how the model is loaded and the prompt is written."""
        if self.is_native:
            return {name: self.body[name] for name in ("keep_alive", "shift", "think") if name in self.body}
        effort = dig(self.body, "reasoning", "effort") or self.body.get("reasoning_effort")
        switch = {"enabled": True, "disabled": False}.get(text_of(dig(self.body, "thinking", "type")))
        think = effort != "none" and effort if effort else switch
        return {} if think is None else {"think": think}

    @cached_property
    def chat(self) -> Chat:
        """Each text of an embedding request is a message."""
        body = self.body
        if self.embeds or self.route == "/v1/completions":
            given = body.get("input") or body.get("prompt")
            texts = given if isinstance(given, list) and not isinstance(dig(given, 0), int) else [given]
            messages = [Turn("user", text_of(text), number=number) for number, text in enumerate(texts, 1)]
            return Chat(messages, has_other_parts=not all(isinstance(text, str) for text in texts))
        if self.generates:
            system = [Turn("system", text_of(body["system"]))] if body.get("system") else []
            prompt = text_of(body.get("prompt")) + text_of(body.get("suffix"))
            images = tuple(map(text_of, list_of(body.get("images"))))
            return Chat([*system, Turn("user", prompt, number=1, images=images)])
        readers = {"responses": read_responses, "messages": read_messages}
        return readers.get(self.route.rpartition("/")[2], read_chat)(body)

    @property
    def messages(self) -> list[Turn]:
        return self.chat.messages

    @cached_property
    def tools_text(self) -> str:
        return text_of(as_text(self.chat.tools))

    @cached_property
    def text(self) -> str:
        return "\n".join(filter(None, [self.tools_text, *(each.all_text for each in self.messages)]))

    @property
    def images(self) -> int:
        return sum(len(message.images) for message in self.messages)

    @property
    def other_tokens(self) -> int:
        """About how many tokens the prompt holds besides its text."""
        turns = TOKENS_PER_TURN * (len(self.messages) - 1)
        return turns + IMAGE_TOKENS * self.images + len(list_of(self.body.get("context")))

    @property
    def uses_chat_template(self) -> bool:
        """Whether its messages, sent as a chat, give the same prompt."""
        is_special = any(self.body.get(name) for name in ("context", "raw", "suffix", "template"))
        return not (self.embeds or is_special or (self.generates and not self.is_native and len(self.messages) > 1))

    @property
    def is_plain_text(self) -> bool:
        has_more = self.chat.tools or self.images or any(each.calls or each.thinking for each in self.messages)
        return self.uses_chat_template and not has_more

    @cached_property
    def bounds(self) -> Estimate:
        """A word takes at least one token, and a byte at most one."""
        # Templates are meant to leave out earlier thinking, and in raw mode all but the prompt.
        meant = self.messages[-1:] if self.body.get("raw") else self.messages
        words = sum(len(message.text.rpartition("</think>")[2].split()) for message in meant)
        context = len(list_of(self.body.get("context")))
        most = _PROMPT_FRAMING + sum(map(_most_tokens, self.messages)) + context
        most += len(text_of(self.body.get("template")).encode())
        most += 2 * len(self.tools_text.encode()) + _TOOLS_FRAMING if self.chat.tools else 0
        least = 0 if self.body.get("template") else words + context // 2
        usual = 2 * TOKENS_PER_TURN + round(len(self.text) * USUAL_RATIO) + self.other_tokens
        return Estimate(max(usual, least), least, most, "guessed")


def largest_droppable(messages: list[Turn]) -> int:
    """The most tokens in a message that Ollama may drop. It keeps system messages and the last one."""
    return max((_most_tokens(each) for each in messages[:-1] if each.role != "system"), default=0)


def _most_tokens(message: Turn) -> int:
    if message.images:
        return UNBOUNDED
    extras = "".join(map(str, message.calls)) + message.thinking + message.call_id + message.tool_name
    return len(message.text.encode()) + 2 * len(extras.encode()) + _MESSAGE_FRAMING * (1 + len(message.calls))
