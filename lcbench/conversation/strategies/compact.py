"""When the budget is full, have a model summarise the old part. Identifiers and decisions bypass the summary."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime

from lcbench.common import patterns
from lcbench.conversation.history import length_of, turns_of
from lcbench.conversation.scenarios import Statement
from lcbench.conversation.strategies.base import Context, HistoryStrategy, Tools
from lcbench.conversation.strategies.trim import trimmed
from lcbench.models.base import Prompt
from lcbench.sources.wording import fill

# Shares of the budget. What is left over is room to grow before the next summary.
SUMMARY_SHARE, KEPT_SHARE, RECENT_SHARE = 0.25, 0.4, 0.15
SUMMARY_TOKENS = 160
LONGEST_KEPT = 200
_IDENTIFIER = re.compile(r"\b(?:[A-Za-z]{1,12}[-_]?\d[\w-]{2,40}|\d{4,40})\b")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n")


class Compact(HistoryStrategy):
    has_budget = asks_a_model = True

    def __init__(self, tools: Tools) -> None:
        super().__init__(tools)
        # Each kept line with its rank, which decides what stays when they don't all fit.
        self._kept: dict[str, dict[str, tuple[int, int]]] = defaultdict(dict)

    def add(self, statement: Statement, time: datetime) -> None:
        super().add(statement, time)
        user, wording, room = statement.user, self.tools.wording, self.tools.room()
        old = self.history[user]
        if len(self._notes(user)) + length_of(old, wording) <= room:
            return
        recent: list[Statement] = []
        while len(old) > 1 and length_of([old[-1], *recent], wording) <= RECENT_SHARE * room:
            recent.insert(0, old.pop())
        self._summarise(user, old)
        self.history[user] = recent
        self.compactions += 1

    def forget(self, user: str) -> None:
        super().forget(user)
        self._kept.pop(user, None)
        self.tools.store.erase(user)

    def context(self, user: str, question: str, time: datetime) -> Context:
        notes = self._notes(user)
        recent = trimmed(self.history[user], self.tools.room() - len(notes), self.tools.wording)
        return Context(notes, recent, is_rewritten=bool(notes))

    def _summarise(self, user: str, old: Sequence[Statement]) -> None:
        store, wording, kept = self.tools.store, self.tools.wording, self._kept[user]
        for line, rank in self._worth_keeping(old):
            kept[line] = (rank, len(kept))
        messages = "\n".join(f"{turn.role}: {turn.text}" for turn in turns_of(old, wording))
        prompt = Prompt(fill(wording.summarise, {"summary": store.summary(user) or "-", "messages": messages}))
        if summary := self.tools.ask("summary", prompt, SUMMARY_TOKENS).strip():
            store.set_summary(user, summary)

    def _worth_keeping(self, statements: Sequence[Statement]) -> Iterator[tuple[str, int]]:
        """What the user said outranks what a tool returned."""
        for statement in statements:
            for sentence in _SENTENCE_END.split(statement.text):
                if _IDENTIFIER.search(sentence) or patterns.found(self.tools.wording.decision, sentence):
                    yield _around_identifier(sentence), 1
            for line in statement.tool.result.splitlines() if statement.tool else ():
                if _IDENTIFIER.search(line):
                    yield _around_identifier(line), 0

    def _notes(self, user: str) -> str:
        wording, room, kept = self.tools.wording, self.tools.room(), self._kept[user]
        left, chosen = KEPT_SHARE * room - len(wording.kept), set()
        for line in sorted(kept, key=kept.__getitem__, reverse=True):
            if (left := left - len(line) - 1) >= 0:
                chosen.add(line)
        summary = self.tools.store.summary(user)[: max(0, int(SUMMARY_SHARE * room) - len(wording.summary))]
        parts = {wording.summary: summary, wording.kept: "\n".join(line for line in kept if line in chosen)}
        return "\n\n".join(f"{title}\n{text}" for title, text in parts.items() if text)


def _around_identifier(line: str) -> str:
    found = _IDENTIFIER.search(line)
    start = max(0, min(found.start() - LONGEST_KEPT // 2, len(line) - LONGEST_KEPT)) if found else 0
    return line[start : start + LONGEST_KEPT].strip()
