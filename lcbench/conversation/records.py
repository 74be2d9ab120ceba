"""What a run of the conversation benchmark stores besides its ledger."""

from dataclasses import dataclass, field

from lcbench.ledger.folder import RunFolder
from lcbench.ledger.journal import Journal
from lcbench.ledger.records import Cell, are_amounts


@dataclass(frozen=True)
class StatedFact:
    id: str
    user: str
    pattern: str
    current: bool  # not replaced, expired or erased by the time of the questions


@dataclass(frozen=True)
class StoredFact:
    user: str
    text: str
    replaced_by: str | None
    expired: bool

    @property
    def is_live(self) -> bool:
        return self.replaced_by is None and not self.expired


@dataclass(frozen=True)
class EvidenceSent:
    """How many of the turns that hold one answer were in its prompt."""

    cluster: str  # its conversation, or else its scenario
    category: str
    needed: int
    sent: int
    is_sure: bool  # False if the others may be there in other words


@dataclass(frozen=True)
class HistoryState:
    """One line of `carried.jsonl`: what one strategy made of one history."""

    cell: Cell
    calls: list[str]  # the extraction and summary requests that it took
    embedding_tokens: int
    growth: list[tuple[int, int]]  # a turn of the user, and the characters of its prompt
    questions: int
    asked_characters: int  # of all its questions' prompts, which turns those characters into tokens
    stated: list[StatedFact]
    stored: list[StoredFact]
    code: dict[str, str] = field(default_factory=dict)  # as in `Reply`, for the user's own class
    compactions: int = 0
    is_searched: bool | None = None  # `stored` is only what searches found. Format 1 didn't record this.
    evidence: list[EvidenceSent] = field(default_factory=list)  # for LoCoMo, and where no model answers
    asked_tokens: int = 0  # of all its questions' prompts, where no model answers

    def is_sound(self) -> bool:
        growth = (number for point in self.growth for number in point)
        amounts = (self.embedding_tokens, self.questions - 1, self.asked_characters, self.asked_tokens, *growth)
        return are_amounts(*amounts) and all(0 <= one.sent <= one.needed > 0 for one in self.evidence)


@dataclass(frozen=True)
class Label:
    """One line of `labels.jsonl`: the user's own verdict on an answer."""

    request: str
    passes: bool


def states_in(folder: RunFolder) -> Journal[HistoryState]:
    return Journal(folder.path / "carried.jsonl", HistoryState, HistoryState.is_sound)


def labels_in(folder: RunFolder) -> Journal[Label]:
    return Journal(folder.path / "labels.jsonl", Label)
