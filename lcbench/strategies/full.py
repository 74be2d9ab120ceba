"""Send everything."""

from lcbench.sources.guide import Guide
from lcbench.spec import RunSpec
from lcbench.strategies.base import Embed, GuideStrategy, Selector


class FullGuide(GuideStrategy):
    in_words = "the whole guide"

    def prepare(self, guide: Guide, spec: RunSpec, embed: Embed | None = None) -> Selector:
        return lambda question: guide.passages
