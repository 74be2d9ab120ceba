"""Ordinal: several notices about a product look alike, and only their order tells which one is meant."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from lcbench.common.seeded_random import SeededRandom
from lcbench.sources.guide import Card, Guide, Source
from lcbench.sources.wording import OrdinalWording, fill
from lcbench.spec import RunSpec, TaskOption, whole
from lcbench.tasks.base import Question, Sample, Task
from lcbench.tasks.lookup import spread

NOTICES = TaskOption("notices", 4, whole(2, 100), "Look-alike notices about each product in the ordinal task.")


class Ordinal(Task):
    options = (NOTICES,)

    def supports(self, source: Source) -> bool:
        return source.wording.ordinal is not None

    def generate(self, guide: Guide, source: Source, rng: SeededRandom, spec: RunSpec) -> Iterator[Sample]:
        assert source.wording.ordinal
        wording, count, choices = source.wording.ordinal, NOTICES.of(spec), source.choices
        # Values repeat only once all are used, so the commonest one is hardly a better guess than any other.
        floor = math.ceil(count / len(choices)) / count
        following: dict[int, list[Card]] = defaultdict(list)  # by the passage that they follow
        questions = []
        for index in spread(guide, spec.lookups, rng):
            key, order = guide.cards[index].key, rng.shuffled(choices)
            values = rng.shuffled(order[number % len(order)] for number in range(count))
            notices = [
                Card(f"notice {number} about {key}", {}, fill(wording.notice, {"id": key, "value": value}))
                for number, value in enumerate(values, 1)
            ]
            for place, notice in zip(sorted(rng.below(len(guide.passages)) for _ in notices), notices, strict=True):
                following[place].append(notice)
            meant = rng.below(count)
            needs = tuple(notice.key for notice in (notices[meant], *notices[:meant], *notices[meant + 1 :]))
            distractors = {"other_notice": sorted(set(values) - {values[meant]})}
            text = _in_words(wording, meant, count, rng)
            questions.append(Question(key, values[meant], source.kind, floor, needs, distractors, text=text))
        passages = [passage for place, card in enumerate(guide.passages) for passage in (card, *following[place])]
        yield Sample(replace(guide, passages=passages), questions)

    def word(self, questions: Sequence[Question], guide: Guide, source: Source) -> str:
        assert source.wording.ordinal
        if len(questions) == 1:
            return fill(source.wording.ordinal.one, {"id": questions[0].key, "place": questions[0].text})
        return fill(source.wording.ordinal.many, {"places": "; ".join(f"{one.key}: {one.text}" for one in questions)})


def _in_words(wording: OrdinalWording, place: int, count: int, rng: SeededRandom) -> str:
    if place == count - 2 and rng.below(2):
        return wording.last_but_one
    return wording.places[place] if place < len(wording.places) else fill(wording.numbered, {"number": str(place + 1)})
