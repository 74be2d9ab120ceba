"""The Python interface."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from lcbench.analysis.gate import enforce
from lcbench.analysis.run import GradedRun
from lcbench.commands.choose import choose_among, policy_for
from lcbench.commands.compare import Side, compare_sides, failure_of
from lcbench.commands.report import prepare_report
from lcbench.commands.starter import conversation_for, with_starter
from lcbench.common.errors import InputError
from lcbench.experiments.sweep import Sweep
from lcbench.options import convert, spec_of
from lcbench.report.load import load_run
from lcbench.report.notebook import figure_of, fragment_of, view_of
from lcbench.report.publish import publish
from lcbench.report.summary import answers_of, summary_of
from lcbench.runner.deployment import Named
from lcbench.runner.policy import Policy
from lcbench.runner.run import run
from lcbench.spec import RunSpec

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

PathLike = str | os.PathLike[str]
Models = Named | list[Named] | tuple[Named, ...] | None


class Run:
    """A run folder, graded. `sweep`, `limit`, `memory` and `load` give one. A notebook shows its verdict and sizes."""

    def __init__(self, loaded: GradedRun) -> None:
        self._findings = loaded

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

    def plot(self) -> "Figure":
        """Accuracy against size, as a new figure that pyplot doesn't know of. Keep it with `.savefig(path)`."""
        return figure_of(self._findings)

    def __repr__(self) -> str:
        return f"<lcbench.Run {self.path}>"

    def _repr_html_(self) -> str:
        return view_of(self._findings)


@dataclass(frozen=True)
class Comparison:
    """What `compare` found."""

    verdict: Literal["no worse", "worse", "undecided"]
    exit_status: int  # what the command would end with: 0 for no worse, 1 for worse and 3 for undecided
    sentence: str  # the verdict in words
    path: Path  # the folder of compare.json, compare.md and compare.png
    summary: dict[str, Any] = field(repr=False)  # the contents of compare.json
    baseline: Run = field(repr=False)
    candidate: Run = field(repr=False)
    _html: str = field(repr=False)

    def _repr_html_(self) -> str:
        return self._html


def load(path: PathLike) -> Run:
    """Grade a run folder again, offline and without changing it."""
    return Run(load_run(_path("path", path)))


@overload
def sweep(model: Named | None = None, *, out: PathLike | None = None, **options: Any) -> Run: ...
@overload
def sweep(model: list[Named] | tuple[Named, ...], *, out: PathLike | None = None, **options: Any) -> list[Run]: ...
@overload
def sweep(model: Named, *others: Named, out: PathLike | None = None, **options: Any) -> list[Run]: ...
def sweep(model: Models = None, *others: Named, out: PathLike | None = None, **options: Any) -> Run | list[Run]:
    """Do what `lcbench sweep` does. Options have the names of its flags: `cards=[25, 100], num_ctx="server"`.

    `model` is a deployment's name, or your own function `(documents: list[str], question: str) -> str`.
    Several, one by one or in a list, give a list of runs.

    Raises `LcbenchError` on bad input, and when the run stops early. The same call then resumes it.
    """
    models, spec = with_starter("sweep", _listed(model, others), options)
    runs = _measure(models, Sweep(spec), _out(out))
    return runs if others or isinstance(model, list | tuple) else runs[0]


@overload
def memory(model: Named | None = None, *, out: PathLike | None = None, **options: Any) -> Run: ...
@overload
def memory(model: list[Named] | tuple[Named, ...], *, out: PathLike | None = None, **options: Any) -> list[Run]: ...
@overload
def memory(model: Named, *others: Named, out: PathLike | None = None, **options: Any) -> list[Run]: ...
def memory(model: Models = None, *others: Named, out: PathLike | None = None, **options: Any) -> Run | list[Run]:
    """Do what `lcbench memory` does: compare ways to carry a conversation.

    The models, the options and the errors are as for `sweep`. The scores are in `.summary["runs"][0]["conversation"]`.
    """
    runs = _measure(*conversation_for(_listed(model, others), options), _out(out))
    return runs if others or isinstance(model, list | tuple) else runs[0]


