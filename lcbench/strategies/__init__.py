"""One file per way to fill the window."""

from lcbench.strategies.base import GuideStrategy
from lcbench.strategies.full import FullGuide

GUIDE_STRATEGIES: dict[str, GuideStrategy] = {
    "full": FullGuide(),
}
