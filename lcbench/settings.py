"""The options of a run, grouped by concern and checked once for the command line and for Python alike."""

import math
import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, Self, get_args

from lcbench.errors import InputError
from lcbench.models.base import ContextRole, NumCtx, Thinking
from lcbench.redaction import without_credentials
from lcbench.terminal import warn

DEFAULT_CARDS = (10, 25, 50, 100, 200, 400, 800, 1600, 3000)
DEFAULT_TARGET = 0.9
TOP_CARDS, TOP_FACTS, HISTORY_TOKENS = 5, 4, 2000
Ask = Literal["together", "separately"]
ReplyForm = Literal["json", "plain", "json-or-null"]

# The lowest and highest value of each whole-number option.
_BOUNDS = {
    "trials": (1, 10_000),
    "lookups": (1, 1000),
    "hops": (2, 20),
    "notices": (2, 100),
    "links": (2, 20),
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
_LISTS = ("cards", "tokens", "tasks", "strategy", "messages", "weights")
_FILES = ("recipe", "prices", "guide", "documents", "scenarios")
_MODELS = ("embedder", "extractor", "judge")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def known(names: Sequence[str], table: Collection[str], noun: str) -> tuple[str, ...]:
    for name in names:
        if name not in table:
            raise InputError(f"There is no {noun} {name!r}. Choose from: {', '.join(table)}.")
    return tuple(dict.fromkeys(names))


@dataclass(frozen=True)
class Target:
    """The accuracy to meet: absolute, or a share of the model's own score on short guides."""

    value: float = DEFAULT_TARGET
    relative: bool = False

    def __str__(self) -> str:
        return f"{100 * self.value:g}%{' of its short-guide score' if self.relative else ''}"

    @classmethod
    def of(cls, target: float | None, relative_target: float | None) -> "Target":
        if target is not None and relative_target is not None:
            raise InputError("--target and --relative-target exclude each other. Give one of them.")
        for name, value in (("target", target), ("relative_target", relative_target)):
            if value is not None and not 0 < value <= 1:
                raise InputError(f"{flag(name)} is {value:g}. Give a share above 0 and up to 1, such as 0.9.")
        return cls(relative_target, True) if relative_target else cls(target or DEFAULT_TARGET)


@dataclass(frozen=True)
class _Group:
    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None:
                _check(name, value)

    def warn_of_unused(self, reason: str, *names: str) -> None:
        """Say so if one of these options (or of all) was given. It is no error, since scripts may always pass them."""
        for name in names or vars(self):
            if (value := getattr(self, name)) != getattr(type(self), name):
                warn(f"{flag(f'no_{name}' if value is False else name)} has no effect {reason}.")


@dataclass(frozen=True)
class ModelSettings(_Group):
    """How a model is called. The traits of a deployment override these for it alone."""

    label: str | None = None
    num_ctx: NumCtx = "auto"
    thinking: Thinking = "default"
    max_output: int | None = None
    advertised_tokens: int | None = None
    timeout: float | None = None  # seconds
    pull: bool = False


@dataclass(frozen=True)
class SourceSettings(_Group):
    """Where the guides come from."""

    seed: int = 0
    recipe: str = "larkfield-en"
    guide: str | None = None
    key: str | None = None
    field: str | None = None
    decimal: Literal["point", "comma"] | None = None
    dates: Literal["dmy", "mdy"] | None = None
    sheet: str | None = None
    documents: str | None = None


@dataclass(frozen=True)
class QuestionSettings(_Group):
    """What is asked, how often, and in which words."""

    cards: tuple[int, ...] | None = None  # None: the default sizes, with an early stop
    tokens: tuple[int, ...] | None = None  # sizes in the model's own tokens, in place of `cards`
    tasks: tuple[str, ...] | None = None  # None: lookup and count
    strategy: tuple[str, ...] | None = None  # None: full for a guide, and all for a conversation
    trials: int = 3
    lookups: int = 10
    hops: int = 2
    notices: int = 4
    links: int = 3
    top_k: int | None = None
    embedder: str | None = None
    ask: Ask | None = None  # None: the control chooses
    reply: ReplyForm | Literal["auto"] = "auto"
    schema: bool = True
    system: str | None = None  # the text, or @FILE
    question: str | None = None
    guide_in: ContextRole = "user"


@dataclass(frozen=True)
class ConversationSettings(_Group):
    messages: tuple[int, ...] | None = None
    scenarios: str | None = None
    history_tokens: int | None = None
    extractor: str | None = None
    weights: tuple[float, ...] = (0.5, 0.5, 2.0)
    standing: bool = True
    judge: str | None = None


@dataclass(frozen=True)
class Goal(_Group):
    """The accuracy to meet, and the size at which it is required."""

    target: float | None = None
    relative_target: float | None = None
    require_cards: int | None = None
    require_tokens: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        Target.of(self.target, self.relative_target)


@dataclass(frozen=True)
class Limits(_Group):
    """What one command may use."""

    concurrency: int = 1
    max_time: float | None = None  # minutes
    max_cost: float | None = None  # US dollars
    prices: str | None = None
    yes: bool = False
    fresh: bool = False


@dataclass(frozen=True)
class Settings:
    model: ModelSettings
    source: SourceSettings
    questions: QuestionSettings
    conversation: ConversationSettings
    goal: Goal
    limits: Limits

    @classmethod
    def of(cls, **options: Any) -> Self:
        """From options that are named as the flags are. One that is None takes its default."""
        groups = {}
        for group in fields(cls):
            kind: Any = group.type
            given = {name: (options.pop(name, None), hint) for name, hint in kind.__annotations__.items()}
            groups[group.name] = kind(**{n: convert(n, v, hint) for n, (v, hint) in given.items() if v is not None})
        if options:
            raise TypeError(f"got an unexpected keyword argument {min(options)!r}")
        return cls(**groups)

    def flat(self) -> dict[str, Any]:
        return {name: value for group in asdict(self).values() for name, value in group.items()}

    def stored(self) -> dict[str, Any]:
        """Without one-off switches, credentials, and the paths of the user's machine."""
        kept = {name: value for name, value in self.flat().items() if name not in ("pull", "fresh", "yes")}
        if (system := self.questions.system) and system.startswith("@"):
            kept["system"] = f"@{Path(system[1:]).name}"
        kept |= {name: without_credentials(kept[name]) for name in _MODELS if kept[name]}
        return kept | {name: Path(kept[name]).name for name in _FILES if kept[name]}

    def paths(self) -> dict[str, Any]:
        """The settings that `stored` shortens to a file's name, as the user gave them."""
        return {name: value for name, value in self.flat().items() if name in (*_FILES, "system") and value}


def convert(name: str, value: Any, hint: Any) -> Any:
    """Python callers pass NumPy numbers, paths and strings. What is unambiguous is accepted."""
    from pydantic import ValidationError

    def plain(item: Any) -> Any:
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        return int(item) if isinstance(item, Integral) and not isinstance(item, bool) else item

    given = value
    if name in _LISTS:
        items = value.split(",") if isinstance(value, str) else value if isinstance(value, Iterable) else [value]
        value = tuple(item.strip() if isinstance(item, str) else plain(item) for item in items)
    if name == "tokens":
        value = tuple(map(_in_units, value))
    if name == "require_tokens":
        value = _in_units(value)
    if name in _CHOICES or (name == "num_ctx" and isinstance(value, str) and not value.isdecimal()):
        return value  # its own check names the choices
    try:
        # A switch takes no words, so that yes="no" can't agree to pay. Nor does True count as a number.
        if (hint is bool and value in (0, 1)) or (hint is not bool and type(value).__name__ != "bool"):
            return _adapter(hint).validate_python(plain(value))
        wanted = "Give True or False" if hint is bool else "It is not a switch"
    except ValidationError as error:
        wanted = error.errors()[0]["msg"]
        if error.errors()[0]["type"] == "string_unicode":
            return value
    raise InputError(f"{flag(name)} is {given!r}. {wanted}.")


def _in_units(size: object) -> object:
    """Windows are advertised in units of 1,024."""
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([km])", str(size).lower())
    return int(float(found[1]) * 1024 ** (1 + (found[2] == "m"))) if found else size


@cache
def _adapter(hint: Any) -> Any:
    from pydantic import TypeAdapter

    return TypeAdapter(hint)


def _check(name: str, value: Any) -> None:
    fix = None
    if name in _BOUNDS and not _BOUNDS[name][0] <= value <= _BOUNDS[name][1]:
        fix = "Give a whole number from {:,} to {:,}".format(*_BOUNDS[name])
    elif name in _CHOICES and value not in _CHOICES[name]:
        fix = f"Choose from: {', '.join(_CHOICES[name])}"
    elif name in ("max_time", "timeout", "max_cost") and not 0 < value <= 1e6:
        fix = "Give a number above 0, up to a million"
    elif name == "num_ctx" and value not in ("auto", "server") and not (type(value) is int and 0 < value < 2**31):
        fix = "Give auto, server, or a number of tokens such as 8192"
    elif name == "weights" and not (len(value) == 3 and any(value) and all(0 <= part < math.inf for part in value)):
        fix = "Give three numbers of 0 or more, not all 0. Relevance alone is 0,0,1"
    elif name == "tokens" and not all(512 <= size <= 30 * 1024**2 for size in value):
        raise InputError("--tokens is out of range. Give sizes from 512 to 30m, such as 8k,32k,128k.")
    elif value == ():
        raise InputError(f"{flag(name)} is empty. Give at least one value.")
    elif isinstance(value, str) and any("\ud800" <= character <= "\udfff" for character in value):
        raise InputError(f"{flag(name)} is not valid UTF-8. Type it again, or rename the file.")
    if fix:
        raise InputError(f"{flag(name)} is {value}. {fix}.")
