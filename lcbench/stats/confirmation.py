"""The effective context of a sweep, and how sure it is."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from .intervals import bounds
from .isotonic import effective_context, meets, non_increasing
from .likelihood import Evidence, evidence_of, pooled
from .samples import Counts, by_size, in_separate_requests

MOST_TRIALS = 300


@dataclass(frozen=True)
class PassingSize:
    size: int | None
    confirmed: bool  # the lower bound at `size` meets the target too
    confirmed_size: int | None  # the largest size of which that is true; never above `size`
    more_trials: int | None  # at `size`, to confirm it; None if there is no need, or no end in sight


def baseline(samples: Sequence[Counts]) -> float:
    """The model's short-guide score: the fit at the smallest size, pooled with any that did better."""
    samples = by_size(samples)
    if not samples:
        raise ValueError("a baseline needs at least one scored answer")
    return non_increasing([s.accuracy for s in samples], [s.scored for s in samples])[0]


def effective(samples: Sequence[Counts], target: float) -> PassingSize:
    """The largest size that meets the target, the largest that surely does, and the trials between them."""
    samples = by_size(samples)
    size = passing_size(samples, target)
    if size is None:
        return PassingSize(None, False, None, None)
    last = [sample.size for sample in samples].index(size)
    evidence = [evidence_of(sample.tallies) for sample in samples]
    sure = next(
        (
            samples[i].size
            for i in range(last, -1, -1)
            if _confirms(evidence[i:], target, in_separate_requests(samples))
        ),
        None,
    )
    if sure == size:
        return PassingSize(size, True, size, None)
    return PassingSize(size, False, sure, _more_trials(samples[last], evidence[last + 1 :], target))


def passing_size(samples: Sequence[Counts], target: float) -> int | None:
    """The effective context of samples that all hold scored answers."""
    if not 0 <= target <= 1:
        raise ValueError(f"target must be from 0 to 1, not {target:g}")
    sizes, weights = [s.size for s in samples], [s.scored for s in samples]
    return effective_context(sizes, [s.accuracy for s in samples], target, weights)


def confirms(samples: Sequence[Counts], target: float, size: int) -> bool:
    """Whether the confirmed size is `size` or more, for samples in order of size."""
    passing = passing_size(samples, target) or 0
    evidence = [evidence_of(sample.tallies) for sample in samples]
    return any(
        _confirms(evidence[i:], target, in_separate_requests(samples))
        for i, sample in enumerate(samples)
        if size <= sample.size <= passing
    )


def refutes(samples: Sequence[Counts], target: float, size: int) -> bool:
    """Whether accuracy is surely under the target at `size`. Smaller guides that fail count against it too."""
    passing = passing_size(samples, target) or 0
    failing = [evidence_of(sample.tallies) for sample in samples if passing < sample.size <= size]
    return any(bounds(pooled(*failing[i:]), in_separate_requests(samples))[1] < target for i in range(len(failing)))


def _confirms(evidence: Sequence[Evidence], target: float, separate_requests: bool) -> bool:
    """Whether the first size has a lower bound that meets the target, alone or with the sizes after it.

    Accuracy doesn't rise with size, so adding larger guides can only understate that of the first.
    """
    pool: Evidence = {}
    for part in evidence:
        pool = pooled(pool, part)
        surplus = sum(guides * (correct - target * scored) for (correct, scored), guides in pool.items())
        if surplus >= 0 and meets(bounds(pool, separate_requests)[0], target):
            return True
    return False


def _more_trials(sample: Counts, larger: Sequence[Evidence], target: float) -> int | None:
    """The fewest further guides, scoring like those so far, that would confirm this size."""

    def enough(more: int) -> bool:
        return _confirms(
            [evidence_of(sample.tallies, 1 + more / len(sample.tallies)), *larger], target, sample.separate_requests
        )

    if not enough(MOST_TRIALS):
        return None
    return bisect_left(range(MOST_TRIALS), True, lo=1, key=enough)
