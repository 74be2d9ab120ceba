"""A test that may look after every guide: is a candidate as good as its baseline, or worse by a margin?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Verdict = Literal["no worse", "worse", "undecided"]

FEWEST_GUIDES = 5
# The log-likelihood ratio that ends the test. Wald's bound for errors of 5% is 2.94, with a known spread and two
# exact alternatives. Here the spread is estimated and the alternatives are ranges, so it is set by simulation.
ENOUGH = 3.8
# Guides that happen to agree don't prove that all would. So the spread starts from that of a few disagreements, which
# come in clumps as correlated answers do. It is in squared answers, for guides of ten.
UNSEEN = 22.0


@dataclass(frozen=True)
class Paired:
    """The candidate's score less the baseline's, summed over the answers about one guide."""

    answers: int
    gain: float


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    difference: float
    low: float  # of the 95% interval
    high: float


def sequential_test(guides: Sequence[Paired], margin: float, unseen: float = 1.0) -> Outcome:
    """A sequential t-test, with the guide as the unit. `unseen` scales the spread that it starts from."""
    from scipy.special import stdtrit  # SciPy is slow to import, and a sweep has no use for it.

    count, answers = len(guides), sum(guide.answers for guide in guides)
    difference = sum(guide.gain for guide in guides) / answers
    if count < 2:
        return Outcome("undecided", difference, -1.0, 1.0)
    size = answers / count
    seen = sum((guide.gain - difference * guide.answers) ** 2 for guide in guides)
    # The clumps are smaller in a guide of fewer answers. This allows for a correlation of 0.3.
    spread = (seen + unseen * UNSEEN * (0.7 + 0.3 * size) / 3.7) / size**2
    # How badly each hypothesis fits at best: a difference of 0 or more, and one of -margin or less.
    as_good = spread + count * min(difference, 0) ** 2
    harmed = spread + count * max(difference + margin, 0) ** 2
    evidence = count / 2 * math.log(harmed / as_good) if count >= FEWEST_GUIDES else 0
    verdict: Verdict = "no worse" if evidence >= ENOUGH else "worse" if evidence <= -ENOUGH else "undecided"
    reach = float(stdtrit(count - 1, 0.975)) * math.sqrt(spread / (count - 1) / count)
    return Outcome(verdict, difference, max(-1.0, difference - reach), min(1.0, difference + reach))
