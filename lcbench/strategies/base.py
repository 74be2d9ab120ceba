"""What a strategy is: it decides which part of the material goes into the window."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from lcbench.catalog.guide import Card, Guide
from lcbench.settings import Settings

Selector = Callable[[str], Sequence[Card]]


class GuideStrategy(ABC):
    sends_everything = True

    @abstractmethod
    def prepare(self, guide: Guide, settings: Settings) -> Selector:
        """Return a function from the text of a question to the cards to send with it."""
