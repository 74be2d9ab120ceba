"""A guide, and what every source of guides provides."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

from lcbench.models.base import Turn
from lcbench.parsing import AnswerKind
from lcbench.sources.wording import Wording

MAX_CARDS = 1_000_000


@dataclass(slots=True)
class Card:
    """One passage of a guide. Without `values` it is never asked about: prose, a notice, or an unusable row."""

    key: str
    values: Mapping[str, str]
    text: str
    turns: tuple[Turn, ...] = ()  # where it is a step of a history


@dataclass(frozen=True)
class Guide:
    passages: Sequence[Card]
    is_prose: bool = False  # passages are paragraphs of any length, not lines of about the same
    # It is sent as an agent's history, with this system prompt and these tools.
    is_history: bool = False
    system: str = ""
    tools: tuple[dict[str, Any], ...] = ()

    @cached_property
    def cards(self) -> list[Card]:
        """The passages that can be asked about."""
        return [card for card in self.passages if card.values]

    @cached_property
    def by_key(self) -> dict[str, Card]:
        return {card.key: card for card in self.passages}

    @property
    def separator(self) -> str:
        return "\n\n" if self.is_prose else "\n"

    @property
    def text(self) -> str:
        return self.separator.join(card.text for card in self.passages)

    def with_cards(self, changed: Iterable[Card]) -> "Guide":
        by_key = {card.key: card for card in changed}
        return replace(self, passages=[by_key.get(card.key, card) for card in self.passages])


class Source(Protocol):
    """Makes guides of any size, and knows how to ask about them."""

    name: str
    fingerprint: str  # changes when the guides or the questions would
    wording: Wording
    kind: AnswerKind  # `kind.field` is the key in `Card.values` of what is asked for
    choices: Sequence[str]  # the different answers that there are
    floor: float  # how often the best fixed answer to a lookup is right
    fewest_cards: int
    max_cards: int
    whole: int | None  # the size of all of the user's material
    notes: Sequence[str]  # what the user should be told about it

    def guide(self, cards: int, seed: int, trial: int) -> Guide:
        """It is the start of every larger guide of the same seed and trial."""

    def card(self, key: str, values: Mapping[str, str]) -> Card:
        """A card with these values."""

    def refer(self, card: Card, other: str) -> Card:
        """The same card, giving the key of another in place of its answer. It has no `values`."""
