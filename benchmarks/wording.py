"""Does the default way of asking find what a real model can do, and is it chosen quickly?

Every wording is asked about a guide before the next guide is sent, so that the server reads each guide once.
"""

import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import chdir, closing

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
MOST_SECONDS = {"granite-4.0-350m": 334 / 3}  # a third of what bc0f8c0 took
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
        chosen, seconds = _chosen_by_the_control(name)
        yield Figure(f"{name}, 50 answers with the choice of wording", seconds, "s", at_most=MOST_SECONDS.get(name))
        with private_ollama(name) as url, closing(Ollama(name, ModelOptions(), url)) as model:
            default = (chosen, None)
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


def _chosen_by_the_control(name: str) -> tuple[PromptFormat, float]:
    """And the seconds of a sweep of 50 answers that has to choose it."""
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        started = time.perf_counter()
        asking = lcbench.sweep(name, cards=10, tasks="lookup", trials=5).summary["runs"][0]["asking"]
    return PromptFormat(asking["reply"], asking["ask"]), time.perf_counter() - started


def _ask(model: Ollama, prompt_format: PromptFormat, question: str | None, cards: int, trial: int) -> Tally:
    (requests,) = Sweep(spec_of(tasks=("lookup",), question=question)).requests(cards, trial, prompt_format)
    marks = []
    for request in requests:
        reply = model.send(request.prompt, Call(request.reply_tokens, window=4096, sampling=NO_PENALTIES))
        readings = TASKS["lookup"].read(reply.text, request.questions, cut_off=reply.finish == "length")
        marks += [reading.value == asked.truth for reading, asked in zip(readings, request.questions, strict=True)]
    return sum(marks), len(marks)
