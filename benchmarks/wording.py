"""Does the default way of asking find what a real model can do, and how alike are the answers about one guide?

Every wording is asked about a guide before the next guide is sent, so that the server reads each guide once.
"""

import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import chdir, closing

import numpy as np
from scipy.stats import betabinom

import lcbench
from benchmarks.figure import Figure
from lcbench.experiments.sweep import Sweep
from lcbench.ledger.records import PromptFormat
from lcbench.models.base import Call, ModelOptions
from lcbench.models.embedded import private_ollama
from lcbench.models.ollama import NO_PENALTIES, Ollama
from lcbench.options import spec_of
from lcbench.stats import Tally
from lcbench.tasks import TASKS

MODELS = ("granite-4.0-350m", "smollm2-360m")
SIZES, GUIDES = (10, 25), 10
# Each is a way of asking, and a question of its own if it has one.
RIVALS = {
    "JSON or null": (PromptFormat("json-or-null", "separately"), None),
    "JSON": (PromptFormat("json", "separately"), None),
    "a bare question": (PromptFormat("plain", "separately"), "What is the warranty of product {id}?"),
}
TOGETHER = (PromptFormat("json", "together"), None)


def run() -> Iterator[Figure]:
    for name in MODELS:
        with private_ollama(name) as url, closing(Ollama(name, ModelOptions(), url)) as model:
            default = (_chosen_by_the_control(name, url), None)
            tallies: dict[tuple[object, int], list[Tally]] = defaultdict(list)
            for cards in SIZES:
                for trial in range(1, GUIDES + 1):
                    for way in dict.fromkeys([default, *RIVALS.values(), TOGETHER]):
                        tallies[way, cards].append(_ask(model, *way, cards, trial))
                scores = {
                    way: sum(right for right, _ in found) for (way, size), found in tallies.items() if size == cards
                }
                for label, way in (
                    *RIVALS.items(),
                    ("JSON, together", TOGETHER),
                    (f"default ({default[0].name})", default),
                ):
                    yield Figure(f"{name}, {cards} cards, {label}", scores[way], f"of {10 * GUIDES}")
                gap = max(scores[way] for way in RIVALS.values()) - scores[default]
                yield Figure(f"{name}, {cards} cards, default behind the best", gap, "points", at_most=10)
        for ask in ("separately", "together"):
            groups = [
                found
                for ((prompt_format, _), _), found in tallies.items()
                if prompt_format.ask == ask and prompt_format.reply == "json"
            ]
            likeliest, highest = correlation(groups)
            yield Figure(f"{name}, correlation within a guide, JSON {ask}", likeliest, f"(95% bound {highest:.2f})")


def _chosen_by_the_control(name: str, url: str) -> PromptFormat:
    os.environ["OLLAMA_HOST"] = url
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        prompt_format = lcbench.sweep(f"ollama/{name}", cards=10, tasks="count", trials=1).summary["runs"][0]["asking"]
    return PromptFormat(prompt_format["reply"], prompt_format["ask"])


def _ask(model: Ollama, prompt_format: PromptFormat, question: str | None, cards: int, trial: int) -> Tally:
    (requests,) = Sweep(spec_of(tasks=("lookup",), question=question)).requests(cards, trial, prompt_format)
    marks = []
    for request in requests:
        reply = model.send(request.prompt, Call(request.reply_tokens, window=4096, sampling=NO_PENALTIES))
        readings = TASKS["lookup"].read(reply.text, request.questions, cut_off=reply.finish == "length")
        marks += [reading.value == asked.truth for reading, asked in zip(readings, request.questions, strict=True)]
    return sum(marks), len(marks)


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
