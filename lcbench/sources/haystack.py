"""A few cards planted in the user's own prose: the needle-in-a-haystack test."""

import hashlib
import math
import re
from collections.abc import Iterator
from itertools import count, cycle, takewhile
from pathlib import Path

from lcbench.common.seeded_random import SeededRandom
from lcbench.sources.documents.prose import DocumentText
from lcbench.sources.generator import Generator
from lcbench.sources.guide import Card, Guide
from lcbench.sources.recipe import Recipe


class Haystack(Generator):
    def __init__(self, recipe: Recipe, path: Path, needles: int, prose: DocumentText, unseen: str = "") -> None:
        """`unseen` is whatever else the guides depend on."""
        # A few needles leave nothing worth counting.
        wording = recipe.wording.model_copy(
            update={"count": None, "referrers": None, "intro": recipe.wording.documents_intro or recipe.wording.intro}
        )
        super().__init__(recipe.model_copy(update={"wording": wording}))
        self._paragraphs = prose.paragraphs
        self._needles = needles
        self.name = path.resolve().name
        content = "\n".join([self.fingerprint + unseen, *prose.paragraphs])
        self.fingerprint = hashlib.sha256(content.encode()).hexdigest()[:16]
        # The most needles that the whole text can come to hold are those of the earliest places.
        self.whole = math.ceil(sum(map(len, prose.paragraphs)) / self.card_length)
        for place in self._places(0):
            self.whole += place <= self.whole
        self.notes = [*prose.notes, f"With the planted cards, {self.name} is as long as {self.whole:,} cards."]

    def guide(self, cards: int, seed: int, trial: int) -> Guide:
        rng = SeededRandom(seed, "haystack", trial)
        places = self._places(rng.fraction())
        needles = super().guide(len(places), rng.below(2**50), trial).cards
        hay = self._hay({needle.key for needle in needles}, rng.below(len(self._paragraphs)))
        passages: list[Card] = []
        paragraph, length, end = next(hay), 0, cards * self.card_length
        for place, needle in zip([*places, math.inf], [*needles, None], strict=True):
            # A needle goes into the break between paragraphs that is nearest to its place.
            while length + len(paragraph) / 2 < place * self.card_length and length < end:
                fitting = paragraph if length + len(paragraph) <= end else _shortened(paragraph, end - length)
                passages.append(Card(f"paragraph {len(passages) + 1}", {}, fitting))
                length, paragraph = length + len(paragraph), next(hay)
            if needle is None or length >= end:
                break
            passages.append(needle)
            length += self.card_length
        return Guide(passages, is_prose=True)

    def _places(self, phase: float) -> list[float]:
        """Where the needles stand, in cards. They thin out, so that a text of any length has one in each stretch."""
        growth = 1 + 1 / self._needles
        later = (self._needles * growth ** (step + phase) for step in count())
        return [*range(self._needles), *takewhile(lambda place: place < self.max_cards, later)]

    def _hay(self, keys: set[str], start: int) -> Iterator[str]:
        """Consecutive paragraphs, going round again if there are too few."""
        ids = re.compile(rf"{re.escape(self.recipe.id_prefix)}\d{{5}}")
        for paragraph in cycle([*self._paragraphs[start:], *self._paragraphs[:start]]):
            # A second mention of a needle's ID would give its question two answers.
            yield ids.sub(lambda found: "..." if found[0] in keys else found[0], paragraph)


def _shortened(paragraph: str, characters: int) -> str:
    return paragraph[:characters].rpartition(" ")[0] or paragraph.partition(" ")[0][:characters]
