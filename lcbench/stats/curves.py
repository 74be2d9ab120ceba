"""The family of accuracy curves, and the prior over it."""

from dataclasses import dataclass

import numpy as np

from .samples import Floats

# At its knee a curve has made a tenth of its fall. Data pin the knee almost apart from the slope,
# which suits a grid; the midpoint would not.
KNEE = float(np.log(9))
GOLDEN_RATIO = (1 + 5**0.5) / 2  # its multiples fill an interval evenly

# Each prior is given as (quantiles, values), with straight lines between them.
# A fifth of the slopes are cliffs, as when a server cuts the prompt.
LOG_SLOPE = ([0, 0.08, 0.72, 0.8, 1], np.log([0.5, 1.2, 7, 30, 300]))
CEILING = ([0, 0.08, 0.25, 0.42, 0.6, 1], [0.2, 0.7, 0.9, 0.96, 0.99, 1])
# Most curves fall all the way to guessing. Without the rest, one that levels off would pass for a slow slope.
LANDING = ([0, 0.5, 1], [0, 0, 0.9])


@dataclass(frozen=True)
class Curves:
    """Many curves at once, each logistic in log size. The arrays broadcast against one another."""

    log_knee: Floats
    slope: Floats
    ceiling: Floats
    landing: Floats  # where the fall ends: 0 is the guessing floor, 1 would be the ceiling

    @classmethod
    def from_prior(cls, quantiles: list[Floats], span: tuple[float, float]) -> "Curves":
        """Every combination of these quantiles of the four priors; knees are log-uniform over `span`."""
        knee, slope, ceiling, landing = np.ix_(*quantiles)
        # A few landings would be the only plateaus that there are, so each curve takes its own place in its cell.
        places = np.arange(knee.size * slope.size * ceiling.size).reshape(knee.size, slope.size, ceiling.size, 1)
        landing = landing + np.diff(quantiles[3])[0] * (places * GOLDEN_RATIO % 1 - 0.5)
        return cls(
            np.interp(knee, [0, 1], np.log(span)),
            np.exp(np.interp(slope, *LOG_SLOPE)),
            np.interp(ceiling, *CEILING),
            np.interp(landing, *LANDING),
        )

    def accuracy(self, size: float, floor: float) -> Floats:
        with np.errstate(over="ignore"):  # Far past a cliff the odds are infinite, and nothing is left.
            left: Floats = 1 / (1 + np.exp(self.slope * (np.log(size) - self.log_knee) - KNEE))
        bottom = self._bottom(floor)
        return bottom + (self.ceiling - bottom) * left

    def log_crossing(self, target: float, floor: float | Floats) -> Floats:
        """Log size at the target: -inf for a curve that starts under it, inf for one that stays over it."""
        above = np.maximum(self.ceiling - target, 0)
        below = np.maximum(target - self._bottom(floor), 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            odds = np.where(above > 0, np.log(above / below), -np.inf)
        return self.log_knee + (KNEE + odds) / self.slope

    def _bottom(self, floor: float | Floats) -> Floats:
        return self.ceiling - (1 - self.landing) * np.maximum(self.ceiling - floor, 0)
