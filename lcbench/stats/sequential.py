"""A test that may look after every guide: is a candidate as good as its baseline, or worse by a margin?"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

Verdict = Literal["no worse", "worse", "undecided"]

FEWEST_GUIDES = 5
# A pass needs so many answers that harm of the margin would, on average, have cost this many of them.
FEWEST_LOSSES = 4
# The log-likelihood ratio that ends the test. Wald's bound for errors of 5% is 2.94, with a known spread and two
# exact alternatives. Here the spread is estimated and the alternatives are ranges, so it is set by simulation.
ENOUGH = 3.8
# Guides that happen to agree don't prove that all would. So the spread starts from that of a few disagreements, which
# come in clumps as correlated answers do. It is in squared answers, for guides of ten.
UNSEEN = 22.0
# Probabilities move smoothly, so less of that is needed as they lie further from 0 and 1. But once an answer has
# lost this much at a stroke, others may, and a pass needs all of it again.
SMOOTH_AT, LEAST_UNSEEN, JUMP = 0.3, 0.015, 0.5


@dataclass(frozen=True)
class Paired:
    """What the test needs of the answers about one guide."""

    answers: int
    gain: float  # the candidate's scores less the baseline's
    doubt: float  # each answer adds 0 if the baseline's score is 0 or 1, and 1 if it is a half
    has_jump: bool

    @classmethod
    def of(cls, scores: Sequence[tuple[float, float]]) -> Self:
        """From the baseline's and the candidate's score for each answer."""
        gains = [new - old for old, new in scores]
        return cls(len(scores), sum(gains), sum(4 * old * (1 - old) for old, _ in scores), min(gains) < -JUMP)


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    difference: float
    low: float  # of the 95% interval
    high: float


def sequential_test(guides: Sequence[Paired], margin: float) -> Outcome:
    """A sequential t-test, with the guide as the unit."""
    from scipy.special import stdtrit  # SciPy is slow to import, and a sweep has no use for it.

    count, answers = len(guides), sum(guide.answers for guide in guides)
    difference = sum(guide.gain for guide in guides) / answers
    if count < 2:
        return Outcome("undecided", difference, -1.0, 1.0)
    size = answers / count
    seen = sum((guide.gain - difference * guide.answers) ** 2 for guide in guides)
    # The clumps are smaller in a guide of fewer answers. This allows for a correlation of 0.3.
    unseen = UNSEEN * (0.7 + 0.3 * size) / 3.7
    share = max(LEAST_UNSEEN, 1 - sum(guide.doubt for guide in guides) / answers / SMOOTH_AT)
    spread = (seen + share * unseen) / size**2
    spread_for_a_pass = (seen + unseen) / size**2 if any(guide.has_jump for guide in guides) else spread

    def evidence(spread: float) -> float:
        """From how badly each hypothesis fits at best: a difference of 0 or more, and one of -margin or less."""
        as_good = spread + count * min(difference, 0) ** 2
        harmed = spread + count * max(difference + margin, 0) ** 2
        return count / 2 * math.log(harmed / as_good) if count >= FEWEST_GUIDES else 0

    passes = evidence(spread_for_a_pass) >= ENOUGH and answers * margin >= FEWEST_LOSSES
    verdict: Verdict = "no worse" if passes else "worse" if evidence(spread) <= -ENOUGH else "undecided"
    reach = float(stdtrit(count - 1, 0.975)) * math.sqrt(spread / (count - 1) / count)
    return Outcome(verdict, difference, max(-1.0, difference - reach), min(1.0, difference + reach))
