"""Turns the questions about a guide into requests, in our wording or the user's."""

import hashlib
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace
from itertools import accumulate, chain
from pathlib import Path

from lcbench.common.errors import InputError
from lcbench.common.files import MEGABYTE, read_text
from lcbench.ledger.records import UNAIDED_TASK, Cell, PromptFormat
from lcbench.models.base import Prompt
from lcbench.runner.request import ROOM_TO_RAMBLE, Request
from lcbench.sources.agent import agent_wording, history_of
from lcbench.sources.guide import Card, Guide, Source
from lcbench.sources.wording import Wording, check_slots, fill, question_sentences
from lcbench.spec import RunSpec
from lcbench.tasks import reply_format
from lcbench.tasks.base import Question, Sample, Task
from lcbench.tasks.lookup import Lookup
from lcbench.tasks.strategies import Selector

# Raise this when the same settings would give other prompts, so that old runs are not extended.
PROMPT_VERSION = 2
# Enough for indented JSON.
REPLY_TOKENS, TOKENS_PER_ANSWER = 96, 40


class Prompts:
    def __init__(self, spec: RunSpec, source: Source) -> None:
        self._spec = spec
        self._source = source
        self._system = _system_prompt(spec.system)
        if spec.question is not None:
            try:
                check_slots(spec.question, ["id"])
            except ValueError as error:
                raise InputError(f"--question: {error}. Write it like 'How long is {{id}} covered?'") from None

    def identity(self) -> dict[str, object]:
        system = hashlib.sha256(self._system.encode()).hexdigest()[:12] if self._system else None
        wording = self._source.wording
        sentences = f"{wording.model_dump_json()}{reply_format.sentences_in(wording.language)}"
        return {
            "guide": self._source.fingerprint,
            "wording": hashlib.sha256(sentences.encode()).hexdigest()[:12],
            "prompt version": PROMPT_VERSION,
            "--system": system,
        }

    def requests(
        self,
        task: Task,
        rounds: Sequence[Sample],
        cell: Cell,
        prompt_format: PromptFormat,
        select: Selector,
        *,
        one_schema: bool,
        cut_texts: Set[str] = frozenset(),
    ) -> Iterator[Request]:
        """The rounds are about one guide, and `select` picks the passages that are sent with a question."""
        template = self._spec.question if isinstance(task, Lookup) else None
        verbatim = task.has_own_format or (template is not None and prompt_format.reply == "plain")
        may_abstain = not verbatim and (task.has_unanswerable or prompt_format.reply == "json-or-null")
        batches = [[replace(question, may_abstain=may_abstain) for question in one.questions] for one in rounds]
        together = prompt_format.ask == "together" and not task.one_at_a_time
        guide, layout = rounds[0].guide, None
        for number, batch in enumerate(batches if together else [[question] for question in chain(*batches)], 1):
            asked = fill(template, {"id": batch[0].key}) if template else task.word(batch, guide, self._source)
            cards = select(asked)
            if layout is None or layout.cards is not cards:
                layout = Layout(self._source.wording, cards, guide)
            instruction, schema = task.instruction(batch[0], self._source), None
            if not verbatim:
                instruction, schema = self._reply_format(task, batch, prompt_format, one_schema)
            prompt = Prompt(
                question=f"{asked} {instruction}" if instruction else asked,
                context=layout.text,
                system="\n\n".join(filter(None, (self._system, guide.system))),
                history=layout.history,
                schema=schema,
                context_in="user" if layout.history else self._spec.guide_in,
                documents=layout.documents,
                tools=guide.tools if layout.history else (),
                may_call=task.calls_tools,
                query=asked if verbatim else "",
            )
            room = (
                REPLY_TOKENS
                + (0 if schema else ROOM_TO_RAMBLE)
                + TOKENS_PER_ANSWER * sum(len(q.needs) if q.kind.type == "ids" else 1 for q in batch)
            )
            request = Request(cell.request(number), cell, prompt, list(map(layout.locate, batch)), room)
            if not together:
                needs = (guide.by_key[key].text for key in batch[0].needs if key in guide.by_key)
                request = replace(request, needed=tuple(needs))
            if cut_texts and cards is not guide.passages:
                needed = {key for question in batch for key in question.needs}
                embedded = [asked, *(card.text for card in guide.passages if card.key in needed)]
                request = replace(request, embedding_cut=not cut_texts.isdisjoint(embedded))
            yield request

    def unaided(self, task: Task, questions: Sequence[Question]) -> Iterator[Request]:
        """The questions with no guide. A function gets one empty page, since few can search in nothing."""
        cell = Cell(UNAIDED_TASK, "none", 1, 1)
        nothing = question_sentences(self._source.wording.language)["nothing"]
        for number, one in enumerate(questions, 1):
            asked = f"{one.text} {task.instruction(one, self._source)}"
            prompt = Prompt(asked, system=self._system, documents=(nothing,), query=one.text)
            yield Request(cell.request(number), cell, prompt, [one], REPLY_TOKENS)

    def _reply_format(
        self, task: Task, questions: Sequence[Question], prompt_format: PromptFormat, one_schema: bool
    ) -> tuple[str, reply_format.Schema | None]:
        source, held = self._source, self._spec.schema
        if prompt_format.reply == "plain":
            return reply_format.as_text(questions, source.wording, task.placeholder(source)), None
        listed_as = source.kind if one_schema and held else None
        instruction, schema = reply_format.as_json(questions, source.wording, task.placeholder(source), listed_as)
        return instruction, schema if held else None


def _system_prompt(given: str | None) -> str:
    if given is None:
        return ""
    text = read_text(Path(given[1:]).expanduser(), MEGABYTE).strip() if given.startswith("@") else given
    if not text.strip() or "\0" in text:
        raise InputError("--system is empty or is not plain text. Give the prompt itself, or @FILE with a text file.")
    return text


class Layout:
    def __init__(self, wording: Wording, cards: Sequence[Card], guide: Guide) -> None:
        """`cards` is the guide's own list of passages, or what a strategy picked from it."""
        self.cards = cards
        self.history = (
            history_of(guide, agent_wording(wording.language)) if guide.is_history and cards is guide.passages else ()
        )
        self.text = (
            "" if self.history else f"{wording.intro}\n\n{guide.separator.join(card.text for card in cards)}\n\n"
        )
        self.documents = tuple(card.text for card in cards)
        self._guide = guide
        self._places = {card.key: place for place, card in enumerate(cards)}
        lengths = (len(card.text) + len(guide.separator) for card in cards)
        self._offsets = list(accumulate(lengths, initial=len(wording.intro) + 2))

    def locate(self, question: Question) -> Question:
        places = [self._places[key] for key in question.needs if key in self._places]
        complete = len(places) == len(question.needs)
        if question.needs and self.cards is not self._guide.passages:
            question = replace(question, retrieved=question.has_enough([key in self._places for key in question.needs]))
        if not (places and complete):
            return question
        offset = None if self.history else self._offsets[min(places)]  # A history loses whole turns, not its start.
        return replace(question, depth=self._depth(places[0]), offset=offset)

    def _depth(self, place: int) -> float:
        if not self._guide.is_prose:
            return (place + 0.5) / len(self.cards)
        middle = (self._offsets[place] + self._offsets[place + 1]) / 2
        return (middle - self._offsets[0]) / (self._offsets[-1] - self._offsets[0])
