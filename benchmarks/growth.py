"""Do real models score alike on guides that grew and on fresh ones, and how alike are the answers about one guide?"""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import chdir

import numpy as np
from scipy.stats import betabinom

import lcbench
from benchmarks.figure import Figure
from lcbench.models.embedded import private_ollama
from lcbench.stats import Tally
from tests.real import llama_server

MODELS = ("granite-4.0-350m", "smollm2-360m")
SIZES = (15, 30)
# The way of asking is the one that the control chooses for both models.
OPTIONS = {"tasks": "lookup", "trials": 4, "lookups": 15, "reply": "plain", "ask": "separately"}


def run() -> Iterator[Figure]:
    for model in MODELS:
        tallies: dict[object, list[Tally]] = defaultdict(list)
        for seed, server in ((0, "Ollama"), (2, "llama.cpp")):
            started = (
                private_ollama(model)
                if server == "Ollama"
                else llama_server("-c", "4096", "-np", "1", "--device", "none", model=model)
            )
            with started as url, tempfile.TemporaryDirectory() as scratch, chdir(scratch):
                name = f"ollama/{model},url={url}" if server == "Ollama" else f"openai/{model},url={url}/v1"
                grown = lcbench.sweep(name, cards=SIZES, seed=seed, **OPTIONS)
                fresh = lcbench.sweep(name, cards=SIZES[-1], seed=seed + 1, **OPTIONS)
                points = [one.summary["curves"][0]["points"][-1] for one in (grown, fresh)]
                for one in (grown, fresh):
                    for (cards, _), outcomes in one.answers.groupby(["cards", "trial"]).outcome:
                        tallies[cards].append((int(outcomes.eq("correct").sum()), len(outcomes)))
            for kind, point, other in zip(("grown", "fresh"), points, reversed(points), strict=True):
                bounds = 100 * other["low"], 100 * other["high"]
                yield Figure(f"{model}, {server}, {kind} guides", 100 * point["accuracy"], "%", *bounds)
                yield Figure(f"{model}, {server}, {kind} guides, read cold in", point["cold_seconds"], "s")
        likeliest, highest = correlation(list(tallies.values()))
        yield Figure(f"{model}, correlation within a guide", likeliest, f"(95% bound {highest:.2f})", at_most=0.05)


def correlation(groups: Sequence[Sequence[Tally]]) -> tuple[float, float]:
    """The likeliest beta-binomial correlation and its upper 95% bound. Each group of guides has its own accuracy."""
    grid = np.linspace(0.001, 0.6, 600)
    fit = np.zeros_like(grid)
    for group in groups:
        right, asked = np.array(group).T
        accuracy = (right.sum() + 0.5) / (asked.sum() + 1)
        weight = 1 / grid[:, None] - 1
        fit += betabinom.logpmf(right, asked, accuracy * weight, (1 - accuracy) * weight).sum(axis=1)
    return float(grid[fit.argmax()]), float(grid[fit >= fit.max() - 1.92].max())
