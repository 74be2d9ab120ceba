"""Referrers: which products refer to this one? Only the whole set is right."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from lcbench.common.seeded_random import SeededRandom
from lcbench.parsing import AnswerKind, Reading, read_ids
from lcbench.sources.guide import Guide, Source
from lcbench.sources.wording import fill
from lcbench.spec import RunSpec, TaskOption, whole
from lcbench.tasks.base import Question, Sample, Task
from lcbench.tasks.lookup import spread

LINKS = TaskOption("links", 3, whole(2, 20), "About how many products refer to each one in the referrers task.")


class Referrers(Task):
    options = (LINKS,)
    one_at_a_time = True

    def supports(self, source: Source) -> bool:
        return source.wording.referrers is not None

    def fewest_cards(self, spec: RunSpec) -> int:
        return 2 * LINKS.of(spec) + 4

    def generate(self, guide: Guide, source: Source, rng: SeededRandom, spec: RunSpec) -> Iterator[Sample]:
        """Every card refers to one product and merely names another, so finding an ID is not enough."""
        assert source.wording.referrers
        wording, keys, usual = source.wording.referrers, [card.key for card in guide.cards], LINKS.of(spec)
        targets = [keys[place] for place in spread(guide, min(spec.lookups, len(keys) // (usual + 2)), rng)]
        others = [key for key in keys if key not in targets]
        # Each target is named by `usual` decoys, and referred to by one card fewer, as many, or one more.
        links: dict[str, str] = {}
        decoys: dict[str, str] = {}
        unlinked, questions = rng.shuffled(others), []
        for target in targets:
            referrers = [unlinked.pop() for _ in range(usual - 1 + rng.below(3))]
            links |= dict.fromkeys(referrers, target)
            free = [
                key
                for key in rng.sample(keys, min(len(keys), 40 * usual))
                if key not in (target, *referrers) and key not in decoys
            ]
            decoys |= dict.fromkeys(free[:usual], target)
            # The floor is that of a guess among the cards that name the target, by someone who knows how many to pick.
            floor = 1 / math.comb(len(referrers) + len(free[:usual]), len(referrers))
            questions.append(Question(target, " ".join(sorted(referrers)), AnswerKind("ids"), floor, tuple(referrers)))

        def another(*taken: str | None) -> str:
            while (key := rng.pick(others)) in taken:
                pass
            return key

        changed = []
        for card in guide.cards:
            link = links.get(card.key) or another(card.key)
            decoy = decoys.get(card.key) or another(card.key, link)
            sentences = rng.shuffled([fill(wording.link, {"other": link}), fill(wording.decoy, {"other": decoy})])
            changed.append(replace(card, text=" ".join([card.text, *sentences])))
        yield Sample(guide.with_cards(changed), questions)

    def word(self, questions: Sequence[Question], guide: Guide, source: Source) -> str:
        assert source.wording.referrers
        return fill(source.wording.referrers.question, {"id": questions[0].key})

    def placeholder(self, source: Source) -> str:
        assert source.wording.referrers
        return f"[{source.wording.referrers.placeholder}]"

    def read(self, reply: str, questions: Sequence[Question], *, cut_off: bool, asked: str = "") -> list[Reading]:
        return [read_ids(reply, questions[0].key, cut_off=cut_off)]
