"""Send everything."""

from lcbench.catalog.guide import Guide
from lcbench.settings import Settings
from lcbench.strategies.base import GuideStrategy, Selector


class FullGuide(GuideStrategy):
    def prepare(self, guide: Guide, settings: Settings) -> Selector:
        return lambda question: guide.passages
