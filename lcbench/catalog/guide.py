"""A guide, and what every source of guides provides."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from lcbench.catalog.wording import Wording
from lcbench.reading import AnswerKind

MAX_CARDS = 1_000_000


@dataclass(slots=True)
class Card:
    key: str
    values: Mapping[str, str]
    text: str


@dataclass(frozen=True)
class Counted:
    """The cards that a count question asks about, and how often the best fixed guess is right."""

    values: Mapping[str, str]
    floor: float


@dataclass(frozen=True)
class Guide:
    cards: Sequence[Card]
    counted: Counted | None = None

    @cached_property
    def by_key(self) -> dict[str, Card]:
        return {card.key: card for card in self.cards}

    @property
    def text(self) -> str:
        return "\n".join(card.text for card in self.cards)


class Source(Protocol):
    """Makes guides of any size, and knows how to ask about them."""

    name: str
    fingerprint: str  # changes when the guides or the questions would
    wording: Wording
    kind: AnswerKind
    floor: float  # how often the best fixed answer to a lookup is right
    max_cards: int

    def guide(self, cards: int, seed: int, trial: int) -> Guide: ...
