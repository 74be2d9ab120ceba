"""What the runner needs from a provider."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Any, Literal

from lcbench.common.errors import InputError
from lcbench.spec import ContextRole, NumCtx, Thinking

Finish = Literal["stop", "length", "refused", "repetition"]  # repetition: the server aborted a loop
# An agent reads the context through this tool, a page a call. The last words close its turn before the question.
TOOL, TOOL_DONE = "read_guide", "OK."
LINES_A_PAGE, PAGE_GROWTH = 10, 1.4
# A hosted cache ends at a block. Blocks end at fixed places, so that a guide that grows keeps its earlier ones.
FIRST_BLOCK, BLOCK_GROWTH = 2000, 1.1
PRIVATE_ADDRESS = "a private server"  # its port changes with every start
NO_MODEL = "no-model"
CODE_NAME = r"python/(.+\.py):([^\W\d]\w*)"
# Some services refuse to write fewer tokens than this.
SHORTEST_HOSTED_REPLY = 16
USUAL_RATIO = 0.3  # tokens per character, where nothing more is known
TOP_LOGPROBS = 20  # the most alternatives for a token that servers give
_LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


def nearest_level(level: str, offered: Collection[object]) -> str | None:
    """The offered level of thinking that is closest to `level`. Only "none" itself may turn thinking off."""
    known = [name for name in _LEVELS if name in offered and (name != "none" or level == "none")]
    return min(known, key=lambda name: abs(_LEVELS.index(name) - _LEVELS.index(level)), default=None)


def blocks_of(text: str) -> list[str]:
    """The text in parts, of which all but the last also begin any longer text that starts with this one."""
    ends, least, last = [0], float(FIRST_BLOCK), len(text.rstrip())
    while (line_break := text.find("\n", int(least), last)) >= 0:
        if text[ends[-1] : line_break].strip():
            ends.append(line_break + 1)
        least = max(least * BLOCK_GROWTH, line_break + 1)
    return [text[start:stop] for start, stop in pairwise([*ends, len(text)])]


def normal_address(address: str) -> str:
    """One spelling for this machine, so that two addresses of one server compare equal."""
    return re.sub(r"://(localhost|0\.0\.0\.0)(?=[:/]|$)", "://127.0.0.1", address)


@dataclass(frozen=True)
class ToolCall:
    name: str  # empty if the server could not read the call
    arguments: str  # in JSON
    id: str = ""

    @property
    def values(self) -> dict[str, Any] | None:
        with suppress(ValueError, RecursionError):
            return values if isinstance(values := json.loads(self.arguments or "{}"), dict) else None
        return None

    def __str__(self) -> str:
        return f"{self.name}({self.arguments})"


@dataclass(frozen=True)
class Turn:
    role: str  # user, assistant or tool; in an application's request also system
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    # Of a tool's result:
    call_id: str = ""
    tool_name: str = ""
    # Only in an application's request:
    number: int = 0  # its place in the request's own list, from 1; 0 if it stands outside that list
    images: tuple[str, ...] = ()  # in base64
    thinking: str = ""

    @property
    def all_text(self) -> str:
        return "".join([self.thinking, self.text, *map(str, self.calls)])

    def message(self, *, native: bool = False) -> dict[str, Any]:
        """In OpenAI's format, or in Ollama's own, which takes a call's arguments as an object."""
        functions = [{"name": c.name, "arguments": (c.values or {}) if native else c.arguments} for c in self.calls]
        calls = [{"id": c.id, "type": "function", "function": f} for c, f in zip(self.calls, functions, strict=True)]
        more: dict[str, Any] = {"tool_calls": calls, "tool_call_id": self.call_id}
        if native:
            more |= {"images": self.images, "thinking": self.thinking, "tool_name": self.tool_name}
        return {"role": self.role, "content": self.text} | {name: value for name, value in more.items() if value}


def tool_use(number: int, name: str, arguments: str, result: str) -> tuple[Turn, Turn]:
    call = ToolCall(name, arguments, call_id(number))
    return Turn("assistant", calls=(call,)), Turn("tool", result, call_id=call.id, tool_name=name)


