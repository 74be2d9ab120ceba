"""What a strategy is: it decides which part of the material goes into the window."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from lcbench.catalog.guide import Card, Guide

Selector = Callable[[str], Sequence[Card]]


class GuideStrategy(ABC):
    @abstractmethod
    def prepare(self, guide: Guide) -> Selector:
        """Return a function from the text of a question to the cards to send with it."""
