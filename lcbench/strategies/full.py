"""Send everything."""

from lcbench.catalog.guide import Guide
from lcbench.strategies.base import GuideStrategy, Selector


class FullGuide(GuideStrategy):
    def prepare(self, guide: Guide) -> Selector:
        return lambda question: guide.cards
