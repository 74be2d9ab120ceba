"""The interval of a paired difference, and a test of it that may look after every guide.

Each result has a value for every look: after one guide, after two, and so on along the last axis.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .samples import Floats

Flags = NDArray[np.bool_]

# Between the answers about one guide, for as long as the guides don't show more.
CORRELATION = 0.3
# Guides that happen to agree don't prove that all would, so the variance starts from that of this many disagreements.
PRIOR_DISAGREEMENTS = 2.5
# Whatever the correlation, chance makes this many guides differ one way, and none the other, about 5% of the time.
FEWEST_ONE_WAY = 3
# The test stops for harm no earlier than this, and at this one-sided level, which simulation set for 5% over all looks.
FEWEST_GUIDES = 5
ALPHA_PER_LOOK = 0.001
# One size of many must clear this share of the margin, which allows for a look after every guide.
PART_OF_MARGIN = 0.9
# A fault that strikes this share of the guides must not pass at the default margin.
FAULT_RATE = 0.1
# The rule of three: a fault of rate r stays hidden for 3/r guides 5% of the time. The rest allows for later looks.
EXPECTED_FAULTS = 3.5
# A garbled guide costs only what the baseline scores above guessing. Under this much, the margin shrinks in step.
FULL_HEADROOM = 0.625


class PairedGains:
    """The candidate's score less the baseline's, summed by guide, since the answers about one guide move together."""

    def __init__(self, answers: ArrayLike, gains: ArrayLike) -> None:
        sizes, self._gains = np.asarray(answers, float), np.asarray(gains, float)
        self.guides = np.arange(1, len(sizes) + 1)
        self._answers, squares = sizes.cumsum(), (sizes**2).cumsum()
        self.difference: Floats = self._gains.cumsum(-1) / self._answers
        residuals = (self._gains**2).cumsum(-1) - 2 * self.difference * (self._gains * sizes).cumsum(-1)
        residuals = np.maximum(0, residuals + self.difference**2 * squares)
        self._freedom = np.maximum(1, self.guides - 1)
        self._error = np.sqrt(residuals * self.guides / self._freedom) / self._answers  # cluster-robust
        # Kish's effective number of guides, and his design effect.
        self._effective_guides = self._answers**2 / squares
        self._design_effect = 1 + CORRELATION * (squares / self._answers - 1)
        self._prior_error = np.sqrt(PRIOR_DISAGREEMENTS * self._design_effect) / self._answers

    @cached_property
    def interval(self) -> tuple[Floats, Floats]:
        """The 95% interval: a t interval, but for the skew of changes that gather in a few guides."""
        reach, size = self._t(0.025) * self._error, np.maximum(np.abs(self.difference), 1e-12)
        fell, rose = (self._gains < 0).cumsum(-1), (self._gains > 0).cumsum(-1)
        # A total of changes that all go one way is bounded towards zero on the log scale.
        one_way = (fell * rose == 0) & (fell + rose >= FEWEST_ONE_WAY) & (self.guides > FEWEST_GUIDES)
        near = np.hypot(np.where(one_way, -size * np.expm1(-reach / size), reach), 1.96 * self._prior_error)
        # Away from zero, there is room for one more cluster of changed answers.
        far = np.hypot(reach, 1.96 * self._prior_error) + np.minimum(size, self._design_effect / self._answers)
        bounds = self.difference + np.where(self.difference < 0, (-far, near), (-near, far))
        return np.where(self.guides > 1, bounds[0].clip(-1), -1), np.where(self.guides > 1, bounds[1].clip(None, 1), 1)

    def is_within(self, margin: float, headroom: ArrayLike) -> Flags:
        """Whether the loss is surely under the margin. `headroom` is how far the baseline scores above guessing."""
        loss = margin * np.clip(np.divide(headroom, FULL_HEADROOM), 0.01, 1)
        # Guides of few answers need more, for lost answers to have had the same chance to show.
        by_answers = EXPECTED_FAULTS * self._design_effect / loss / self._answers
        needed = np.maximum(guides_to_pass(margin) / self._effective_guides, by_answers)  # as a share of those asked
        # An empirical Bernstein bound: the t interval, and beyond it room for a fault that has not struck yet.
        found: Flags = (needed <= 1) & (self.difference - self._t(0.025) * self._error >= (needed - 1) * loss)
        return found

    def is_harmed(self, margin: float, tests: int = 1) -> Flags:
        """Wald's test, of a loss of the margin or more against none. It allows for many looks and `tests`."""
        evidence = np.minimum(self.difference, 0) ** 2 - np.maximum(self.difference + margin, 0) ** 2
        reach = self._t(ALPHA_PER_LOOK / tests) * np.hypot(self._error, self._prior_error)
        found: Flags = (self.guides >= FEWEST_GUIDES) & (evidence > reach**2) & (self.interval[0] < -margin)
        return found

    def has_collapsed(self, margin: float) -> Flags:
        """Whether the loss is so far past the margin that two or three guides show it."""
        found: Flags = self.interval[1] + 2 * self._prior_error < -2 * margin
        return found

    def _t(self, alpha: float) -> Floats:
        from scipy.special import stdtrit  # SciPy is slow to import, and a sweep has no use for it.

        return np.asarray(stdtrit(self._freedom, 1 - alpha))


def guides_to_pass(margin: float) -> int:
    """The fewest. A smaller margin than the default looks for a rarer fault, and one over the rate allows for it."""
    return round(EXPECTED_FAULTS / min(2 * margin, max(margin, FAULT_RATE)))


def judge(scores: Sequence[PairedGains], margin: float, headroom: ArrayLike) -> tuple[Flags, Flags, Flags]:
    """Whether the candidate passes, whether it fails, and whether the test may stop. It must pass by every score."""
    passes = np.all([score.is_within(margin, headroom) for score in scores], axis=0)
    harmed = np.any([score.is_harmed(margin) for score in scores], axis=0)
    # Where the guides end before the test does, the interval decides, as it does in a report.
    fell = np.any([(score.interval[1] < 0) & (score.difference < -margin) for score in scores], axis=0)
    return passes, ~passes & (harmed | fell), passes | harmed


def judge_part(scores: Sequence[PairedGains], margin: float, parts: int) -> tuple[Flags, Flags]:
    """Whether one of several sizes or tasks is within the margin, and whether it is surely harmed."""
    is_within = np.all([score.interval[0] >= -PART_OF_MARGIN * margin for score in scores], axis=0)
    return is_within, np.any([s.is_harmed(margin, parts) | s.has_collapsed(margin) for s in scores], axis=0)
