"""Absent: real IDs mixed with ones that are a single character away from real ones. Does the model invent?"""

import re
import string
from collections.abc import Iterator

from lcbench.common.seeded_random import SeededRandom
from lcbench.parsing.keys import plain_key
from lcbench.sources.guide import Guide, Source
from lcbench.spec import RunSpec
from lcbench.tasks.base import Question, Sample
from lcbench.tasks.lookup import Lookup, near_keys, question_about, rounds


class Absent(Lookup):
    has_unanswerable = True

    def generate(self, guide: Guide, source: Source, rng: SeededRandom, spec: RunSpec) -> Iterator[Sample]:
        taken, floor = {_loosely(key) for key in guide.by_key}, max(0.5, source.floor / 2)
        for places in rounds(guide, spec.lookups, rng):
            # Half are absent, so abstaining on everything scores one half, and so does never abstaining.
            absent = set(rng.sample(places, (len(places) + rng.below(2)) // 2))
            questions = []
            for place in places:
                card = guide.cards[place]
                unused = (key for key in _lookalikes(card.key, rng) if _loosely(key) not in taken)
                if place in absent and (key := next(unused, None)):
                    taken.add(_loosely(key))
                    distractors = {"similar_id": [card.values[source.kind.field]]}
                    questions.append(Question(key, None, source.kind, floor, distractors=distractors))
                else:
                    questions.append(question_about(guide, place, source, floor))
            yield Sample(guide, questions)


def _loosely(key: str) -> str:
    """A fair reader takes 09 for 9, and ab-1 for AB1."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", plain_key(key)).replace(" ", "")


def _lookalikes(key: str, rng: SeededRandom) -> Iterator[str]:
    """Nearest first. The later kinds are for IDs without digits, or numbered without gaps."""
    near = rng.shuffled(near_keys(key))
    # A new leading zero would give the fake away.
    yield from sorted(near, key=lambda other: _leading_zeros(other) != _leading_zeros(key))
    if key[-1].isalpha():
        letters = string.ascii_uppercase if key[-1].isupper() else string.ascii_lowercase
        yield from (key[:-1] + letter for letter in rng.shuffled(letters))
    for digits in (1, 2, 3):
        yield from (f"{key}{number}" for number in rng.sample(range(10 ** (digits - 1), 10**digits), 9))


def _leading_zeros(key: str) -> bool:
    return next((character for character in key if character.isdigit()), "") == "0"
