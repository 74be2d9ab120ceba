"""One file for each way to choose what a prompt holds of a guide."""

from lcbench.strategies.base import GuideStrategy
from lcbench.strategies.full import FullGuide
from lcbench.strategies.retrieve import Retrieve
from lcbench.tasks import TASKS

GUIDE_STRATEGIES: dict[str, GuideStrategy] = {
    "full": FullGuide(),
    "retrieve": Retrieve(),
}


def can_serve(strategy: str, task: str) -> bool:
    return GUIDE_STRATEGIES[strategy].sends_everything or not TASKS[task].needs_whole_guide


def strategy_in_words(name: str) -> str:
    """The strategies of a conversation keep their names."""
    return GUIDE_STRATEGIES[name].in_words if name in GUIDE_STRATEGIES else name
