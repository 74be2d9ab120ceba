"""Pure functions from counts of answers to intervals, effective context and the fitted crossing."""

from .crossings import Crossing, crossing
from .goal import Score, disproves, proves
from .intervals import interval
from .isotonic import effective_context, passing_size
from .samples import Counts, Tally
from .search import Search, Step

__all__ = [
    "Counts",
    "Crossing",
    "Score",
    "Search",
    "Step",
    "Tally",
    "crossing",
    "disproves",
    "effective_context",
    "interval",
    "passing_size",
    "proves",
]
