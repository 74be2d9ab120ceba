"""Send everything."""

from lcbench.settings import QuestionSettings
from lcbench.sources.guide import Guide
from lcbench.strategies.base import Embed, GuideStrategy, Selector


class FullGuide(GuideStrategy):
    in_words = "the whole guide"

    def prepare(self, guide: Guide, settings: QuestionSettings, embed: Embed | None = None) -> Selector:
        return lambda question: guide.passages
