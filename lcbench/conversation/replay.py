"""Replays one history under one strategy, and builds the requests that follow it."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from lcbench.common import patterns
from lcbench.common.errors import InputError
from lcbench.conversation.history import FRAMING, asked_at, length_of, padded, time_of, turns_of
from lcbench.conversation.locomo import TURN_ID
from lcbench.conversation.records import EvidenceSent, HistoryState, StatedFact
from lcbench.conversation.scenarios import ASKED_ON_DAY, ReferenceQuestion, Scenario, Script, Transcripts
from lcbench.conversation.store import FactStore
from lcbench.conversation.strategies.base import Context, HistoryStrategy, Tools
from lcbench.conversation.strategies.trim import trimmed
from lcbench.ledger.records import Cell, helper_request
from lcbench.models.base import USUAL_RATIO, Prompt, ToolCall, as_text
from lcbench.parsing import AnswerKind
from lcbench.runner.request import Request
from lcbench.spec import RunSpec
from lcbench.tasks.base import Check, ExpectedCall, Question

ANSWER_TOKENS = 96
GROWTH_POINTS = 60


@dataclass(frozen=True)
class ModelCalls:
    """The model calls that a replay needs: real ones in a run, and imagined ones in a quote."""

    ask: Callable[[Request], str]
    embed: Callable[[Sequence[str]], tuple[list[list[float]], int]]  # the vectors, and the tokens that they took
    measure: Callable[[Request], int]  # a prompt's tokens
    cut_texts: Callable[[], Set[str]] = frozenset  # those of which only a part was embedded


def _framed(prompt: Prompt) -> int:
    return prompt.characters + FRAMING * len(prompt.messages())


class Replay:
    """The experiment calls `play`, which feeds the strategy each message. The strategy calls back through `Tools`."""

    def __init__(
        self,
        script: Script,
        spec: RunSpec,
        cell: Cell,
        models: ModelCalls,
        new_store: Callable[[], Path],
        strategy: Callable[[Tools], HistoryStrategy],
    ) -> None:
        self.spec = spec
        self.wording = script.wording
        self.asked_at = asked_at(script)
        self._script = script
        self._said = {(said.user, said.id): said.text for said in script.conversation}
        self._transcripts: dict[str, str] = {}
        self._evidence: list[EvidenceSent] = []
        self._cell = cell
        self._model_calls = models
        self._new_store = new_store
        self._history = padded(script, cell.size, spec.seed, cell.trial)
        self._strategy = strategy(self)
        self._calls: list[str] = []
        self._vectors: dict[str, list[float]] = {}
        self._embedding_tokens = 0
        self._room: int | None = None
        self._longest_question = max((scenario.q for scenario in script.scenarios), key=len)

    @cached_property
    def store(self) -> FactStore:
        return FactStore(self._new_store())

    def close(self) -> None:
        self._strategy.close()
        if "store" in vars(self):
            self.store.close()

    def play(self) -> tuple[HistoryState, list[list[Request]]]:
        """What was carried, and the questions in groups that share a context."""
        growth, turn, first_user = [], 0, self._script.main_users[0]
        every = len(self._history) // GROWTH_POINTS + 1
        for place, statement in enumerate(self._history):
            time = time_of(statement, place)
            if statement.erase:
                self._strategy.forget(statement.user)
                continue
            if statement.user == first_user:
                if turn % every == 0:
                    context = self._strategy.context(first_user, statement.text, time)
                    growth.append((turn + 1, _framed(self._prompt(context, statement.text))))
                turn += 1
            self._strategy.add(statement, time)

        groups: dict[object, list[Request]] = {}
        for user in dict.fromkeys(scenario.user for scenario in self._script.scenarios):
            self._keep_to_budget(user)
        for number, scenario in enumerate(self._script.scenarios, 1):
            request = self._question(number, scenario)
            prompt = request.prompt
            groups.setdefault((prompt.system, prompt.history, prompt.context), []).append(request)
        audited = self._strategy.is_audited
        carried = HistoryState(
            self._cell,
            self._calls,
            self._embedding_tokens,
            growth,
            questions=len(self._script.scenarios),
            asked_characters=sum(_framed(request.prompt) for group in groups.values() for request in group),
            stated=self._stated() if audited else [],
            stored=self._strategy.stored(self._script.conversation),
            compactions=self._strategy.compactions,
            is_searched=self._strategy.is_searched,
            evidence=self._evidence,
        )
        return carried, list(groups.values())

    def ask(self, purpose: Literal["extract", "summary"], prompt: Prompt, reply_tokens: int) -> str:
        request = self._helper(purpose, prompt, reply_tokens)
        self._calls.append(request.id)
        return self._model_calls.ask(request)

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        if new := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            vectors, tokens = self._model_calls.embed(new)
            self._vectors.update(zip(new, vectors, strict=True))
            self._embedding_tokens += tokens
        return [self._vectors[text] for text in texts]

    def room(self) -> int:
        if self._room is None:
            bare = self._tokens(Context())
            if bare >= self._allowed:
                raise InputError(
                    f"--history-tokens leaves no room for history: instructions, tools, question and reply take "
                    f"{bare + self._reply_room:,} tokens. Give more than that."
                )
            # How many characters make a token is measured on this very history.
            own = [said for said in self._history if said.user == self._script.main_users[0] and not said.erase]
            sample = trimmed(own, int((self._allowed - bare) / USUAL_RATIO), self.wording)
            tokens = self._tokens(Context(statements=sample)) - bare
            ratio = tokens / length_of(sample, self.wording) if tokens > 0 else USUAL_RATIO
            self._room = int((self._allowed - bare) / ratio)
        return self._room

    def room_in_tokens(self) -> int:
        return self._allowed - self._tokens(Context())

    @property
    def _reply_room(self) -> int:
        return self.spec.max_output or ANSWER_TOKENS

    @property
    def _allowed(self) -> int:
        return self.spec.history_tokens - self._reply_room

    def _keep_to_budget(self, user: str) -> None:
        """Characters only approximate tokens, so the final context is measured, and shrunk until it fits."""
        while self._strategy.has_budget and self.room() > 0:
            # The longest question need not have the most tokens, so a few are left to spare.
            tokens = self._tokens(self._strategy.context(user, self._longest_question, self.asked_at[user])) + 8
            if tokens <= self._allowed:
                return
            self._room = int(self.room() * min(0.97, self._allowed / tokens))

    def _tokens(self, context: Context) -> int:
        return self._model_calls.measure(self._helper("measure", self._prompt(context, self._longest_question), 0))

    def _helper(self, purpose: str, prompt: Prompt, reply_tokens: int) -> Request:
        cell = Cell(purpose, self._cell.strategy, self._cell.size, self._cell.trial)
        return Request(helper_request(purpose, prompt), cell, prompt, [], reply_tokens)

    def _prompt(self, context: Context, question: str) -> Prompt:
        system = "\n\n".join(filter(None, (self.wording.instructions, self.wording.tools, context.notes)))
        history, tools = (*context.turns, *turns_of(context.statements, self.wording)), self._script.tools
        if isinstance(self._script, Transcripts):
            # Neither speaker is the assistant, so their turns are one text. A user's questions share one copy of it.
            text = "".join(f"{turn.text}\n" for turn in history) + "\n" * bool(history)
            return Prompt(question, self._transcripts.setdefault(text, text), system)
        return Prompt(
            question, "", system, history, tools=tuple(tool.model_dump() for tool in tools), may_call=bool(tools)
        )

    def _question(self, number: int, scenario: Scenario) -> Request:
        context = self._strategy.context(scenario.user, scenario.q, self.asked_at[scenario.user])
        prompt = self._prompt(context, scenario.q)
        carried = "\n".join([context.notes, prompt.context, *(turn.text for turn in prompt.history)])
        truth, call = " and ".join([*scenario.expect, *(f"not {pattern}" for pattern in scenario.forbid)]), None
        if wanted := scenario.expect_call:
            truth = str(ToolCall(wanted.tool, as_text(wanted.arguments)))
            call = ExpectedCall(wanted.tool, {}, {wanted.tool: {name: str(v) for name, v in wanted.arguments.items()}})
        question = Question(
            key=scenario.id,
            truth=truth,
            call=call,
            kind=AnswerKind("text"),
            floor=0.0,
            retrieved=patterns.found(scenario.fact, carried) if scenario.fact else None,
            text=scenario.q,
            check=Check(scenario.user, scenario.expect, scenario.forbid, scenario.fact, scenario.kind, scenario.rubric),
        )
        needed, cut = [scenario.q], self._model_calls.cut_texts() & self._vectors.keys()
        if isinstance(scenario, ReferenceQuestion):
            question = self._with_reference(question, scenario, context, carried)
            needed += [self._said[scenario.user, name] for name in scenario.evidence]
        elif question.retrieved is not None:
            self._evidence.append(EvidenceSent(scenario.id, "", 1, int(question.retrieved), is_sure=True))
        is_cut = any(text in needed or (scenario.fact and patterns.found(scenario.fact, text)) for text in cut)
        return Request(self._cell.request(number), self._cell, prompt, [question], ANSWER_TOKENS, embedding_cut=is_cut)

    def _with_reference(self, question: Question, asked: ReferenceQuestion, context: Context, carried: str) -> Question:
        """A turn was sent if the prompt quotes it whole, or if the user's class names it."""
        named = {found[0] for found in TURN_ID.finditer(context.notes)}
        sent = sum(name in named or self._said[asked.user, name] in carried for name in asked.evidence)
        needed, retrieved = len(asked.evidence), None
        if needed:
            retrieved = sent == needed or (None if context.is_rewritten else False)
            self._evidence.append(EvidenceSent(asked.user, asked.kind, needed, sent, retrieved is not None))
        check = Check(asked.user, [], [], None, asked.kind, f1_answer=asked.f1_answer)
        return replace(question, truth=asked.answer, retrieved=retrieved, check=check, rubric=asked.answer_rubric)

    def _stated(self) -> list[StatedFact]:
        conversation, stated = self._script.conversation, []
        for place, said in enumerate(conversation):
            ended = (said.until_day is not None and said.until_day < ASKED_ON_DAY) or any(
                later.user == said.user and (later.erase or (said.id and later.replaces == said.id))
                for later in conversation[place + 1 :]
            )
            if said.fact:
                stated.append(StatedFact(said.id or said.fact, said.user, said.fact, current=not ended))
        listed = {(fact.user, fact.pattern) for fact in stated}
        asked = [s for s in self._script.scenarios if s.fact and (s.user, s.fact) not in listed]
        return stated + [StatedFact(scenario.id, scenario.user, scenario.fact or "", True) for scenario in asked]
