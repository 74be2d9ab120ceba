"""Reads an application's request, in any of the three formats, and the token counts in its reply."""

import json
import zlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from lcbench.ledger.records import Estimate
from lcbench.models.base import USUAL_RATIO, IncompleteReply
from lcbench.models.http import dig, list_of, objects_in, positive, text_of
from lcbench.models.streams import Json, parse_object, read_events
from lcbench.runner.estimates import TOKENS_PER_TURN

CHAT, GENERATE, COMPLETIONS = ROUTES = ("/api/chat", "/api/generate", "/v1/chat/completions")
UNBOUNDED = 10**9
IMAGE_TOKENS = 768  # Ollama allows this much for an image when it drops messages. The true size depends on the model.
# These are the most tokens that a template is taken to add for a prompt, for a message, and to explain tools.
_PROMPT_FRAMING, _MESSAGE_FRAMING, _TOOLS_FRAMING = 100, 16, 500
_LOAD_OPTIONS = ("num_ctx", "num_batch", "num_gpu", "main_gpu", "use_mmap", "num_thread")
MOST_BYTES = 32_000_000  # A larger request or reply is passed on without being read.
# A reply's end, and the marks around thinking and tool calls, take tokens that the text doesn't show.
_UNSEEN_TOKENS = 16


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
    def only_loads(self) -> bool:
        """Ollama loads or unloads a model when it is sent no prompt."""
        return bool(self.model) and self.route != COMPLETIONS and not self.body.get(self._prompt_field)

    @property
    def _prompt_field(self) -> str:
        return "prompt" if self.route == GENERATE else "messages"

    @property
    def options(self) -> Json:
        options = self.body.get("options")
        return options if isinstance(options, dict) and self.route != COMPLETIONS else {}

    @property
    def num_ctx(self) -> int | None:
        value = self.options.get("num_ctx")
        return int(value) if isinstance(value, int | float) and 4 <= value < UNBOUNDED else None

    @property
    def load_settings(self) -> str:
        """Ollama reloads a model when any of these changes."""
        return json.dumps([self.native.get("shift"), *map(self.options.get, _LOAD_OPTIONS)])[:300]

    @property
    def reply_limit(self) -> int | None:
        return positive(self.body.get("max_tokens") if self.route == COMPLETIONS else self.options.get("num_predict"))

    @cached_property
    def messages(self) -> list[Json]:
        """The messages in Ollama's own format."""
        body = self.body
        if self.route == GENERATE:
            prompt = text_of(body.get("prompt")) + text_of(body.get("suffix"))
            system = [{"role": "system", "content": body["system"]}] if body.get("system") else []
            return [*system, {"role": "user", "content": prompt, "images": body.get("images")}]
        given = objects_in(body.get("messages"))
        return [part for message in given for part in _as_native(message)] if self.route == COMPLETIONS else given

    @property
    def native(self) -> Json:
        """A body that gives the same prompt on Ollama's own API."""
        if self.route != COMPLETIONS:
            return self.body
        effort = dig(self.body, "reasoning", "effort") or self.body.get("reasoning_effort")
        think = {"think": effort != "none" and effort} if effort else {}
        return {"model": self.model, "messages": self.messages, "tools": self.body.get("tools"), **think}

    @cached_property
    def text(self) -> str:
        return "\n".join(filter(None, [self._tools, *(_content(each) + _extras(each) for each in self.messages)]))

    @property
    def images(self) -> int:
        return sum(len(list_of(message.get("images"))) for message in self.messages)

    @property
    def other_tokens(self) -> int:
        """About how many tokens the prompt holds besides its text."""
        turns = TOKENS_PER_TURN * (len(self.messages) - 1)
        return turns + IMAGE_TOKENS * self.images + len(list_of(self.body.get("context")))

    @property
    def is_plain_text(self) -> bool:
        special = any(self.body.get(name) for name in ("tools", "context", "raw", "suffix", "template"))
        return not (special or self.images or any(map(_extras, self.messages)))

    @property
    def largest_droppable(self) -> int:
        """The most tokens in a message that Ollama may drop. It keeps system messages and the last one."""
        return max((_most_tokens(each) for each in self.messages[:-1] if each.get("role") != "system"), default=0)

    @cached_property
    def bounds(self) -> Estimate:
        """A word takes at least one token, and a byte at most one."""
        # A template may leave out earlier thinking, tool results and, in raw mode, everything but the prompt.
        surely_sent = [_content(each) for each in self.messages if each.get("role") in ("system", "user", "assistant")]
        words = sum(len(text.rpartition("</think>")[2].split()) for text in surely_sent)
        context = len(list_of(self.body.get("context")))
        most = _PROMPT_FRAMING + sum(map(_most_tokens, self.messages)) + context
        most += len(text_of(self.body.get("template")).encode())
        most += 2 * len(self._tools.encode()) + _TOOLS_FRAMING if self._tools else 0
        least = 0 if self.body.get("template") else words + context // 2
        usual = 2 * TOKENS_PER_TURN + round(len(self.text) * USUAL_RATIO) + self.other_tokens
        return Estimate(max(usual, least), least, most, "guessed")

    @property
    def _tools(self) -> str:
        return _as_text(self.body.get("tools"))


