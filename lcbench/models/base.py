"""What the runner needs from a provider."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Literal

Thinking = Literal["default", "off", "low", "medium", "high"]
NumCtx = Literal["auto", "server"] | int


@dataclass(frozen=True)
class Turn:
    role: Literal["user", "assistant"]
    text: str


@dataclass(frozen=True)
class Prompt:
    """The last user message is `context + question`: what several requests share comes first."""

    question: str
    context: str = ""
    system: str = ""
    history: tuple[Turn, ...] = ()
    schema: dict[str, Any] | None = None

    def messages(self) -> list[dict[str, str]]:
        system = [{"role": "system", "content": self.system}] if self.system else []
        history = [{"role": turn.role, "content": turn.text} for turn in self.history]
        return [*system, *history, {"role": "user", "content": self.context + self.question}]


@dataclass(frozen=True)
class Call:
    """How to send one prompt."""

    max_output: int
    timeout: float
    window: int | None = None  # the window to load, where lcbench sizes it


@dataclass(frozen=True)
class Usage:
    """Token counts as the server reported them; None where it gave none."""

    input: int | None = None  # cached tokens included
    output: int | None = None  # thinking included
    thinking: int | None = None
    cache_read: int | None = None
    cache_write: int | None = None


@dataclass(frozen=True)
class Loaded:
    """The model as it sits in the server's memory."""

    window: int | None = None
    memory_bytes: int | None = None
    gpu_share: float | None = None


@dataclass(frozen=True)
class Reply:
    text: str
    finish: Literal["stop", "length", "refused"] = "stop"
    usage: Usage = Usage()
    thinking: str = ""
    model_version: str | None = None
    loaded: Loaded = Loaded()
    # The server's own timings, where it tells.
    load_seconds: float | None = None
    read_seconds: float | None = None
    write_seconds: float | None = None


@dataclass(frozen=True)
class Deployment:
    """What is being measured: a model as one server runs it."""

    provider: str
    model: str
    server_version: str | None = None
    digest: str | None = None
    quantisation: str | None = None
    advertised_tokens: int | None = None
    loaded: Loaded = Loaded()
    sizes_window: bool = False  # lcbench chooses the window of each request
    refuses_overflow: bool = False  # the service answers a prompt that is too long with an error
    cuts_from_start: bool = False  # on overflow, the server is known to keep the end
    window_fix: str | None = None  # how to get a larger window; {tokens} stands for its size
    thinks: bool = False
    thinking_sent: dict[str, Any] = field(default_factory=dict)

    def identity(self) -> dict[str, object]:
        """What would change the answers if it changed."""
        # Servers that don't tell their window still take more memory for a larger one.
        window = self.loaded.window or (self.loaded.memory_bytes and f"{self.loaded.memory_bytes} bytes")
        return {
            "provider": self.provider,
            "model": self.model,
            "server version": self.server_version,
            "model digest": self.digest,
            "loaded window": None if self.sizes_window else window,
        }


@dataclass(frozen=True)
class ModelOptions:
    num_ctx: NumCtx = "auto"
    thinking: Thinking = "default"
    pull: bool = False


class RequestError(Exception):
    """One request got no reply. Sending it again would not help, unless a subclass says so."""


class TooLong(RequestError):
    """The server refused the prompt for its length."""


class OutOfMemory(RequestError):
    """The server can't load the window that was asked for."""


class Transient(RequestError):
    """Worth another try."""


class TimedOut(Transient):
    """No complete reply came in time."""


class Unreachable(Transient):
    """No connection could be made. The message says how to start the server."""


class Model(ABC):
    @abstractmethod
    def describe(self) -> Deployment:
        """Ask the server what it runs. Called once, before anything is sent."""

    @abstractmethod
    def send(self, prompt: Prompt, call: Call) -> Reply:
        """Make one attempt. Raises `RequestError`, or `InputError` when the whole run must stop."""

    @abstractmethod
    def close(self) -> None:
        """Release connections."""
