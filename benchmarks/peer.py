"""Answers a second, against tool-eval-bench's needle grid on the same Ollama. That program must be on the PATH."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir

import lcbench
from benchmarks.figure import Figure
from lcbench.models.embedded import private_ollama

MODEL = "granite-4.0-350m"
# Its lengths run from 1,024 tokens to what the context leaves beside its own prompt.
TOKENS, ITS_PROMPT, DEPTHS = (1024, 2048), 2048, 5


def run() -> Iterator[Figure]:
    with private_ollama(MODEL) as url, tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        name = f"ollama/{MODEL},url={url}"
        lcbench.sweep(name, cards=1, lookups=1, trials=1, tasks="lookup", reply="plain")  # This loads the model.
        grid = f"--needle-only --needle-lengths 2 --needle-depths {DEPTHS} --context-size {TOKENS[1] + ITS_PROMPT}"
        started = time.perf_counter()
        command = ["tool-eval-bench", "--base-url", f"{url}/v1", "--model", MODEL, "--api-key", "none", "--no-live"]
        subprocess.run([*command, *grid.split()], check=True)
        theirs = DEPTHS * len(TOKENS) / (time.perf_counter() - started)
        started = time.perf_counter()
        swept = lcbench.sweep(name, tokens=TOKENS, tasks="lookup", reply="plain", ask="separately")
        ours = len(swept.answers) / (time.perf_counter() - started)
    yield Figure("tool-eval-bench", theirs, "answers a second")
    yield Figure(f"lcbench, over {len(swept.answers)} answers", ours, "answers a second")
    yield Figure("lcbench against tool-eval-bench", ours / theirs, "times", at_least=10)
