"""A request, as an experiment hands it to the scheduler."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from lcbench.ledger.records import Cell
from lcbench.models.base import Prompt, ServerInfo
from lcbench.tasks.base import Question

# A local model's room to think is paid for in memory, since the window must hold it.
LOCAL_THINKING_TOKENS, HOSTED_THINKING_TOKENS = 8192, 16_000
# A model that isn't held to a schema may write a few sentences around its answer.
ROOM_TO_RAMBLE = 416


@dataclass(frozen=True)
class Request:
    id: str
    cell: Cell
    prompt: Prompt
    questions: list[Question]
    reply_tokens: int  # room for the answer itself, thinking aside; 0 if only the token counts matter
    model: str | None = None  # a helper, in place of the model under test
    shared: bool = False  # other requests that are still to be sent have the same context
    logprobs: bool = False
    embedding_cut: bool = False  # what its prompt holds was chosen by a vector that was made from part of a text
    needed: tuple[str, ...] = ()  # the texts of the passages that its one question needs
    growth: float = 1  # how many times as long its guide is going to get

    def without_schema(self) -> Self:
        return replace(self, prompt=replace(self.prompt, schema=None), reply_tokens=self.reply_tokens + ROOM_TO_RAMBLE)

    def is_served_by(self, passages: Sequence[str]) -> bool | None:
        """Whether what a function says that it used holds what the question needs. None if that can't be told."""
        (question,), used = self.questions, [" ".join(text.split()) for text in passages if text.strip()]
        given = [" ".join(text.split()) for text in self.prompt.documents]
        whole, truth = " ".join(given), (question.truth or "").casefold()
        is_rewritten = any(text not in whole and not any(one in text for one in given) for text in used)

        def holds(needed: str) -> bool | None:
            # A chunk of the passage, or one that runs into it, may or may not be the part with the answer.
            start = whole.find(needed)
            spans = ((whole.find(text), text) for text in used if start >= 0)
            parts = [text for at, text in spans if at >= 0 and start - len(text) < at < start + len(needed)]
            if any(needed in text for text in used) or any(truth and truth in text.casefold() for text in parts):
                return True
            return None if parts or is_rewritten else False

        return question.has_enough([holds(" ".join(text.split())) for text in self.needed])

    def output_allowance(self, info: ServerInfo, max_output: int | None) -> int:
        if not self.reply_tokens:
            return info.shortest_reply
        thinking = LOCAL_THINKING_TOKENS if info.billing == "free" else HOSTED_THINKING_TOKENS
        # --max-output is about the answers under test.
        wanted = (max_output if self.questions else None) or self.reply_tokens + thinking * info.thinks
        return min(wanted, info.output_limit or wanted)


class Sent:
    """What a server was last sent of each guide or history, and so may have in its cache."""

    def __init__(self) -> None:
        self._characters: dict[Hashable, int] = {}

    def share_of(self, request: Request) -> float:
        """Of the part of its prompt that is not the question."""
        key, characters = self._shared_part(request)
        return min(1.0, self._characters.get(key, 0) / characters) if characters else 0.0

    def add(self, request: Request) -> None:
        self._characters.update([self._shared_part(request)])

    @staticmethod
    def _shared_part(request: Request) -> tuple[Hashable, int]:
        prompt = request.prompt
        key = request.cell.guide if request.cell.is_prefix else hash((prompt.context, prompt.history))
        return key, prompt.characters - len(prompt.question) if prompt.context or prompt.history else 0
