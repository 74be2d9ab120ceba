"""Send everything."""

from datetime import datetime

from lcbench.catalog.guide import Guide
from lcbench.settings import Settings
from lcbench.strategies.base import Carrier, Context, Embed, GuideStrategy, Selector


class FullGuide(GuideStrategy):
    def prepare(self, guide: Guide, settings: Settings, embed: Embed | None = None) -> Selector:
        return lambda question: guide.passages


class FullHistory(Carrier):
    def context(self, user: str, question: str, time: datetime) -> Context:
        return Context(statements=tuple(self.heard[user]))
