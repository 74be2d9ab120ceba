"""What a strategy is: it decides which part of the material goes into the window."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol

from lcbench.catalog.guide import Card, Guide
from lcbench.memory.script import Statement, Wording
from lcbench.memory.store import FactStore
from lcbench.models.base import Prompt
from lcbench.settings import Settings

Embed = Callable[[Sequence[str]], list[list[float]]]
Selector = Callable[[str], Sequence[Card]]


class GuideStrategy(ABC):
    sends_everything = True

    @abstractmethod
    def prepare(self, guide: Guide, settings: Settings, embed: Embed | None = None) -> Selector:
        """Return a function from the text of a question to the cards to send with it."""


@dataclass(frozen=True)
class Context:
    """What a fresh conversation is given of the earlier one."""

    notes: str = ""  # goes after the instructions
    statements: Sequence[Statement] = ()


class Tools(Protocol):
    """What a way of carrying a conversation can call on. Model calls are recorded, billed and resumed."""

    settings: Settings
    wording: Wording

    @property
    def store(self) -> FactStore: ...

    def room(self) -> int:
        """How many characters of context fit the token budget."""

    def ask(self, purpose: Literal["extract", "summary"], prompt: Prompt, reply_tokens: int) -> str: ...

    def embed(self, texts: Sequence[str]) -> list[list[float]]: ...


class Carrier(ABC):
    """Hears a conversation one exchange at a time, as an application would."""

    has_budget = False  # its context must fit `Tools.room()`
    asks_a_model = False
    stores_facts = False

    def __init__(self, tools: Tools) -> None:
        self.tools = tools
        self.heard: dict[str, list[Statement]] = defaultdict(list)

    def hear(self, statement: Statement, time: datetime) -> None:
        self.heard[statement.user].append(statement)

    def forget(self, user: str) -> None:
        self.heard.pop(user, None)

    @abstractmethod
    def context(self, user: str, question: str, time: datetime) -> Context: ...
