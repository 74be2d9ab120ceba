"""Send the whole history."""

from datetime import datetime

from lcbench.conversation.strategies.base import Carrier, Context


class FullHistory(Carrier):
    def context(self, user: str, question: str, time: datetime) -> Context:
        return Context(statements=tuple(self.heard[user]))
