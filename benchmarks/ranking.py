"""How much weight recency should have in recall. It is chosen here, on other data than LoCoMo, which we report.

REALTALK names the `data` folder of github.com/danny911kr/REALTALK (Lee et al., 2025).
"""

import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import chdir
from datetime import datetime
from pathlib import Path
from statistics import fmean

import numpy as np

import lcbench
from benchmarks.figure import Figure
from lcbench.conversation.ranking import Weights, best, scores
from lcbench.models.base import ModelOptions
from lcbench.models.minilm import MiniLM

RECENCY, TOP = (0, 0.1, 0.25, 0.5), 4


def on_realtalk(folder: Path) -> dict[float, list[float]]:
    embedder, recalls = MiniLM("minilm", ModelOptions()), defaultdict(list)
    for path in sorted(folder.glob("Chat_*.json")):
        chat = json.loads(path.read_bytes())
        turns = [turn for key in chat if key.removeprefix("session_").isdigit() for turn in chat[key]]
        names = np.array([turn["dia_id"] for turn in turns])
        times = np.array([datetime.strptime(turn["date_time"], "%d.%m.%Y, %H:%M:%S").timestamp() for turn in turns])
        vectors = np.array(embedder.embed([f"{turn['speaker']}: {turn['clean_text']}" for turn in turns])[0])
        for asked, query in zip(chat["qa"], embedder.embed([one["question"] for one in chat["qa"]])[0], strict=True):
            for recency in RECENCY if (evidence := set(asked["evidence"]) & set(names)) else ():
                score = scores(times, np.ones(len(turns)), vectors @ query, Weights(recency, 0, 2))
                sent = names[best(score, np.ones(len(turns), bool), TOP)]
                recalls[recency].append(len(evidence & set(sent)) / len(evidence))
    return recalls


def on_our_scenarios(recency: float) -> float:
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        found = lcbench.memory("no-model", strategy="memory", messages=200, trials=5, weights=(recency, 0.5, 2))
    return found.summary["runs"][0]["conversation"]["evidence"][0]["recall"]["all"]


def run() -> Iterator[Figure]:
    for recency in RECENCY:
        yield Figure(f"recency {recency}, built-in scenarios", 100 * on_our_scenarios(recency), "%")
    for recency, recalls in on_realtalk(Path(os.environ["REALTALK"])).items() if "REALTALK" in os.environ else ():
        yield Figure(f"recency {recency}, REALTALK's {len(recalls)} questions", 100 * fmean(recalls), "%")