def _as_native(message: Json) -> list[Json]:
    """Ollama makes a message of each part of an OpenAI-style message."""
    content, role = message.get("content"), text_of(message.get("role")).lower()
    parts: list[Json] = [{"role": role, "content": text_of(content)}]
    if isinstance(content, list) and content:
        parts = [
            {"role": role, "content": text_of(dig(part, "text"))}
            if dig(part, "type") == "text"
            else {"role": role, "images": [_image_of(part)]}
            for part in content
        ]
    calls = [
        {"id": call.get("id"), "function": {"name": dig(call, "function", "name"), "arguments": _arguments_of(call)}}
        for call in objects_in(message.get("tool_calls"))
    ]
    more = {
        "tool_calls": calls,
        "thinking": message.get("reasoning") or message.get("reasoning_content"),
        "tool_name": role == "tool" and message.get("name"),
        "tool_call_id": message.get("tool_call_id"),
    }
    parts[-1] |= {name: value for name, value in more.items() if value}
    return parts


def _image_of(part: object) -> str:
    return text_of(dig(part, "image_url", "url") or dig(part, "image_url")).rpartition(",")[2]


def _arguments_of(call: Json) -> object:
    arguments = text_of(dig(call, "function", "arguments"))
    parsed = parse_object(arguments.encode())
    return arguments if parsed is None else parsed


def _most_tokens(message: Json) -> int:
    if message.get("images"):
        return UNBOUNDED
    return len(_content(message).encode()) + 2 * len(_extras(message).encode()) + _MESSAGE_FRAMING


def _content(message: Json) -> str:
    return text_of(message.get("content"))


def _extras(message: Json) -> str:
    return _as_text({name: v for name, v in message.items() if v and name not in ("role", "content", "images")})


def _as_text(value: object) -> str:
    return text_of(json.dumps(value, ensure_ascii=False, separators=(",", ":"))) if value else ""


@dataclass(frozen=True)
class AppReply:
    done: bool = False
    error: str = ""
    count: int | None = None  # the server's count of the prompt
    written: tuple[int, int] = (0, 0)  # the fewest and the most tokens that the reply can have had
    has_thinking: bool = False
    text: str = ""


def read_reply(request: AppRequest, content: bytes, encoding: str) -> AppReply:
    events: list[Json] = []
    with suppress(IncompleteReply, zlib.error):  # A reply that broke off is read as far as it goes.
        if encoding.lower() in ("gzip", "deflate"):
            content = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(content, MOST_BYTES)
        for event in read_events([content]):
            events.append(event)

    def last(*path: str | int) -> object:
        return next(filter(None, (dig(event, *path) for event in reversed(events))), None)

    parts = [
        dig(event, "choices", 0, "delta") or dig(event, "choices", 0, "message") or event.get("message") or event
        for event in events
    ]
    texts = [text_of(dig(part, "content") or dig(part, "response")) for part in parts]
    thoughts = [text_of(dig(p, "thinking") or dig(p, "reasoning") or dig(p, "reasoning_content")) for p in parts]
    calls = [json.dumps(call) for part in parts if (call := dig(part, "tool_calls"))]
    finish = last("choices", 0, "finish_reason") or last("done")
    if written := positive(last("eval_count") or last("usage", "completion_tokens")):
        # The count of several choices is their sum, though each had a window to itself.
        bounds = (written if request.body.get("n") in (None, 1) else 0, written)
    else:
        pieces = list(filter(None, [*texts, *thoughts, *calls]))
        most = sum(map(_most_in_piece, pieces)) + _UNSEEN_TOKENS * (1 + len(calls))
        most = min(most, request.reply_limit or most)
        bounds = (min(len(pieces), most), most)
    return AppReply(
        done=bool(finish),
        error=str(last("error") or "")[:4000],
        count=positive(last("prompt_eval_count") or last("usage", "prompt_tokens")),
        written=bounds,
        has_thinking=any(thoughts),
        text="".join([*texts, *calls]),
    )


def _most_in_piece(piece: str) -> int:
    # Servers stream a token at a time, but hold some back while they may be part of a character or a stop word.
    is_one_word = piece.isascii() and len(piece) <= 16 and piece.strip().isalpha()
    return min(len(piece), 2) if is_one_word else len(piece.encode())