def limit(
    model: Named,
    *,
    max_cards: int | None = None,
    precision: float = RunSpec.precision,
    out: PathLike | None = None,
    **options: Any,
) -> Run:
    """Do what `lcbench limit` does: find the effective context with the fewest tokens.

    It tries guides of up to `max_cards`, and stops when it knows the answer within a factor of `precision`.
    The model, the other options and the errors are those of `sweep`.
    """
    return _measure([model], Sweep(spec_of("limit", max_cards=max_cards, precision=precision, **options)), _out(out))[0]


def choose(*models: Named, tokens: int | str, out: PathLike | None = None, **options: Any) -> dict[str, Any]:
    """Do what `lcbench choose` does, and return what it prints with `--json`. `["choice"]` is None if there is none."""
    return choose_among(*policy_for(models, options | {"tokens": tokens}), _out(out)).as_json()


def compare(
    baseline: Named | Run | PathLike,
    candidate: Named | Run | PathLike,
    *,
    margin: float = RunSpec.margin,
    max_cards: int | None = None,
    out: PathLike | None = None,
    **options: Any,
) -> Comparison:
    """Do what `lcbench compare` does: check that the candidate loses no more than `margin` against the baseline.

    Give two deployments (names or functions), or two runs (`Run`s or paths). Options have the names of the flags.

    "worse" and "undecided" are results, not errors. It raises `LcbenchError` on bad input, and when it stops
    before both sides were asked. The same call then resumes it.
    """
    spec = spec_of("compare", margin=margin, max_cards=max_cards, **options)
    compared, folder = compare_sides(_side("baseline", baseline), _side("candidate", candidate), spec, _out(out))
    failure = failure_of(compared)
    return Comparison(
        verdict=compared.change.verdict,
        exit_status=failure.exit_status if failure else 0,
        sentence=compared.sentence,
        path=folder,
        summary=compared.as_json(),
        baseline=Run(compared.baseline),
        candidate=Run(compared.candidate),
        _html=fragment_of(compared.blocks()),
    )


def report(
    *runs: Run | PathLike | Iterable[Run | PathLike],
    out: PathLike | None = None,
    guide_cards: int | None = None,
    guide_tokens: int | str | None = None,
    **options: Any,
) -> Path:
    """Do what `lcbench report` does, and return the path of `report.html`. The other files are beside it.

    Give `Run`s, run folders or folders that hold runs, one by one or in a list. Options have the names of the flags.

    Raises `LcbenchError` on bad input. A requirement that is not met raises it too, after the report is written.
    """
    given: list[object] = []
    for item in runs:
        given += item if isinstance(item, Iterable) and not isinstance(item, str) else [item]
    if not given:
        raise InputError("report was given no runs. Give a Run, or a folder such as runs/<name>.")
    spec = spec_of("report", guide_cards=guide_cards, guide_tokens=guide_tokens, **options)
    # Naming its run.json leaves out any other runs in a Run's folder.
    paths = [one.path / "run.json" if isinstance(one, Run) else _path("runs", one) for one in given]
    folder = (contents := prepare_report(paths, spec, _out(out))).write()
    enforce(contents.runs, spec.require_cards, spec.require_tokens, stored=True)
    return folder / "report.html"


def _listed(model: Models, others: Sequence[Named]) -> list[Named]:
    if isinstance(model, list | tuple) and not model:
        raise InputError("The list of models is empty. Name at least one.")
    return [*(model if isinstance(model, list | tuple) else [] if model is None else [model]), *others]


def _measure(models: Sequence[Named], policy: Policy, out: Path | None) -> list[Run]:
    paths, stop = run(models, policy, out)
    runs = list(map(load_run, paths))
    if runs:
        publish(runs)
    if stop and paths and not out and callable(models[0]):
        raise type(stop)(f"{stop} A function resumes only if you add out={str(paths[0])!r}.")
    if stop:
        raise stop
    enforce(runs, policy.spec.require_cards, policy.spec.require_tokens)
    return list(map(Run, runs))


def _side(name: str, given: Named | Run | PathLike) -> Side:
    if isinstance(given, Run):
        return given.path
    return _path(name, given) if isinstance(given, os.PathLike) else given


def _path(name: str, given: object) -> Path:
    return Path(convert(name, given, str))


def _out(out: PathLike | None) -> Path | None:
    return _path("out", out) if out else None
