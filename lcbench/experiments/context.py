"""The context of a prompt, and where each passage ended up in it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from lcbench.sources.guide import Card, Guide
from lcbench.tasks.base import Question


class Layout:
    def __init__(self, intro: str, cards: Sequence[Card], guide: Guide) -> None:
        """`cards` is the guide's own list of passages, or what a strategy picked from it."""
        self.cards = cards
        self.text = f"{intro}\n\n" + guide.separator.join(card.text for card in cards) + "\n\n"
        self.documents = tuple(card.text for card in cards)
        self._guide = guide
        self._places = {card.key: place for place, card in enumerate(cards)}
        lengths = (len(card.text) + len(guide.separator) for card in cards)
        self._offsets = list(accumulate(lengths, initial=len(intro) + 2))

    def locate(self, question: Question) -> Question:
        places = [self._places[key] for key in question.needs if key in self._places]
        complete = len(places) == len(question.needs)
        if question.needs and self.cards is not self._guide.passages:
            question = replace(question, retrieved=complete)
        if not (places and complete):
            return question
        return replace(question, depth=self._depth(places[0]), offset=self._offsets[min(places)])

    def _depth(self, place: int) -> float:
        if not self._guide.is_prose:
            return (place + 0.5) / len(self.cards)
        middle = (self._offsets[place] + self._offsets[place + 1]) / 2
        return (middle - self._offsets[0]) / (self._offsets[-1] - self._offsets[0])
