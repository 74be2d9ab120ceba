"""Pure functions from counts of answers to intervals, effective context and the fitted crossing."""

from .confirmation import PassingSize, baseline, effective, passing_size, refutes
from .crossings import Crossing, crossing
from .goal import Score, disproves, proves
from .intervals import interval
from .isotonic import effective_context
from .samples import Counts, Tally
from .search import Search, Step, settle

__all__ = [
    "Counts",
    "Crossing",
    "PassingSize",
    "Score",
    "Search",
    "Step",
    "Tally",
    "baseline",
    "crossing",
    "disproves",
    "effective",
    "effective_context",
    "interval",
    "passing_size",
    "proves",
    "refutes",
    "settle",
]
