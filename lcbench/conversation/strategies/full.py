"""Send the whole history."""

from datetime import datetime

from lcbench.conversation.strategies.base import Context, HistoryStrategy


class FullHistory(HistoryStrategy):
    def context(self, user: str, question: str, time: datetime) -> Context:
        return Context(statements=tuple(self.history[user]))