def call_id(number: int) -> str:
    """Mistral's templates take only IDs of nine letters and digits."""
    return f"c{number:08}"


def as_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")) if value else ""


@dataclass(frozen=True)
class Prompt:
    """What several requests share is the `context`. It comes before the question, so that servers can cache it."""

    question: str
    context: str = ""
    system: str = ""
    history: tuple[Turn, ...] = ()
    schema: dict[str, Any] | None = None
    context_in: ContextRole = "user"
    documents: tuple[str, ...] = ()  # the passages of the context, for a function that takes them one by one
    query: str = ""  # what a function gets in place of `question`, if that is the user's own
    tools: tuple[dict[str, Any], ...] = ()  # each with a name, a description and parameters
    may_call: bool = False  # Otherwise the tools only explain the history.

    @property
    def system_text(self) -> str:
        if self.context_in != "system":
            return self.system
        return "\n\n".join(filter(None, (self.system, self.context.rstrip())))

    @property
    def user_text(self) -> str:
        return self.context + self.question if self.context_in == "user" else self.question

    @property
    def characters(self) -> int:
        return len(self.system) + len(self.tools_text) + self.shared_characters + len(self.question)

    @property
    def shared_characters(self) -> int:
        return len(self.context) + sum(len(turn.all_text) for turn in self.history)

    @property
    def tool_opening(self) -> str:
        return self.context.partition("\n\n")[0]

    @property
    def pages(self) -> list[str]:
        """The results of the tool calls: the context after its first paragraph, split between lines."""
        if self.context_in != "tool":
            return []
        lines = self.context.partition("\n\n")[2].strip("\n").split("\n")
        # Pages get longer, so that there are few, and end at the same lines whatever the size of the guide.
        ends = [0]
        while ends[-1] < len(lines):
            ends.append(max(ends[-1] + LINES_A_PAGE, int(ends[-1] * PAGE_GROWTH)))
        pages = ("\n".join(lines[start:stop]).strip("\n") for start, stop in pairwise(ends))
        return [page for page in pages if page]

    @property
    def earlier_turns(self) -> list[Turn]:
        """All between the system prompt and the last message."""
        if not (pages := self.pages):
            return list(self.history)
        uses = (tool_use(number, TOOL, f'{{"page": {number}}}', page) for number, page in enumerate(pages, 1))
        return [*self.history, Turn("user", self.tool_opening), *chain(*uses), Turn("assistant", TOOL_DONE)]

    @property
    def tools_text(self) -> str:
        return as_text(self.tools)

    def messages(self, *, native: bool = False) -> list[dict[str, Any]]:
        system = [Turn("system", self.system_text)] if self.system_text else []
        return [turn.message(native=native) for turn in (*system, *self.earlier_turns, Turn("user", self.user_text))]

    def tool_fields(self) -> dict[str, Any]:
        """In OpenAI's format, which Ollama shares."""
        tools = {"tools": [{"type": "function", "function": tool} for tool in self.tools]}
        return {} if not self.tools else tools if self.may_call else tools | {"tool_choice": "none"}


@dataclass(frozen=True)
class Call:
    """How to send one prompt."""

    max_output: int
    timeout: float = 600
    window: int | None = None  # the window to load, where lcbench sizes it
    shared: bool = False  # other requests have the same context and history, so caching them pays
    sampling: dict[str, float] = field(default_factory=dict)
    logprobs: bool = False  # ask for `Reply.logprobs`, where the server offers them
    max_price: tuple[float, float] | None = None  # dollars per million tokens in and out, for a router to keep to


@dataclass(frozen=True)
class Usage:
    """Token counts as the server reported them; None where it gave none."""

    input: int | None = None  # cached tokens included
    output: int | None = None  # thinking included
    thinking: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None
    usd: float | None = None  # what the server says that they cost


@dataclass(frozen=True)
class Loaded:
    """The model as it sits in the server's memory."""

    window: int | None = None
    memory_bytes: int | None = None
    gpu_share: float | None = None


