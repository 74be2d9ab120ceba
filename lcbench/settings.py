"""The options of a run, checked once for the command line and for Python alike."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from time import monotonic
from typing import Any, Literal, get_args

from lcbench.errors import InputError
from lcbench.models.base import ContextRole, NumCtx, Thinking
from lcbench.terminal import warn

DEFAULT_CARDS = (10, 25, 50, 100, 200, 400, 800, 1600, 3000)
DEFAULT_TARGET = 0.9
Ask = Literal["together", "separately"]
ReplyForm = Literal["json", "plain", "json-or-null"]

# Lowest and highest value of each whole-number option.
_BOUNDS = {
    "trials": (1, 10_000),
    "lookups": (1, 1000),
    "hops": (2, 20),
    "top_k": (1, 1000),
    "history_tokens": (1, 10**8),
    "seed": (-(2**63), 2**63),
    "max_output": (1, 1_000_000),
    "advertised_tokens": (1, 10**9),
    "require_cards": (1, 10**9),
    "require_tokens": (1, 10**9),
    "concurrency": (1, 256),
}
_CHOICES = {
    "ask": get_args(Ask),
    "reply": ("auto", *get_args(ReplyForm)),
    "guide_in": get_args(ContextRole),
    "thinking": get_args(Thinking),
    "decimal": ("point", "comma"),
    "dates": ("dmy", "mdy"),
}
CONVERSATION_OPTIONS = ("messages", "scenarios", "history_tokens", "extractor", "weights", "standing", "judge")
_FILES = ("recipe", "prices", "guide", "documents", "scenarios")
# Options that change the answers. Runs that differ in one of them never share a folder.
_DECISIVE = (
    "label",
    "seed",
    "lookups",
    "question",
    "guide_in",
    "schema",
    "hops",
    "top_k",
    "embedder",
    "num_ctx",
    "max_output",
    "thinking",
)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Target:
    """The accuracy to meet: absolute, or a share of the model's own score on short guides."""

    value: float = DEFAULT_TARGET
    relative: bool = False

    @classmethod
    def of(cls, target: float | None, relative_target: float | None) -> "Target":
        if target is not None and relative_target is not None:
            raise InputError("--target and --relative-target exclude each other. Give one of them.")
        for name, value in (("target", target), ("relative_target", relative_target)):
            if value is not None and not 0 < value <= 1:
                raise InputError(f"{flag(name)} is {value:g}. Give a share above 0 and up to 1, such as 0.9.")
        return cls(relative_target, True) if relative_target else cls(target or DEFAULT_TARGET)


@dataclass(frozen=True)
class Settings:
    cards: tuple[int, ...] | None = None  # None: the default sizes, with an early stop
    tasks: tuple[str, ...] | None = None  # None: lookup and count
    strategy: tuple[str, ...] | None = None  # None: full for a guide, and all for a conversation
    trials: int = 3
    lookups: int = 10
    ask: Ask | None = None  # None: the control chooses
    reply: ReplyForm | Literal["auto"] = "auto"
    system: str | None = None  # the text, or @FILE
    question: str | None = None
    guide_in: ContextRole = "user"
    schema: bool = True
    seed: int = 0
    recipe: str = "larkfield-en"
    guide: str | None = None
    key: str | None = None
    field: str | None = None
    decimal: Literal["point", "comma"] | None = None
    dates: Literal["dmy", "mdy"] | None = None
    sheet: str | None = None
    documents: str | None = None
    hops: int = 2
    top_k: int | None = None
    embedder: str | None = None
    messages: tuple[int, ...] | None = None
    scenarios: str | None = None
    history_tokens: int | None = None
    extractor: str | None = None
    weights: tuple[float, ...] = (0.5, 0.5, 2.0)
    standing: bool = True
    judge: str | None = None
    num_ctx: NumCtx = "auto"
    max_output: int | None = None
    thinking: Thinking = "default"
    target: float | None = None
    relative_target: float | None = None
    require_cards: int | None = None
    require_tokens: int | None = None
    concurrency: int = 1
    max_time: float | None = None  # minutes
    timeout: float | None = None  # seconds
    max_cost: float | None = None  # US dollars
    prices: str | None = None
    advertised_tokens: int | None = None
    label: str | None = None
    yes: bool = False
    pull: bool = False
    fresh: bool = False

    def __post_init__(self) -> None:
        for name, (lowest, highest) in _BOUNDS.items():
            value = getattr(self, name)
            if value is not None and not (type(value) is int and lowest <= value <= highest):
                raise InputError(f"{flag(name)} is {value}. Give a whole number from {lowest:,} to {highest:,}.")
        for name, value in vars(self).items():
            if isinstance(value, str) and any("\ud800" <= character <= "\udfff" for character in value):
                raise InputError(f"{flag(name)} is not valid UTF-8. Type it again, or rename the file.")
        for name, choices in _CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise InputError(f"{flag(name)} is {getattr(self, name)!r}. Choose from: {', '.join(choices)}.")
        for name in ("max_time", "timeout", "max_cost"):
            value = getattr(self, name)
            if value is not None and not (math.isfinite(value) and 0 < value <= 1e6):
                raise InputError(f"{flag(name)} is {value:g}. Give a number above 0, up to a million.")
        if self.num_ctx not in ("auto", "server") and not (type(self.num_ctx) is int and 0 < self.num_ctx < 2**31):
            raise InputError(f"--num-ctx is {self.num_ctx}. Give auto, server, or a number of tokens such as 8192.")
        for name in ("cards", "tasks", "strategy", "messages"):
            if getattr(self, name) == ():
                raise InputError(f"{flag(name)} is empty. Give at least one value.")
        if (
            len(self.weights) != 3
            or not any(self.weights)
            or not all(0 <= weight < math.inf for weight in self.weights)
        ):
            raise InputError("--weights takes three numbers of 0 or more, not all 0. Relevance alone is 0,0,1.")
        Target.of(self.target, self.relative_target)

    def stored(self) -> dict[str, Any]:
        """Without one-off switches, and without the paths of the user's machine."""
        kept = {name: value for name, value in asdict(self).items() if name not in ("pull", "fresh", "yes")}
        if self.system and self.system.startswith("@"):
            kept["system"] = f"@{Path(self.system[1:]).name}"
        return kept | {name: Path(kept[name]).name for name in _FILES if kept[name]}

    def warn_of_unused(self, reason: str, *names: str) -> None:
        """Say so if any of these options was given. It is no error, since scripts may pass them to every command."""
        for name in names:
            if (value := getattr(self, name)) != getattr(Settings, name):
                warn(f"{flag(f'no_{name}' if value is False else name)} has no effect {reason}.")

    def deadline(self) -> float | None:
        return monotonic() + 60 * self.max_time if self.max_time else None

    def identity(self) -> dict[str, object]:
        return {flag(name): getattr(self, name) for name in _DECISIVE}
