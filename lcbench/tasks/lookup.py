"""Lookup: give one field of cards named by their IDs."""

import string
from collections import Counter
from collections.abc import Iterator, Sequence

from lcbench.common.seeded_random import SeededRandom
from lcbench.sources.guide import Guide, Source
from lcbench.sources.wording import LookupWording, fill
from lcbench.spec import RunSpec
from lcbench.tasks.base import Question, Sample, Task


class Lookup(Task):
    def wording(self, source: Source) -> LookupWording | None:
        return source.wording.lookup

    def supports(self, source: Source) -> bool:
        return self.wording(source) is not None

    def generate(self, guide: Guide, source: Source, rng: SeededRandom, spec: RunSpec) -> Sample:
        floor = guessing_floor(guide, source)
        places = spread(len(guide.cards), spec.lookups, rng)
        return Sample(guide, [question_about(guide, place, source, floor) for place in places])

    def word(self, questions: Sequence[Question], guide: Guide, source: Source) -> str:
        wording = self.wording(source)
        assert wording
        keys = ", ".join(f'"{question.key}"' if "," in question.key else question.key for question in questions)
        return fill(wording.one if len(questions) == 1 else wording.many, {"id": keys, "ids": keys})


def spread(cards: int, parts: int, rng: SeededRandom) -> list[int]:
    """One position from each of `parts` equal stretches of the guide, in shuffled order.

    The first and last cards are the easiest, so no position is favoured within a stretch.
    """
    # A card belongs to the stretch that holds its middle.
    starts = [-((parts - 2 * part * cards) // (2 * parts)) for part in range(parts + 1)]
    return rng.shuffled(rng.pick(range(starts[part], starts[part + 1])) for part in range(parts))


def guessing_floor(guide: Guide, source: Source) -> float:
    """The better of two ways to answer without finding the card: a fixed value, or another card's."""
    cards = len(guide.cards)
    seen = Counter(card.values[source.kind.field] for card in guide.cards)
    alike = sum(count * (count - 1) for count in seen.values())
    return max(source.floor, alike / max(1, cards * (cards - 1)))


def question_about(guide: Guide, place: int, source: Source, floor: float) -> Question:
    card = guide.cards[place]
    field = source.kind.field
    beside = [other for other in guide.cards[max(0, place - 1) : place + 2] if other is not card]
    alike = [guide.by_key[key] for key in near_keys(card.key) if key in guide.by_key and guide.by_key[key].values]
    distractors = {
        name: sorted({other.values[field] for other in others})
        for name, others in (("neighbour", beside), ("similar_id", alike))
        if others
    }
    return Question(card.key, card.values[field], source.kind, floor, (card.key,), distractors)


def near_keys(key: str) -> Iterator[str]:
    """Every key that differs from this one in a single digit."""
    for place, character in enumerate(key):
        if character in string.digits:
            for digit in string.digits.replace(character, ""):
                yield key[:place] + digit + key[place + 1 :]
