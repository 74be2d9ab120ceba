"""Chain: a card says "same as product X", and so does X. Only the last card of the chain holds the value."""

from collections.abc import Iterator
from dataclasses import replace

from lcbench.common.seeded_random import SeededRandom
from lcbench.sources.guide import Guide, Source
from lcbench.sources.wording import LookupWording
from lcbench.spec import RunSpec, TaskOption, whole
from lcbench.tasks.base import Sample
from lcbench.tasks.lookup import Lookup, guessing_floor, question_about, spread

HOPS = TaskOption("hops", 2, whole(2, 20), "References to follow in the chain task.")


class Chain(Lookup):
    grows = False
    options = (HOPS,)

    def wording(self, source: Source) -> LookupWording | None:
        return source.wording.chain

    def fewest_cards(self, spec: RunSpec) -> int:
        return HOPS.of(spec) + 1

    def generate(self, guide: Guide, source: Source, rng: SeededRandom, spec: RunSpec) -> Iterator[Sample]:
        # Chains share no card, so a small guide holds fewer of them.
        hops = min(HOPS.of(spec), len(guide.cards) - 1)
        ends = spread(guide, min(spec.lookups, len(guide.cards) // (hops + 1)), rng)
        drawn = rng.sample(range(len(guide.cards)), len(ends) * (hops + 1))
        links = [guide.cards[place] for place in drawn if place not in ends]
        changed, questions = [], []
        for end in ends:
            chain = [guide.cards[end].key]
            for _ in range(hops):
                changed.append(source.refer(links.pop(), chain[-1]))
                chain.append(changed[-1].key)
            questions.append(
                replace(question_about(guide, end, source, 0), key=chain[-1], needs=tuple(chain), distractors={})
            )
        guide = guide.with_cards(changed)
        floor = guessing_floor(guide, source)
        yield Sample(guide, [replace(question, floor=floor) for question in questions])
