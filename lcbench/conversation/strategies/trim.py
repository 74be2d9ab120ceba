"""Fit a budget: shorten tool results first, then drop the oldest exchanges."""

from collections.abc import Sequence
from datetime import datetime

from lcbench.conversation.history import length_of
from lcbench.conversation.scenarios import Phrases, Statement, ToolUse
from lcbench.conversation.strategies.base import Context, HistoryStrategy

SHORT_RESULT = 120  # characters


class Trim(HistoryStrategy):
    has_budget = True

    def context(self, user: str, question: str, time: datetime) -> Context:
        return Context(statements=trimmed(self.history[user], self.tools.room(), self.tools.wording))


def trimmed(statements: Sequence[Statement], room: int, wording: Phrases) -> list[Statement]:
    """An exchange holds both a tool call and its result, and goes whole, so the two are never parted."""
    kept = list(statements)
    excess = length_of(kept, wording) - room
    for place, statement in enumerate(kept):
        if excess > 0 and statement.tool:
            result = statement.tool.result[:SHORT_RESULT] + wording.shortened
            if (saved := len(statement.tool.result) - len(result)) > 0:
                kept[place] = statement.model_copy(update={"tool": ToolUse(call=statement.tool.call, result=result)})
                excess -= saved
    start = 0
    while excess > 0 and start < len(kept):
        excess -= length_of([kept[start]], wording)
        start += 1
    return kept[start:]
