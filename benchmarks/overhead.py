"""A sweep on real Ollama against a bare HTTP loop over the same requests."""

import os
import tempfile
import time
from pathlib import Path

import httpx

from benchmarks.figure import Figure
from benchmarks.timing import seconds
from lcbench.experiments.sweep import Sweep
from lcbench.ledger.folder import RunFolder
from lcbench.models.base import Call, ModelOptions
from lcbench.models.embedded import private_ollama
from lcbench.models.ollama import Ollama
from lcbench.report.publish import publish
from lcbench.results import load_findings
from lcbench.runner.run import run as run_experiment
from lcbench.settings import Settings

MODEL = "smollm2-135m"


def bare_loop(url: str, folder: RunFolder) -> float:
    model = Ollama(MODEL, ModelOptions(), url)
    bodies = [
        model.body(folder.restore(record.prompt), Call(record.max_output, 0, record.evidence.window))
        for record in folder.records().values()
    ]
    with httpx.Client(base_url=url, timeout=600, trust_env=False) as client:
        return seconds(lambda: [client.post("/api/chat", json=body).raise_for_status() for body in bodies])


def run() -> list[Figure]:
    with tempfile.TemporaryDirectory() as scratch, private_ollama(MODEL) as url:
        os.environ["OLLAMA_HOST"] = url
        # The model is loaded before either clock starts.
        start_up = seconds(Ollama(MODEL, ModelOptions(), url).load)
        started = time.perf_counter()
        (path,), _ = run_experiment([f"ollama/{MODEL}"], Sweep(Settings.of(cards=(10, 25, 50))), Path(scratch, "run"))
        swept = time.perf_counter() - started
        bare = bare_loop(url, RunFolder(path))
        plotting = seconds(lambda: publish([load_findings(path)], Path(scratch, "plots")))
    return [
        Figure("bare loop", bare, "s"),
        Figure("sweep against the bare loop, calibration included", swept / bare, "times", at_most=1.05),
        Figure("start-up (loading the model)", start_up, "s"),
        Figure("grading and plotting", plotting, "s"),
    ]
