"""Count: how many cards meet two conditions? The answer depends on the whole guide."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice, product, zip_longest

from lcbench.common.seeded_random import SeededRandom
from lcbench.parsing import AnswerKind, Reading, read_count
from lcbench.sources.guide import Guide, Source
from lcbench.sources.wording import fill
from lcbench.spec import DEFAULT_TRIALS, RunSpec
from lcbench.tasks.base import COUNT_KEY, Question, Sample, Task

# A verdict needs ten answers at a size. With these numbers of trials, further counts about each guide supply them.
COUNTS_BY_TRIALS = {3: 4, 4: 3} | dict.fromkeys(range(5, 10), 2)
MOST_COMBINATIONS = 10_000


def counts_a_round(spec: RunSpec) -> int:
    return COUNTS_BY_TRIALS.get(spec.trials or DEFAULT_TRIALS, 1)


class Count(Task):
    needs_whole_guide = one_at_a_time = grows = True

    def supports(self, source: Source) -> bool:
        return source.wording.count is not None

    def fewest_cards(self, spec: RunSpec) -> int:
        return 1

    def generate(self, guide: Guide, source: Source, rng: SeededRandom, spec: RunSpec) -> Iterator[Sample]:
        assert source.wording.count
        fields, template = source.wording.count.fields, source.wording.count.question
        matches = Counter(tuple(card.values[name] for name in fields) for card in guide.cards)
        seen = (dict.fromkeys(values) for values in zip(*matches, strict=True))
        by_count = defaultdict(list)
        for values in rng.shuffled(dict.fromkeys([*matches, *islice(product(*seen), MOST_COMBINATIONS)])):
            by_count[matches[values]].append(values)
        # In a small guide most counts are 0, so the questions take the different answers in turn.
        turns = zip_longest(*(by_count[count] for count in rng.shuffled(sorted(by_count))))
        questions, kind = list[Question](), AnswerKind("number")
        for turn in (list(filter(None, turn)) for turn in turns):
            for values in turn if len(turn) > 1 or not questions else ():
                text = fill(template, dict(zip(fields, values, strict=True)))
                questions.append(Question(COUNT_KEY, str(matches[values]), kind, 1 / len(turn), text=text))
        a_round = counts_a_round(spec)
        for start in range(0, len(questions), a_round):
            yield Sample(guide, questions[start : start + a_round])

    def word(self, questions: Sequence[Question], guide: Guide, source: Source) -> str:
        return questions[0].text

    def placeholder(self, source: Source) -> str:
        assert source.wording.count
        return source.wording.count.placeholder

    def read(self, reply: str, questions: Sequence[Question], *, cut_off: bool, asked: str = "") -> list[Reading]:
        return [read_count(reply, cut_off=cut_off, question=asked)]
