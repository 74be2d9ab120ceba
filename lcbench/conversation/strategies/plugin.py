"""The user's own memory system: a class with `add`, `search` and `forget`, run in a process of its own."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from lcbench.common.errors import Incomplete, InputError
from lcbench.common.redaction import redact
from lcbench.conversation.history import ASKED_AT, turns_of
from lcbench.conversation.records import StoredFact
from lcbench.conversation.scenarios import Statement
from lcbench.conversation.strategies.base import Context, HistoryStrategy, Tools
from lcbench.models.base import RequestError
from lcbench.models.http import text_of
from lcbench.models.python.worker import UserCode, Worker

SECONDS_A_CALL = 900
# Without `dump`, what a store holds is found by searching for each statement, this deep.
AUDIT_DEPTH = 100


class Plugin(HistoryStrategy):
    is_audited = True

    def __init__(self, tools: Tools, code: UserCode) -> None:
        super().__init__(tools)
        self._code = code
        self._timeout = tools.spec.timeout or SECONDS_A_CALL
        self._worker = Worker(code, max(self._timeout, SECONDS_A_CALL), construct=True)
        if missing := [method for method in ("add", "search", "forget") if method not in self._worker.methods]:
            self._worker.close()
            raise InputError(f"{code} has no method {missing[0]}. docs/own-system.md lists the three that it needs.")

    def add(self, statement: Statement, time: datetime) -> None:
        messages = [{"role": turn.role, "content": turn.text} for turn in turns_of([statement], self.tools.wording)]
        self._call("add", statement.user, messages, time, wanted=False)

    def forget(self, user: str) -> None:
        self._call("forget", user, wanted=False)

    def context(self, user: str, question: str, time: datetime) -> Context:
        top = self.tools.spec.top_k
        lines = [f"- {text}" for text in self._texts("search", user, question, top, time)]
        return Context("\n".join([self.tools.wording.facts, *lines]) if lines else "")

    def stored(self, conversation: Sequence[Statement]) -> list[StoredFact]:
        if "dump" in self._worker.methods:
            users = dict.fromkeys(said.user for said in conversation)
            found = [(user, text) for user in users for text in self._texts("dump", user)]
        else:
            stated = (said for said in conversation if said.fact)
            found = [
                (s.user, text) for s in stated for text in self._texts("search", s.user, s.text, AUDIT_DEPTH, ASKED_AT)
            ]
        return [StoredFact(user, text, replaced_by=None, expired=False) for user, text in dict.fromkeys(found)]

    def close(self) -> None:
        try:
            if "close" in self._worker.methods and self._worker.is_alive:
                self._call("close", wanted=False)
        finally:
            self._worker.close()

    def _call(self, method: str, *arguments: object, wanted: bool = True) -> Any:
        try:
            return self._worker.call(method, *arguments, timeout=self._timeout, wanted=wanted)
        except RequestError as error:
            # Going on would blame the system for facts that one broken call lost.
            raise Incomplete(f"{self._code} failed in {method}: {error}. Its questions were not asked.") from None

    def _texts(self, method: str, *arguments: object) -> list[str]:
        found = self._call(method, *arguments)
        if not (isinstance(found, list) and all(isinstance(text, str) for text in found)):
            raise InputError(f"{self._code} must return a list of strings from {method}. Return the texts alone.")
        return [redact(text_of(text)) for text in found]
