"""One file for each way to carry a history."""

import re

from lcbench.conversation.strategies.base import FullHistory, HistoryStrategy, Nothing
from lcbench.conversation.strategies.compact import Compact
from lcbench.conversation.strategies.memory import StoredFacts
from lcbench.conversation.strategies.trim import Trim
from lcbench.models.base import CODE_NAME

HISTORY_STRATEGIES: dict[str, type[HistoryStrategy]] = {
    "none": Nothing,
    "full": FullHistory,
    "trim": Trim,
    "compact": Compact,
    "memory": StoredFacts,
}


def is_plugin(strategy: str) -> bool:
    return re.fullmatch(CODE_NAME, strategy) is not None
