"""One file per way to fill the window."""

from lcbench.strategies.base import Carrier, GuideStrategy
from lcbench.strategies.compact import Compact
from lcbench.strategies.full import FullGuide, FullHistory
from lcbench.strategies.memory import Memory
from lcbench.strategies.none import Nothing
from lcbench.strategies.retrieve import Retrieve
from lcbench.strategies.trim import Trim
from lcbench.tasks import TASKS

GUIDE_STRATEGIES: dict[str, GuideStrategy] = {
    "full": FullGuide(),
    "retrieve": Retrieve(),
}
HISTORY_STRATEGIES: dict[str, type[Carrier]] = {
    "none": Nothing,
    "full": FullHistory,
    "trim": Trim,
    "compact": Compact,
    "memory": Memory,
}


def can_serve(strategy: str, task: str) -> bool:
    return GUIDE_STRATEGIES[strategy].sends_everything or not TASKS[task].needs_whole_guide
