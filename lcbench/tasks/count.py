"""Count: how many cards meet two conditions? The answer depends on the whole guide."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice, product

from lcbench.common.seeded_random import SeededRandom
from lcbench.parsing import AnswerKind, Reading, read_count
from lcbench.sources.guide import Guide, Source
from lcbench.sources.wording import fill
from lcbench.spec import DEFAULT_TRIALS, RunSpec
from lcbench.tasks.base import COUNT_KEY, Question, Sample, Task

# A verdict needs ten answers at a size. With these numbers of trials, further counts about each guide supply them.
COUNTS_BY_TRIALS = {3: 4, 4: 3} | dict.fromkeys(range(5, 10), 2)
MOST_COMBINATIONS = 10_000


class Count(Task):
    needs_whole_guide = one_at_a_time = True

    def supports(self, source: Source) -> bool:
        return source.wording.count is not None

    def fewest_cards(self, spec: RunSpec) -> int:
        return 1

    def generate(self, guide: Guide, source: Source, rng: SeededRandom, spec: RunSpec) -> Sample:
        assert guide.counted and source.wording.count
        fields, counted = list(guide.counted.values), guide.counted
        matches = Counter(tuple(card.values[name] for name in fields) for card in guide.cards)
        asked = [tuple(counted.values.values())]
        others = rng.shuffled(islice(product(*counted.options), MOST_COMBINATIONS))
        for _ in range(COUNTS_BY_TRIALS.get(spec.trials or DEFAULT_TRIALS, 1) - 1):
            # In a small guide most counts are 0, so each next question has the answer that was used least.
            used = Counter(matches[values] for values in asked if counted.is_planted)
            unasked = [values for values in others if values not in asked]
            asked += sorted(unasked, key=lambda values: used[matches[values]])[:1]
        floor = counted.floor
        if counted.is_planted and len(asked) > 1:
            floor = max(floor, max(Counter(matches[values] for values in asked).values()) / len(asked))
        template = source.wording.count.question
        texts = {values: fill(template, dict(zip(fields, values, strict=True))) for values in asked}
        kind = AnswerKind("number")
        return Sample(
            guide, [Question(COUNT_KEY, str(matches[v]), kind, floor, text=text) for v, text in texts.items()]
        )

    def word(self, questions: Sequence[Question], guide: Guide, source: Source) -> str:
        return questions[0].text

    def placeholder(self, source: Source) -> str:
        assert source.wording.count
        return source.wording.count.placeholder

    def read(self, reply: str, questions: Sequence[Question], *, cut_off: bool, asked: str = "") -> list[Reading]:
        return [read_count(reply, cut_off=cut_off, question=asked)]
