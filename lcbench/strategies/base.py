"""What a strategy is: it decides which part of the material goes into the window."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from lcbench.sources.guide import Card, Guide
from lcbench.spec import RunSpec

Embed = Callable[[Sequence[str]], list[list[float]]]
Selector = Callable[[str], Sequence[Card]]


class GuideStrategy(ABC):
    in_words: str  # as in "lookup with retrieval"
    sends_everything = True

    @abstractmethod
    def prepare(self, guide: Guide, spec: RunSpec, embed: Embed | None = None) -> Selector:
        """Return a function from the text of a question to the cards to send with it."""