@dataclass(frozen=True)
class TokenChoice:
    """One token of a reply, and the likeliest tokens for its place, each with its log-probability."""

    token: str
    logprob: float
    top: list[tuple[str, float]]


@dataclass(frozen=True)
class Reply:
    text: str
    finish: Finish = "stop"
    usage: Usage = Usage()
    thinking: str = ""
    refusal: str = ""  # the provider's reason, when `finish` is "refused"
    model_version: str | None = None
    loaded: Loaded = Loaded()
    # The server's own timings, if it reports them.
    load_seconds: float | None = None
    read_seconds: float | None = None
    write_seconds: float | None = None
    first_token_seconds: float | None = None  # from sending the request, where the reply was streamed
    served_by: str | None = None  # the provider behind a router
    logprobs: list[TokenChoice] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    passages: list[str] | None = None  # those that the user's function says it used, which are not stored
    thinking_sent: dict[str, Any] | None = None  # set where the server refused the level in `ServerInfo`
    code: dict[str, str] = field(default_factory=dict)  # a digest of each thing that the user's function has imported

    @property
    def in_full(self) -> str:
        return "\n".join(filter(None, (self.text, *map(str, self.calls))))


@dataclass(frozen=True)
class Modelfile:
    """What Ollama adds to every request to a model."""

    parameters: dict[str, str] = field(default_factory=dict)
    added_bytes: int = 0  # its system prompt and messages
    template_bytes: int = 0
    has_vision: bool = False


@dataclass(frozen=True)
class ServerInfo:
    """What a server reports about a model, and what is known of how it behaves."""

    provider: str
    model: str
    # "free" runs on the user's own hardware. "unknown" may be a gateway to something that is paid for.
    billing: Literal["free", "metered", "unknown"] = "free"
    price_list: str | None = None  # the provider's id in genai-prices
    address: str | None = None  # never with credentials
    server_version: str | None = None
    digest: str | None = None
    quantisation: str | None = None
    advertised_tokens: int | None = None
    output_limit: int | None = None
    weights_bytes: int | None = None
    cache_values: int | None = None  # that its KV cache holds for each token, where every layer keeps them all
    loaded: Loaded = Loaded()
    sizes_window: bool = False  # lcbench chooses the window of each request
    fixed_window: int | None = None  # the window that every request asks for, capped at the model's own
    refuses_overflow: bool = False  # the service answers a prompt that is too long with an error
    cuts_from_start: bool = False  # on overflow, the server is known to keep the end
    window_step: int = 1  # it rounds its window up to a multiple of this, and only a reply can use the extra room
    is_gateway: bool = False  # its counts may be estimates, made before the server behind it cuts
    modelfile: Modelfile = field(default_factory=Modelfile)
    window_fix: str | None = None  # how to get a larger window; {tokens} stands for its size
    one_schema: bool = False  # another schema would invalidate the prompt cache
    simulated: bool = False
    is_function: bool = False  # the user's own code, whose prompts and costs can't be observed
    thinks: bool = False
    thinking_sent: dict[str, Any] = field(default_factory=dict)
    sampling: dict[str, float] = field(default_factory=dict)  # what is set in place of the model's own
    takes_schema: bool = True  # False where the server declares that it takes none
    # A request with a schema may be run a second time after its thinking. `Usage.input` then counts the prompt and
    # the thinking, and `Usage.output` only the answer.
    count_includes_thinking: bool = False

    @property
    def shortest_reply(self) -> int:
        return 1 if self.billing == "free" else SHORTEST_HOSTED_REPLY

    @property
    def version(self) -> tuple[int, ...]:
        return tuple(map(int, re.findall(r"\d{1,9}", self.server_version or "")[:3]))

    def spare_room(self, window: int | None) -> int:
        return -(window or 0) % self.window_step

    def fix_for(self, window: int) -> str:
        return (self.window_fix or "give the server a window of {tokens} tokens").replace("{tokens}", str(window))

    def identity(self) -> dict[str, object]:
        """What would change the answers if it changed. The window shows only once the model is loaded."""
        # Servers that don't report their window still take more memory for a larger one.
        window = self.loaded.window or (self.loaded.memory_bytes and f"{self.loaded.memory_bytes} bytes")
        return {
            "provider": self.provider,
            "model": self.model,
            "address": self.address and normal_address(self.address),
            "server version": self.server_version,
            "model digest": self.digest,
            "loaded window": None if self.sizes_window else window,
        }


