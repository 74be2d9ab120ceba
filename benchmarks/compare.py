"""How often does `compare` err, with its stopping rule in force? Every figure here is simulated."""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from statistics import median

import numpy as np

from benchmarks.figure import Figure
from lcbench.experiments.compare import MOST_GUIDES
from lcbench.spec import RunSpec
from lcbench.stats.sequential import Paired, sequential_test

ANSWERS = 10
ACCURACIES = (1.0, 0.97, 0.9, 0.8, 0.6)
CORRELATIONS = (0.0, 0.1, 0.3)


def chances(rng: np.random.Generator, accuracy: float, correlation: float) -> np.ndarray:
    """Of a right answer, for each guide."""
    if not correlation or accuracy == 1:
        return np.full((MOST_GUIDES, 1), accuracy)
    weight = 1 / correlation - 1
    return rng.beta(accuracy * weight, (1 - accuracy) * weight, (MOST_GUIDES, 1))


def scores(rng: np.random.Generator, kind: str, accuracy: float, loss: float, correlation: float) -> list[np.ndarray]:
    """The baseline's and the candidate's, for each answer of each guide."""
    shape = (MOST_GUIDES, ANSWERS)
    if kind == "unrelated models":
        return [1.0 * (rng.random(shape) < chances(rng, mean, correlation)) for mean in (accuracy, accuracy - loss)]
    if kind == "the same model":  # the harm strikes some guides more than others
        before = 1.0 * (rng.random(shape) < chances(rng, accuracy, correlation))
        return [before, before * (rng.random(shape) < chances(rng, 1 - loss / accuracy, correlation))]
    before = rng.beta(2 * min(accuracy, 0.99), 2 * (1 - min(accuracy, 0.99)), shape)
    if kind in ("a sampler", "jumps"):
        # Most probabilities don't move. A sampler's slips are independent, and each is scored right or wrong.
        struck = rng.random(shape) > chances(rng, 1 - loss, correlation * (kind == "jumps"))
        return [np.where(struck, 1, before), np.where(struck, 0, before)]
    noise = np.sqrt(correlation) * rng.normal(size=(MOST_GUIDES, 1)) + np.sqrt(1 - correlation) * rng.normal(size=shape)
    return [before, before - loss + 0.15 * noise]


def one_comparison(before: np.ndarray, after: np.ndarray) -> tuple[str, int]:
    guides = []
    for old, new in zip(before.tolist(), after.tolist(), strict=True):
        guides.append(Paired.of(list(zip(old, new, strict=True))))
        if (verdict := sequential_test(guides, RunSpec.margin).verdict) != "undecided":
            break
    return verdict, len(guides)


def error_rates(kind: str, accuracy: float, correlation: float, draws: int) -> tuple[float, float, float]:
    """The shares of equal candidates that fail and of harmed ones that pass, and the guides that an equal one takes."""
    rng = np.random.default_rng(0)
    equal, harmed = (
        [one_comparison(*scores(rng, kind, accuracy, loss, correlation)) for _ in range(draws)]
        for loss in (0, RunSpec.margin)
    )
    fails, passes = (Counter(verdict for verdict, _ in found) for found in (equal, harmed))
    return fails["worse"] / draws, passes["no worse"] / draws, median(count for _, count in equal)


def run() -> Iterator[Figure]:
    for kind in ("the same model", "unrelated models", "probabilities", "a sampler", "jumps"):
        fails, passes, guides = zip(
            *(error_rates(kind, *case, 600) for case in product(ACCURACIES, CORRELATIONS)), strict=True
        )
        yield Figure(f"simulated, {kind}: an equal candidate fails, at worst", 100 * max(fails), "%", at_most=5)
        yield Figure(f"simulated, {kind}: one worse by the margin passes, at worst", 100 * max(passes), "%", at_most=5)
        yield Figure(
            f"simulated, {kind}: guides for an equal candidate, at least", min(guides), f"(at most {max(guides):g})"
        )
