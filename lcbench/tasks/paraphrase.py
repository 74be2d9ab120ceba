"""Paraphrase: the question describes a product without its ID or its card's words, as in NoLiMa."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from lcbench.common.seeded_random import SeededRandom
from lcbench.sources.guide import Guide, Source
from lcbench.sources.wording import fill
from lcbench.spec import RunSpec
from lcbench.tasks.base import Question, Sample, Task
from lcbench.tasks.lookup import guessing_floor, question_about, spread


class Paraphrase(Task):
    def supports(self, source: Source) -> bool:
        return source.wording.paraphrase is not None

    def generate(self, guide: Guide, source: Source, rng: SeededRandom, spec: RunSpec) -> Iterator[Sample]:
        assert source.wording.paraphrase
        wording = source.wording.paraphrase
        options = {name: list(words) for name, words in wording.fields.items()}
        # Each product asked about has a description of its own. The other half are left for the rest.
        asked = min(spec.lookups, math.prod(map(len, options.values())) // 2)
        places = spread(guide, asked, rng)

        reserved: set[tuple[str, ...]] = set()
        changed = []

        def make_distinct(place: int) -> tuple[str, ...]:
            card = guide.cards[place]
            values: Mapping[str, str] = card.values
            while (looks := tuple(values[name] for name in options)) in reserved:
                values = {**values, **{name: rng.pick(choices) for name, choices in options.items()}}
            if values is not card.values:
                changed.append(source.card(card.key, values))
            return looks

        floor, questions = guessing_floor(guide, source), []
        for number, place in enumerate(places, 1):
            reserved.add(looks := make_distinct(place))
            words = {name: wording.fields[name][value] for name, value in zip(options, looks, strict=True)}
            question = question_about(guide, place, source, floor)
            distractors = {"neighbour": question.distractors.get("neighbour", [])}
            questions.append(
                replace(question, key=f"q{number}", text=fill(wording.description, words), distractors=distractors)
            )
        for place in sorted(set(range(len(guide.cards))) - set(places)):
            make_distinct(place)
        yield Sample(guide.with_cards(changed), questions)

    def word(self, questions: Sequence[Question], guide: Guide, source: Source) -> str:
        assert source.wording.paraphrase
        wording = source.wording.paraphrase
        listed = "; ".join(f"{question.key}: {question.text}" for question in questions)
        return fill(
            wording.one if len(questions) == 1 else wording.many, {"description": listed, "descriptions": listed}
        )
