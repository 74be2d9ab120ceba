"""Simulated agents that lose their rules, results or tools at a known length: is that named, and where to compact?"""

import tempfile
from collections.abc import Iterator
from contextlib import chdir

import lcbench
from benchmarks.figure import Figure
from lcbench.models.sim_agent import CHARACTERS_A_CARD

PARTS = {"rules": "the standing rule", "results": "the argument", "tools": "the choice of tool"}
POINTS = (45, 130, 600)
CURVES = {"a cliff": ("cliff", range(100, 104)), "a slope": ("forgetful", range(100, 102))}


def run() -> Iterator[Figure]:
    for words, (curve, seeds) in CURVES.items():
        named, near, beyond = [], [], []
        for loses, point, seed in ((loses, point, seed) for loses in PARTS for point in POINTS for seed in seeds):
            with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
                result = lcbench.limit(f"sim/{curve},point={point},loses={loses}", tasks="tool-call", seed=seed)
            (found,) = result.summary["curves"]
            # The imitation goes by the characters of its history, and has a token for every three and a half.
            truth = found["points"][0]["tokens"] + point * CHARACTERS_A_CARD / 3.5
            limit = found["effective"]["confirmed_tokens"] or 0
            named.append(f"What failed first was {PARTS[loses]}" in found["verdict"])
            near.append(truth / 2 <= limit <= truth)
            beyond.append(limit > truth)
        yield Figure(f"{words}: the right part is named", 100 * sum(named) / len(named), "%", at_least=90)
        yield Figure(f"{words}: N is within a factor of two below", 100 * sum(near) / len(near), "%", at_least=90)
        yield Figure(f"{words}: N is too large", 100 * sum(beyond) / len(beyond), "%", at_most=5)
