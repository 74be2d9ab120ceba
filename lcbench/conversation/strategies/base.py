"""What a history strategy is: it decides what a new conversation is told of an earlier one."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Protocol

from lcbench.conversation.records import StoredFact
from lcbench.conversation.scenarios import Phrases, Statement
from lcbench.conversation.store import FactStore
from lcbench.models.base import Prompt, Turn
from lcbench.spec import RunSpec


@dataclass(frozen=True)
class Context:
    """What a fresh conversation is given of the earlier one."""

    notes: str = ""  # goes after the instructions
    statements: Sequence[Statement] = ()
    turns: Sequence[Turn] = ()  # what the user's own code made of the statements
    is_rewritten: bool = False  # it may hold what was said in other words


class Tools(Protocol):
    """What a way of carrying a conversation can call on. Model calls are recorded, billed and resumed."""

    spec: RunSpec
    wording: Phrases
    asked_at: Mapping[str, datetime]  # when each user's questions come

    @property
    def store(self) -> FactStore: ...

    def room(self) -> int:
        """How many characters of context fit the token budget."""

    def room_in_tokens(self) -> int: ...

    def ask(self, purpose: Literal["extract", "summary"], prompt: Prompt, reply_tokens: int) -> str: ...

    def embed(self, texts: Sequence[str]) -> list[list[float]]: ...


class HistoryStrategy(ABC):
    """It is given a conversation one exchange at a time, as an application would be."""

    has_budget = False  # its context must fit `Tools.room()`
    asks_a_model = False
    stores_facts = False  # in our own store, by embeddings
    is_audited = False  # `stored` tells what it holds
    is_searched = False  # it can tell that only as far as searches show
    compactions = 0

    def __init__(self, tools: Tools) -> None:
        self.tools = tools
        self.history: dict[str, list[Statement]] = defaultdict(list)

    def add(self, statement: Statement, time: datetime) -> None:
        self.history[statement.user].append(statement)

    def forget(self, user: str) -> None:
        self.history.pop(user, None)

    def stored(self, conversation: Sequence[Statement]) -> list[StoredFact]:
        return []

    def close(self) -> None:  # noqa: B027
        """Release whatever it started."""

    @abstractmethod
    def context(self, user: str, question: str, time: datetime) -> Context: ...


class Nothing(HistoryStrategy):
    def context(self, user: str, question: str, time: datetime) -> Context:
        return Context()


class FullHistory(HistoryStrategy):
    def context(self, user: str, question: str, time: datetime) -> Context:
        return Context(statements=tuple(self.history[user]))
