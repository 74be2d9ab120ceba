"""Carry nothing. What passes here passes without the facts."""

from datetime import datetime

from lcbench.conversation.strategies.base import Context, HistoryStrategy


class Nothing(HistoryStrategy):
    def context(self, user: str, question: str, time: datetime) -> Context:
        return Context()
