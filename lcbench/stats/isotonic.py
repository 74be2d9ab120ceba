"""The effective context of a curve: where a non-increasing fit of it last meets the target."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from .samples import Counts

# 0.85 * 0.8 comes out a hair above 0.68, which must still pass.
TOLERANCE = 1e-9


def effective_context(
    sizes: Iterable[int],
    accuracies: Iterable[float | None],
    target: float,
    weights: Iterable[float] | None = None,
) -> int | None:
    """The largest tested size at which a non-increasing fit of accuracy meets the target, or None.

    Accuracies and target are both fractions or both percentages. Sizes may come in any order, and may repeat.
    An accuracy of None or NaN is a gap. Weights, usually the numbers of answers, are equal by default.

    >>> effective_context([25, 100, 200, 400], [1.0, 0.87, 0.5, 0.25], 0.9)
    25
    """
    lengths = _numbers("sizes", sizes)
    scores = _numbers("accuracies", accuracies)
    counts = [1.0] * len(lengths) if weights is None else _numbers("weights", weights)
    for name, values in (("accuracies", scores), ("weights", counts)):
        if len(values) != len(lengths):
            raise ValueError(f"got {len(lengths)} sizes but {len(values)} {name}")
    target = _number("target", target)
    _check_scale([score for score in scores if not math.isnan(score)], target)

    points: dict[int, tuple[float, float]] = {}
    for size, score, weight in zip(lengths, scores, counts, strict=True):
        if size <= 0 or not size.is_integer():
            raise ValueError(f"sizes must be whole numbers above zero, not {size:g}")
        if math.isnan(score) or weight == 0:
            continue
        if not 0 < weight < math.inf:
            raise ValueError(f"weights must be finite and not negative, not {weight:g}")
        total, mass = points.get(int(size), (0.0, 0.0))
        points[int(size)] = (total + score * weight, mass + weight)

    from scipy.optimize import isotonic_regression  # SciPy is slow to import, and most commands don't come here.

    tested = sorted(points)
    rows = [points[size] for size in tested]
    fit = isotonic_regression([total / mass for total, mass in rows], weights=[m for _, m in rows], increasing=False).x
    return max((size for size, score in zip(tested, fit, strict=True) if meets(score, target)), default=None)


def passing_size(samples: Sequence[Counts], target: float) -> int | None:
    """The effective context of samples that all hold scored answers."""
    sizes, weights = [s.size for s in samples], [s.scored for s in samples]
    return effective_context(sizes, [s.accuracy for s in samples], target, weights)


def meets(accuracy: float, target: float) -> bool:
    return accuracy >= target - TOLERANCE


def _numbers(name: str, values: Iterable[Any]) -> list[float]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise ValueError(f"{name} must be a list of numbers, not {values!r}")
    return [_number(name, value) for value in values]


def _number(name: str, value: Any) -> float:
    try:
        return math.nan if value is None else float(value)
    except (TypeError, ValueError):
        raise ValueError(f"{name}: {value!r} is not a number") from None


def _check_scale(scores: Sequence[float], target: float) -> None:
    for name, values in (("accuracies", scores), ("target", [target])):
        for value in values:
            if not 0 <= value <= 100 + TOLERANCE:
                raise ValueError(f"{name} must be from 0 to 1, or 0 to 100 in percent, not {value:g}")
    best = max(scores, default=0.0)
    if best > 0 and target > 0 and (best > 1 + TOLERANCE) != (target > 1 + TOLERANCE):
        raise ValueError(f"accuracies reach {best:g} but the target is {target:g}: use fractions, or percent, for both")
