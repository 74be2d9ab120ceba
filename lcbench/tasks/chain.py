"""Chain: a card says "same as product X", and so does X. Only the last card of the chain holds the value."""

from dataclasses import replace

from lcbench.dice import Dice
from lcbench.settings import QuestionSettings
from lcbench.sources.guide import Guide, Source
from lcbench.sources.wording import LookupWording
from lcbench.tasks.base import Quiz
from lcbench.tasks.lookup import Lookup, guessing_floor, question_about, spread


class Chain(Lookup):
    def wording(self, source: Source) -> LookupWording | None:
        return source.wording.chain

    def identity(self, source: Source, settings: QuestionSettings) -> dict[str, object]:
        return {"--hops": settings.hops}

    def fewest_cards(self, settings: QuestionSettings) -> int:
        return settings.hops + 1

    def pose(self, guide: Guide, source: Source, dice: Dice, settings: QuestionSettings) -> Quiz:
        # Chains share no card, so a small guide holds fewer of them.
        hops = min(settings.hops, len(guide.cards) - 1)
        ends = spread(len(guide.cards), min(settings.lookups, len(guide.cards) // (hops + 1)), dice)
        drawn = dice.sample(range(len(guide.cards)), len(ends) * (hops + 1))
        links = [guide.cards[place] for place in drawn if place not in ends]
        changed, questions = [], []
        for end in ends:
            chain = [guide.cards[end].key]
            for _ in range(hops):
                changed.append(source.refer(links.pop(), chain[-1]))
                chain.append(changed[-1].key)
            questions.append(
                replace(question_about(guide, end, source, 0), key=chain[-1], needs=tuple(chain), lures={})
            )
        guide = guide.with_cards(changed)
        floor = guessing_floor(guide, source)
        return Quiz(guide, [replace(question, floor=floor) for question in questions])
