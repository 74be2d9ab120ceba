"""The user's own memory system: a class that stores facts or a function that compacts, in a process of its own."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from lcbench.common.errors import Incomplete, InputError
from lcbench.common.redaction import redact
from lcbench.conversation.history import FRAMING, turns_of
from lcbench.conversation.locomo import TURN_ID
from lcbench.conversation.records import StoredFact
from lcbench.conversation.scenarios import DatedStatement, Statement
from lcbench.conversation.strategies.base import Context, HistoryStrategy, Tools
from lcbench.models.base import RequestError, Turn
from lcbench.models.http import dig, list_of, text_of
from lcbench.models.python.worker import UserCode, Worker

SECONDS_A_CALL = 900
# Without `dump`, what a store holds is found by searching for each statement, this deep.
AUDIT_DEPTH = 100


def open_plugin(tools: Tools, code: UserCode) -> HistoryStrategy:
    worker = Worker(code, max(tools.spec.timeout or 0, SECONDS_A_CALL), construct=True)
    if "__call__" in worker.methods:
        return OwnCompaction(tools, code, worker)
    if missing := [method for method in ("add", "search", "forget") if method not in worker.methods]:
        worker.close()
        raise InputError(f"{code} has no method {missing[0]}. docs/own-system.md lists the three that it needs.")
    return OwnMemory(tools, code, worker)


class Plugin(HistoryStrategy):
    def __init__(self, tools: Tools, code: UserCode, worker: Worker) -> None:
        super().__init__(tools)
        self._code, self._worker = code, worker

    def _is_rewritten(self, user: str, texts: Iterable[str]) -> bool:
        """Whether a text neither quotes a turn whole nor names one, so that nothing shows what it was made from."""
        turns = self.history[user]
        return not all(TURN_ID.search(text) or any(said.text in text for said in turns) for text in texts)

    def close(self) -> None:
        try:
            if "close" in self._worker.methods and self._worker.is_alive:
                self._call("close", wanted=False)
        finally:
            self._worker.close()

    def _call(self, method: str | None, *arguments: object, wanted: bool = True) -> Any:
        timeout = self.tools.spec.timeout or SECONDS_A_CALL
        try:
            return self._worker.call(method, *arguments, timeout=timeout, wanted=wanted)
        except RequestError as error:
            # Going on would blame the system for facts that one broken call lost.
            where = f" in {method}" if method else ""
            raise Incomplete(f"{self._code} failed{where}: {error}. Its questions were not asked.") from None


class OwnCompaction(Plugin):
    """The function is called whenever the history is over the budget. What it returns is sent as it is."""

    def __init__(self, tools: Tools, code: UserCode, worker: Worker) -> None:
        super().__init__(tools, code, worker)
        self._turns: dict[str, list[Turn]] = defaultdict(list)

    def add(self, statement: Statement, time: datetime) -> None:
        super().add(statement, time)
        turns = self._turns[statement.user]
        turns += turns_of([statement], self.tools.wording)
        if sum(len(turn.text) + FRAMING for turn in turns) <= self.tools.room():
            return
        found = self._call(None, [turn.message() for turn in turns], self.tools.room_in_tokens())
        roles = [
            dig(message, "role") if isinstance(dig(message, "content"), str) else None for message in list_of(found)
        ]
        if not isinstance(found, list) or any(role not in ("system", "user", "assistant") for role in roles):
            raise InputError(f"{self._code} must return a list of messages. Give each a role and its content as text.")
        turns[:] = [Turn(message["role"], redact(text_of(message["content"]))) for message in found]
        self.compactions += 1

    def forget(self, user: str) -> None:
        super().forget(user)
        self._turns.pop(user, None)

    def context(self, user: str, question: str, time: datetime) -> Context:
        turns = self._turns[user]
        notes = "\n\n".join(turn.text for turn in turns if turn.role == "system")
        is_rewritten = self._is_rewritten(user, (turn.text for turn in turns))
        return Context(notes, turns=[turn for turn in turns if turn.role != "system"], is_rewritten=is_rewritten)


class OwnMemory(Plugin):
    is_audited = True

    def __init__(self, tools: Tools, code: UserCode, worker: Worker) -> None:
        super().__init__(tools, code, worker)
        self.is_searched = "dump" not in worker.methods

    def add(self, statement: Statement, time: datetime) -> None:
        super().add(statement, time)
        messages = [turn.message() for turn in turns_of([statement], self.tools.wording)]
        if isinstance(statement, DatedStatement):
            messages = [{"role": "user", "content": statement.text, "id": statement.id}]
        self._call("add", statement.user, messages, time, wanted=False)

    def forget(self, user: str) -> None:
        super().forget(user)
        self._call("forget", user, wanted=False)

    def context(self, user: str, question: str, time: datetime) -> Context:
        found = self._texts("search", user, question, self.tools.spec.top_k, time)
        notes = "\n".join([self.tools.wording.facts, *(f"- {text}" for text in found)]) if found else ""
        return Context(notes, is_rewritten=self._is_rewritten(user, found))

    def stored(self, conversation: Sequence[Statement]) -> list[StoredFact]:
        if not self.is_searched:
            users = dict.fromkeys(said.user for said in conversation)
            found = [(user, text) for user in users for text in self._texts("dump", user)]
        else:
            stated, now = (said for said in conversation if said.fact), self.tools.asked_at
            found = [
                (s.user, text)
                for s in stated
                for text in self._texts("search", s.user, s.text, AUDIT_DEPTH, now[s.user])
            ]
        return [StoredFact(user, text, replaced_by=None, expired=False) for user, text in dict.fromkeys(found)]

    def _texts(self, method: str, *arguments: object) -> list[str]:
        found = self._call(method, *arguments)
        if not (isinstance(found, list) and all(isinstance(text, str) for text in found)):
            raise InputError(f"{self._code} must return a list of strings from {method}. Return the texts alone.")
        return [redact(text_of(text)) for text in found]
