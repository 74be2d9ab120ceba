"""Pure functions from answers to intervals, effective context and the fitted curve."""

from .fit import Crossing, Fit
from .intervals import Score, disproves, interval, proves
from .isotonic import effective_context, passing_size
from .samples import Counts, Mark, Tally, tallied

__all__ = [
    "Counts",
    "Crossing",
    "Fit",
    "Mark",
    "Score",
    "Tally",
    "disproves",
    "effective_context",
    "interval",
    "passing_size",
    "proves",
    "tallied",
]
