"""How often does `compare` err, with its stopping rule in force? Every figure here is simulated."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from benchmarks.figure import Figure
from lcbench.experiments.compare import MOST_GUIDES
from lcbench.spec import RunSpec
from lcbench.stats.sequential import PairedGains, judge, judge_part

SEED = 2026
DRAWS = 20_000  # of guides of one answer, and fewer of larger ones
ANSWERS, FLOOR = 10, 0.125
ACCURACIES = (1.0, 0.97, 0.9, 0.8, 0.6)
UNSURE = (0.6, 0.5, 0.4)
CORRELATIONS = (0.0, 0.1, 0.3)
LOSSES = ("the same model", "unrelated models", "probabilities", "a sampler", "jumps")
GARBLING = ("garbled guides", "garbled guides that look confident", "garbled guides among noisy ones")

# The baseline's and the candidate's score for each draw, guide and answer.
Scores = tuple[np.ndarray, np.ndarray]


def scores(
    rng: np.random.Generator, shape: tuple[int, ...], kind: str, accuracy: float, correlation: float, loss: float
) -> list[Scores]:
    """By right or wrong, and then by probability if the model of harm has probabilities."""
    guides = (*shape[:-1], 1)

    def happens(mean: float, correlation: float = correlation) -> np.ndarray:
        weight = 1 / (correlation or 1) - 1
        chance = rng.beta(mean * weight, (1 - mean) * weight, guides) if weight and 0 < mean < 1 else mean
        return rng.random(shape) < chance

    if kind == "unrelated models":
        return [(happens(accuracy), happens(accuracy - loss))]
    if kind == "the same model":  # the harm strikes some guides more than others
        right = happens(accuracy)
        return [(right, right & ~happens(loss / accuracy))]
    before = rng.beta(2 * min(accuracy, 0.99), 2 * (1 - min(accuracy, 0.99)), shape)
    luck = rng.random(shape)
    right = luck < before
    if kind == "a sampler":  # its slips are independent, and the probabilities don't show them
        return [(right, right & ~happens(loss / accuracy, 0)), (before, before)]
    if kind == "jumps":  # most probabilities don't move, and a few fall from 1 to 0
        struck = happens(loss)
        return [(right | struck, right & ~struck), (np.where(struck, 1, before), np.where(struck, 0, before))]
    noise = np.sqrt(correlation) * rng.normal(size=guides) + np.sqrt(1 - correlation) * rng.normal(size=shape)
    if kind == "probabilities":  # they all move a little, and no answer flips
        return [(right, right), (before, before - loss + 0.15 * noise)]
    # One guide in ten gets guesses, whatever that costs. Noise here keeps the mean, and stays between 0 and 1.
    garbled = rng.random(guides) < 0.1 * bool(loss)
    after = before + np.tanh(noise) * before * (1 - before) * kind.endswith("noisy ones") / 2
    answered = np.where(garbled, rng.random(shape) < FLOOR, luck < after)
    return [(right, answered), (before, after if kind.endswith("confident") else np.where(garbled, FLOOR, after))]


def comparisons(found: list[Scores], margin: float) -> tuple[float, float, float]:
    """The shares that pass and that fail, and the median of their guides. One that never stops ends at the last."""
    answers = np.full(MOST_GUIDES, found[0][0].shape[-1])
    headroom = found[0][0].sum(-1).cumsum(-1) / answers.cumsum() - FLOOR
    passes, fails, stops = judge(
        [PairedGains(answers, new.sum(-1) - old.sum(-1)) for old, new in found], margin, headroom
    )
    end = np.where(stops.any(-1), stops.argmax(-1), MOST_GUIDES - 1)
    draws = np.arange(len(end))
    return passes[draws, end].mean(), fails[draws, end].mean(), float(np.median(end + 1))


def error_rates(
    kind: str,
    accuracy: float,
    correlation: float,
    draws: int,
    *,
    answers: int = ANSWERS,
    margin: float = RunSpec.margin,
    seed: int = SEED,
) -> tuple[float, float, float]:
    """The shares of equal candidates that fail and of harmed ones that pass, and the guides that an equal one takes."""
    rng, shape = np.random.default_rng(seed), (draws, MOST_GUIDES, answers)
    equal, harmed = (comparisons(scores(rng, shape, kind, accuracy, correlation, loss), margin) for loss in (0, margin))
    return equal[1], harmed[0], equal[2]


def along_a_curve(kind: str, accuracy: float, loss: float, draws: int = 800, sizes: int = 9) -> tuple[float, float]:
    """The shares that pass and that fail, when only one of the sizes has the loss."""
    rng, margin = np.random.default_rng(SEED), RunSpec.margin
    parts = [scores(rng, (draws, MOST_GUIDES, ANSWERS), kind, accuracy, 0.1, loss * (not n)) for n in range(sizes)]
    gains = np.array([[new.sum(-1) - old.sum(-1) for old, new in part] for part in parts])
    answers = np.full(MOST_GUIDES, ANSWERS)
    passes, fails, stops = judge([PairedGains(sizes * answers, g) for g in gains.sum(0)], margin, accuracy - FLOOR)
    judged = np.array([judge_part([PairedGains(answers, g) for g in part], margin, sizes) for part in gains])
    harmed = judged[:, 1].any(0)
    passes, fails = passes & judged[:, 0].all(0) & ~harmed, fails | harmed
    stops = passes | (fails & stops) | harmed
    end = np.arange(draws), np.where(stops.any(-1), stops.argmax(-1), MOST_GUIDES - 1)
    return passes[end].mean(), fails[end].mean()


def run() -> Iterator[Figure]:
    for kind in LOSSES[:3]:
        equal, harmed = ([along_a_curve(kind, p, loss) for p in (0.97, 0.8)] for loss in (0, RunSpec.margin))
        name = f"simulated at nine sizes, {kind}"
        yield Figure(f"{name}: an equal candidate fails", 100 * max(fails for _, fails in equal), "%", at_most=5)
        yield Figure(f"{name}: an equal candidate passes, at least", 100 * min(passes for passes, _ in equal), "%")
        yield Figure(f"{name}: one that is harmed at one size passes", 100 * max(p for p, _ in harmed), "%", at_most=5)
    groups = {kind: [(kind, *case, ANSWERS) for case in product(ACCURACIES, CORRELATIONS)] for kind in LOSSES}
    for name, accuracies in (("", (1.0, 0.9, 0.8)), (", on an unsure baseline", UNSURE)):
        groups |= {kind + name: [(kind, accuracy, 0.3, ANSWERS) for accuracy in accuracies] for kind in GARBLING}
    groups["guides of one answer"] = list(product((*LOSSES, *GARBLING), (1.0, 0.8, 0.5), [0.0], [1]))
    for name, cases in groups.items():
        fails, passes, guides = zip(*(error_rates(*case, DRAWS // n, answers=n) for *case, n in cases), strict=True)
        yield Figure(f"simulated, {name}: an equal candidate fails, at worst", 100 * max(fails), "%", at_most=5)
        yield Figure(f"simulated, {name}: a harmed one passes, at worst", 100 * max(passes), "%", at_most=5)
        yield Figure(
            f"simulated, {name}: guides for an equal candidate, at least", min(guides), f"(at most {max(guides):g})"
        )
