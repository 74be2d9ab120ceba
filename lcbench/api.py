"""The Python interface."""

import os
from collections.abc import Iterable
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lcbench.analysis.findings import Findings
from lcbench.analysis.gate import enforce
from lcbench.experiments.defaults import with_starter
from lcbench.experiments.sweep import Sweep
from lcbench.report.publish import publish
from lcbench.report.summary import answers_of, summary_of
from lcbench.results import load_findings
from lcbench.runner.run import run_models
from lcbench.settings import Settings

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
    return Run(load_findings(Path(path)))


def sweep(model: str | None = None, *, out: str | os.PathLike[str] | None = None, **options: Any) -> Run:
    """Do what `lcbench sweep` does. Options have the names of its flags: `cards=[25, 100], num_ctx="server"`.

    Raises `LcbenchError` on bad input, and when the run stops early. The same call then resumes it.
    """
    if unknown := set(options) - {field.name for field in fields(Settings)}:
        raise TypeError(f"sweep() got an unexpected keyword argument {min(unknown)!r}")
    options = {name: _as_setting(name, value) for name, value in options.items() if value is not None}
    folder = Path(out) if out else None
    models, options = with_starter("sweep", [] if model is None else [model], options, folder)
    (sitting,) = run_models(models, Sweep(Settings(**options)), folder)
    findings = load_findings(sitting.path)
    publish([findings])
    if sitting.stop:
        raise sitting.stop
    enforce([findings], options.get("require_cards"), options.get("require_tokens"))
    return Run(findings)


def _as_setting(name: str, value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if name not in ("cards", "tasks", "strategy"):
        return value
    items = value.split(",") if isinstance(value, str) else value if isinstance(value, Iterable) else [value]
    # NumPy's integers, and digits from a string, are as good as Python's own.
    return tuple(int(item) if name == "cards" and str(item).strip().isdigit() else item for item in items)
