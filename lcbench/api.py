"""The Python interface."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lcbench.analysis.findings import Findings
from lcbench.analysis.gate import enforce
from lcbench.deployment import Named
from lcbench.experiments.defaults import with_starter
from lcbench.experiments.sweep import Sweep
from lcbench.report.publish import publish
from lcbench.report.summary import answers_of, summary_of
from lcbench.results import load_findings
from lcbench.runner.run import run
from lcbench.settings import Settings, convert

if TYPE_CHECKING:
    import pandas as pd


class Run:
    """A run folder, graded. Get one from `sweep` or `load`."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings

    @property
    def path(self) -> Path:
        return self._findings.folder.path

    @cached_property
    def answers(self) -> "pd.DataFrame":
        """One row per question, as in `answers.csv`."""
        return answers_of([self._findings])

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The contents of `summary.json`."""
        return summary_of([self._findings])

    def __repr__(self) -> str:
        return f"<lcbench.Run {self.path}>"


def load(path: str | os.PathLike[str]) -> Run:
    """Grade a run folder again, offline and without changing it."""
    return Run(load_findings(Path(convert("path", path, str))))


def sweep(model: Named | None = None, *, out: str | os.PathLike[str] | None = None, **options: Any) -> Run:
    """Do what `lcbench sweep` does. Options have the names of its flags: `cards=[25, 100], num_ctx="server"`.

    `model` is a deployment's name, or your own function `(documents: list[str], question: str) -> str`.

    Raises `LcbenchError` on bad input, and when the run stops early. The same call then resumes it.
    """
    folder = Path(convert("out", out, str)) if out else None
    given = {name: value for name, value in options.items() if value is not None}
    models, given = with_starter("sweep", [] if model is None else [model], given, folder)
    settings = Settings.of(**given)
    paths, stop = run(models, Sweep(settings), folder)
    runs = list(map(load_findings, paths))
    if runs:
        publish(runs)
    if stop:
        raise stop
    enforce(runs, settings.goal.require_cards, settings.goal.require_tokens)
    return Run(runs[0])
