"""Update: later notices change cards. The newest value counts."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from lcbench.common.seeded_random import SeededRandom
from lcbench.sources.guide import Card, Guide, Source
from lcbench.sources.wording import LookupWording, fill
from lcbench.spec import RunSpec
from lcbench.tasks.base import Question, Sample
from lcbench.tasks.lookup import Lookup, spread

CHANGED_TWICE = 1 / 3


class Update(Lookup):
    grows = False

    def wording(self, source: Source) -> LookupWording | None:
        return source.wording.update if len(source.choices) > 1 else None

    def generate(self, guide: Guide, source: Source, rng: SeededRandom, spec: RunSpec) -> Iterator[Sample]:
        assert source.wording.update
        places = {card.key: place for place, card in enumerate(guide.passages)}
        notices: dict[int, list[Card]] = defaultdict(list)  # by the passage that they follow
        questions = []
        for index in spread(guide, spec.lookups, rng):
            card = guide.cards[index]
            place, values = places[card.key], [card.values[source.kind.field]]
            changes = 2 if rng.fraction() < CHANGED_TWICE and len(source.choices) > 2 else 1
            for change in range(changes):
                while (value := rng.pick(source.choices)) in values:
                    pass
                values.append(value)
                place = rng.pick(range(place, len(guide.passages)))
                text = fill(source.wording.update.notice, {"id": card.key, "value": value})
                notice = Card(f"notice {change + 1} about {card.key}", {}, text)
                notices[place].append(notice)
            floor = max(source.floor, 1 / len(source.choices))
            questions.append(Question(card.key, values[-1], source.kind, floor, (notice.key,), {"stale": values[:-1]}))
        passages = [passage for place, card in enumerate(guide.passages) for passage in (card, *notices.get(place, ()))]
        yield Sample(replace(guide, passages=passages), questions)
