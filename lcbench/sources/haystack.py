"""A few cards planted in the user's own prose: the needle-in-a-haystack test."""

import hashlib
from bisect import bisect_left
from collections import defaultdict
from itertools import accumulate, count
from pathlib import Path

from lcbench.common.seeded_random import SeededRandom
from lcbench.sources.documents.prose import read_prose
from lcbench.sources.generator import Generator
from lcbench.sources.guide import Card, Guide
from lcbench.sources.recipe import Recipe

_TYPICAL = 200  # cards from which the length of one is worked out


class Haystack(Generator):
    """A size of N cards is a text as long as a guide of N cards, so that both kinds of run share an axis."""

    def __init__(self, recipe: Recipe, path: Path, needles: int) -> None:
        # Ten needles leave nothing worth counting, and planting matches would make them alike.
        wording = recipe.wording.model_copy(
            update={"count": None, "referrers": None, "intro": recipe.wording.documents_intro or recipe.wording.intro}
        )
        super().__init__(recipe.model_copy(update={"wording": wording}))
        prose = read_prose(path)
        self._paragraphs = prose.paragraphs
        self._needles = needles
        self._card_length = len(super().guide(_TYPICAL, 0, 1).text) // _TYPICAL
        self.name = path.resolve().name
        self.fingerprint = hashlib.sha256("\n".join([self.fingerprint, *prose.paragraphs]).encode()).hexdigest()[:16]
        self.whole = needles + sum(map(len, prose.paragraphs)) // self._card_length
        self.notes = [*prose.notes, f"With the planted cards, {self.name} is as long as {self.whole:,} cards."]

    def guide(self, cards: int, seed: int, trial: int) -> Guide:
        rng = SeededRandom(seed, "haystack", cards, trial)
        needles = super().guide(min(cards, self._needles), rng.below(2**50), trial).cards
        hay = self._hay((cards - len(needles)) * self._card_length, {needle.key for needle in needles}, rng)
        boundaries = list(accumulate((len(paragraph.text) for paragraph in hay), initial=0))
        planted: dict[int, list[Card]] = defaultdict(list)  # by the paragraph that they precede
        for stretch, needle in enumerate(needles):
            wanted = boundaries[-1] * (stretch + rng.fraction()) / len(needles)
            after = bisect_left(boundaries, wanted)
            planted[min(max(0, after - 1), after, key=lambda place: abs(boundaries[place] - wanted))].append(needle)
        passages = [passage for place in range(len(hay) + 1) for passage in (*planted[place], *hay[place : place + 1])]
        return Guide(passages, is_prose=True)

    def _hay(self, characters: int, keys: set[str], rng: SeededRandom) -> list[Card]:
        """Consecutive paragraphs from a random start, going round again if there are too few."""
        hay: list[Card] = []
        for place in count(rng.below(len(self._paragraphs))):
            if characters <= 0:
                break
            text = self._paragraphs[place % len(self._paragraphs)]
            if len(text) > characters:
                text = text[:characters].rpartition(" ")[0] or text[:characters]
                characters = 0
            for key in keys:  # a second mention would give a question two answers
                text = text.replace(key, "...")
            hay.append(Card(f"paragraph {len(hay) + 1}", {}, text))
            characters -= len(text)
        return hay
