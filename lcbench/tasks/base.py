"""What a task is: it asks about a guide, knows the truth, and reads the reply."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from lcbench.common.seeded_random import SeededRandom
from lcbench.parsing import AnswerKind, Reading, read_keyed
from lcbench.sources.guide import Guide, Source
from lcbench.spec import RunSpec, TaskOption

COUNT_KEY = "count"


@dataclass(frozen=True)
class Check:
    """How a free answer of the conversation benchmark is graded. `expect`, `forbid` and `fact` are patterns."""

    user: str
    expect: list[str]
    forbid: list[str]
    fact: str | None
    kind: str = ""
    rubric: str | None = None
    f1_answer: str = ""  # what F1 compares the reply with


@dataclass(frozen=True)
class ExpectedCall:
    tool: str
    found: dict[str, str]  # the arguments that stand earlier in the history
    rules: dict[str, dict[str, str]]  # by tool, the arguments that a standing rule asks for
    reader: str | None = None  # the tool that would fetch `found` again


@dataclass(frozen=True, slots=True)
class Question:
    key: str  # what the reply must bind its value to
    truth: str | None  # None: the guide doesn't tell, and abstaining is right
    kind: AnswerKind
    floor: float  # how often a guess is right
    needs: tuple[str, ...] = ()  # keys of the cards that the answer depends on, the one holding it first
    # Wrong values that tell of a known mistake.
    distractors: Annotated[dict[str, list[str]], Field(alias="lures")] = field(default_factory=dict)
    # Where the answer stands in the prompt as sent: from 0 to 1 through the guide, and in characters.
    depth: float | None = None
    offset: int | None = None
    retrieved: bool | None = None  # whether a strategy that sends only a part sent all that is needed
    text: str = ""  # what is asked, where the key doesn't say
    check: Check | None = None
    call: ExpectedCall | None = None
    rubric: str = ""  # set where only a judge can tell whether a reply is right
    enough: Literal["all", "any", "unknown"] = "all"  # how many of `needs` it takes
    choices: tuple[str, ...] = ()  # every legal answer, where probabilities are scaled over them
    may_abstain: bool = True  # the prompt offered a way to give no answer

    @property
    def is_count(self) -> bool:
        is_own = self.needs or self.check or self.text == self.key  # A user's own card may have that key.
        return self.key == COUNT_KEY and self.truth is not None and not is_own

    def has_enough(self, sent: Sequence[bool | None]) -> bool | None:
        """From whether each of `needs` was sent. None if that doesn't settle it."""
        if all(sent) or (any(sent) and self.enough == "any"):
            return True
        is_lacking = False in sent if self.enough == "all" else set(sent) == {False}
        return False if is_lacking else None

    def is_sound(self, of_a_conversation: bool) -> bool:
        """Whether a stored question is one that a run could have written."""
        shares = all(share is None or 0 <= share <= 1 for share in (self.floor, self.depth))
        countable = not self.is_count or (self.truth or "").isdecimal()
        return shares and countable and bool(self.key) and of_a_conversation == (self.check is not None)

    @property
    def needs_a_fact(self) -> bool:
        return bool(self.check and self.check.fact)


@dataclass(frozen=True)
class Sample:
    guide: Guide
    questions: list[Question]


class Task(ABC):
    needs_whole_guide = False  # then retrieval can't serve it
    has_unanswerable = False  # then the prompt says how to abstain
    # It leaves the guide as it is, so one guide can grow through all sizes. Otherwise each size has its own.
    grows = False
    options: tuple[TaskOption, ...] = ()
    one_at_a_time = False  # its questions never share a request
    has_own_format = False  # the ways of asking don't concern it
    calls_tools = False

    @abstractmethod
    def supports(self, source: Source) -> bool:
        """Whether the source has the wording and the data that this task needs."""

    @abstractmethod
    def generate(self, guide: Guide, source: Source, rng: SeededRandom, spec: RunSpec) -> Iterator[Sample]:
        """Rounds of questions about the guide, none asked twice. A task that changes the guide has only one."""

    @abstractmethod
    def word(self, questions: Sequence[Question], guide: Guide, source: Source) -> str:
        """The questions of one request as the model reads them, without the reply format."""

    def fewest_cards(self, spec: RunSpec) -> int:
        return spec.lookups

    def instruction(self, question: Question, source: Source) -> str:
        """How to reply, for a task that has its own format."""
        return ""

    def placeholder(self, source: Source) -> str:
        return source.wording.placeholder

    def read(self, reply: str, questions: Sequence[Question], *, cut_off: bool, asked: str = "") -> list[Reading]:
        """`asked` is the question as it was sent, whose words are no answer."""
        keys = [question.key for question in questions]
        readings = read_keyed(reply, keys, questions[0].kind, cut_off=cut_off, question=asked)
        return [readings[key] for key in keys]