@dataclass(frozen=True)
class ModelOptions:
    num_ctx: NumCtx = "auto"
    thinking: Thinking = "default"
    pull: bool = False
    url: str | None = None  # in place of the environment's address
    key_env: str | None = None  # the variable that holds the key for that address
    # Settings of a server, so either one needs a private Ollama.
    kv: str | None = None
    flash: str | None = None
    python: str | None = None  # the interpreter for the user's own code
    function: Callable[..., Any] | None = None  # that code itself, where Python handed it to us


class RequestError(Exception):
    """One request got no reply. Sending it again would not help, unless a subclass says so."""


class TooLong(RequestError):
    """The server refused the prompt for its length."""


class Rejected(RequestError):
    """The server turned this request down, in words that we don't know. Its size or its schema may be the cause."""


class SchemaRejected(Rejected):
    """The server says that it can't hold a reply to the schema."""


class OverQuota(RequestError):
    """The request is larger than the account may send in a minute, so waiting can't help."""


class OutOfMemory(RequestError):
    """The server can't load the window that was asked for."""


class Transient(RequestError):
    """Worth another try, after `retry_after` seconds if the server named a time."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class KvCacheFull(Transient):
    """A cache that the server's slots share is full. The same request may fit when it is sent alone."""


class RateLimited(Transient):
    """The server wants fewer requests at once."""


class IncompleteReply(Transient):
    """The server took the request, and no usable reply came. It may be billed, for `usage` if that is known."""

    def __init__(self, message: str, usage: Usage | None = None) -> None:
        super().__init__(message)
        self.usage = usage


class TimedOut(IncompleteReply):
    """No complete reply came in time."""


class Crashed(IncompleteReply):
    """The process that runs the model died during the request, most often for want of memory."""


class Unreachable(Transient):
    """No connection could be made. The message says how to start the server."""


class NoCredentials(InputError):
    """The environment holds no key for this provider."""


class ModelTooLarge(InputError):
    """The server has no memory to load the model."""


class Model(ABC):
    """One model on one server. `send` and `count_tokens` are called from several threads at once."""

    embedded_by: str | None = None  # the model that the server named with its latest embeddings

    @abstractmethod
    def describe(self) -> ServerInfo:
        """Ask the server what it runs, without generating anything. Called once, before anything is sent."""

    def load(self) -> Loaded | None:
        """Have a server that loads models on demand load this one. None if there is nothing to load."""
        return None

    def unload(self) -> bool:
        """Free the model's memory and its cache, where the server would load it again on demand. Whether it did."""
        return False

    @abstractmethod
    def send(self, prompt: Prompt, call: Call) -> Reply:
        """Make one attempt. Raises `RequestError`, or `InputError` when the whole run must stop."""

    def changed_since(self, replies: Iterable[Reply]) -> str | None:
        """What shows that these stored replies came from another model than this one. Called after `load`."""
        return None

    def count_tokens(self, prompt: Prompt) -> int | None:
        """The prompt's size as the server would see it, where it can be asked for nothing."""
        return None

    def embed(self, texts: Sequence[str]) -> tuple[list[list[float]], Usage]:
        """One vector for each text, in one attempt. The caller keeps its batches small."""
        raise InputError(
            "This provider gives no embeddings. Use --embedder minilm, or an Ollama, Gemini or openai/ model."
        )

    def cuts_any(self, texts: Sequence[str]) -> bool | None:
        """Whether it would embed only a part of one of these texts. None if it can't be asked for nothing."""
        return None

    @abstractmethod
    def close(self) -> None:
        """Release connections."""
