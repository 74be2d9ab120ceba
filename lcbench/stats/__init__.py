"""Pure functions from counts of answers to intervals, effective context and the fitted crossing."""

from .confirmation import PassingSize, baseline, effective, refutes
from .crossings import Crossing, crossing
from .intervals import interval
from .isotonic import effective_context
from .samples import Sample, Tally
from .search import Search, Step, settle

__all__ = [
    "Crossing",
    "PassingSize",
    "Sample",
    "Search",
    "Step",
    "Tally",
    "baseline",
    "crossing",
    "effective",
    "effective_context",
    "interval",
    "refutes",
    "settle",
]
