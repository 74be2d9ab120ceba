"""Questions: the user's own, in their own words."""

from collections.abc import Iterator, Sequence

from lcbench.common.seeded_random import SeededRandom
from lcbench.parsing import AnswerKind, Reading
from lcbench.parsing.free import read_free
from lcbench.sources.guide import Guide, Source
from lcbench.sources.question_guides import QuestionGuide, QuestionSource
from lcbench.sources.questions import OwnQuestion
from lcbench.sources.wording import fill, question_sentences
from lcbench.spec import RunSpec
from lcbench.tasks.base import Question, Sample, Task


class OwnQuestions(Task):
    one_at_a_time = has_own_format = True

    def supports(self, source: Source) -> bool:
        return isinstance(source, QuestionSource)

    def fewest_cards(self, spec: RunSpec) -> int:
        return 1

    def generate(self, guide: Guide, source: Source, rng: SeededRandom, spec: RunSpec) -> Iterator[Sample]:
        assert isinstance(guide, QuestionGuide)
        yield Sample(guide, [question_of(own, source, needs) for own, needs in guide.asked])

    def word(self, questions: Sequence[Question], guide: Guide, source: Source) -> str:
        return questions[0].text

    def instruction(self, question: Question, source: Source) -> str:
        return question_sentences(source.wording.language)["long" if question.rubric else "short"]

    def read(self, reply: str, questions: Sequence[Question], *, cut_off: bool, asked: str = "") -> list[Reading]:
        return [read_free(reply, one.truth or "", one.kind, one.text, cut_off=cut_off) for one in questions]


def question_of(own: OwnQuestion, source: Source, needs: tuple[str, ...] = ()) -> Question:
    rubric = "" if own.kind else fill(question_sentences(source.wording.language)["rubric"], {"truth": own.answer})
    kind = own.kind or AnswerKind("text")
    return Question(own.text, own.answer, kind, source.floor, needs, text=own.text, rubric=rubric, enough=own.enough)
