"""Count: how many cards meet two conditions? The answer depends on the whole guide."""

from collections.abc import Sequence

from lcbench.catalog.guide import Guide, Source
from lcbench.catalog.wording import fill
from lcbench.dice import Dice
from lcbench.reading import AnswerKind, Reading, read_count
from lcbench.settings import Settings
from lcbench.tasks.base import COUNT_KEY, Question, Quiz, Task


class Count(Task):
    needs_whole_guide = True

    def supports(self, source: Source) -> bool:
        return source.wording.count is not None

    def fewest_cards(self, settings: Settings) -> int:
        return 1

    def pose(self, guide: Guide, source: Source, dice: Dice, settings: Settings) -> Quiz:
        assert guide.counted
        wanted = guide.counted.values.items()
        matches = sum(wanted <= card.values.items() for card in guide.cards)
        return Quiz(guide, [Question(COUNT_KEY, str(matches), AnswerKind("number"), guide.counted.floor)])

    def word(self, questions: Sequence[Question], guide: Guide, source: Source) -> str:
        assert guide.counted and source.wording.count
        return fill(source.wording.count.question, guide.counted.values)

    def placeholder(self, source: Source) -> str:
        assert source.wording.count
        return source.wording.count.placeholder

    def read(self, reply: str, questions: Sequence[Question], *, cut_off: bool) -> list[Reading]:
        return [read_count(reply, cut_off=cut_off)]
