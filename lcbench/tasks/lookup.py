"""Lookup: give one field of cards named by their IDs."""

import string
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from lcbench.common.seeded_random import SeededRandom
from lcbench.sources.guide import Guide, Source
from lcbench.sources.wording import LookupWording, fill
from lcbench.spec import RunSpec
from lcbench.tasks.base import Question, Sample, Task


class Lookup(Task):
    grows = True

    def wording(self, source: Source) -> LookupWording | None:
        return source.wording.lookup

    def supports(self, source: Source) -> bool:
        return self.wording(source) is not None

    def generate(self, guide: Guide, source: Source, rng: SeededRandom, spec: RunSpec) -> Iterator[Sample]:
        floor = guessing_floor(guide, source)
        for places in rounds(guide, spec.lookups, rng):
            yield Sample(guide, [question_about(guide, place, source, floor) for place in places])

    def word(self, questions: Sequence[Question], guide: Guide, source: Source) -> str:
        wording = self.wording(source)
        assert wording
        keys = ", ".join(f'"{question.key}"' if "," in question.key else question.key for question in questions)
        return fill(wording.one if len(questions) == 1 else wording.many, {"id": keys, "ids": keys})


def rounds(guide: Guide, parts: int, rng: SeededRandom) -> Iterator[list[int]]:
    """The places of the cards to ask about. Each round covers the depths of the guide evenly."""
    if not guide.is_prose:
        yield from stratified(len(guide.cards), parts, rng)
        return
    # Most needles stand near the start, so a second round could not be even.
    ends = list(accumulate(len(passage.text) for passage in guide.passages))
    unasked = dict(enumerate(end for end, passage in zip(ends, guide.passages, strict=True) if passage.values))
    places = []
    for part in reversed(range(min(parts, len(unasked)))):
        depth = ends[-1] * (part + rng.fraction()) / parts
        places.append(min(unasked, key=lambda place: abs(unasked[place] - depth)))
        del unasked[places[-1]]
    yield rng.shuffled(places)


def spread(guide: Guide, parts: int, rng: SeededRandom) -> list[int]:
    return next(rounds(guide, parts, rng))


def stratified(cards: int, parts: int, rng: SeededRandom) -> Iterator[list[int]]:
    """The first and last cards are the easiest, so no position is favoured within a stretch."""
    parts = min(parts, cards)
    # A card belongs to the stretch that holds its middle.
    starts = [-((parts - 2 * part * cards) // (2 * parts)) for part in range(parts + 1)]
    stretches = [list(range(start, stop)) for start, stop in pairwise(starts)]
    while any(stretches):
        yield rng.shuffled(stretch.pop(rng.below(len(stretch))) for stretch in stretches if stretch)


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
