"""The command that makes a run again."""

import re
import shlex
from dataclasses import replace

from lcbench.analysis.findings import Findings
from lcbench.deployment import PASSED_FUNCTION
from lcbench.report.naming import command_of
from lcbench.settings import Settings, Target, flag


def command_line(run: Findings, **changes: object) -> str:
    """With `changes` in place of the run's own settings."""
    if command_of(run) == "compare":  # one side alone is a sweep
        run = replace(run, manifest=replace(run.manifest, settings=_as_a_sweep(run)))
    defaults = Settings.of().flat()
    settings = dict(run.manifest.settings)
    if settings.get("cards"):  # an earlier command may have run the default sizes too
        settings["cards"] = sorted({*settings["cards"], *(request.record.cell.size for request in run.graded)})
        settings["tokens"] = None
    # A report may judge a run by another target than it was made with.
    target = (
        {"relative_target" if run.target.relative else "target": run.target.value} if run.target != Target() else {}
    )
    settings |= {"target": None, "relative_target": None} | target | changes
    command, model = str(settings.pop("command", "sweep")), run.manifest.key
    values = {name: tuple(value) if isinstance(value, list) else value for name, value in settings.items()}
    given = {name: value for name, value in values.items() if value is not None and value != defaults.get(name)}
    if model.startswith(PASSED_FUNCTION):
        function = model.removeprefix(PASSED_FUNCTION)
        arguments = [
            "your_function" if function == "lambda" else function,
            *(f"{name}={value!r}" for name, value in given.items()),
        ]
        return f"lcbench.{command}({', '.join(arguments)})"
    if "num_ctx" in changes:  # a trait would win over the flag
        model = re.sub(r",\s*num[_-]ctx\s*=[^,]*", "", model)
    options = [
        word for name, value in given.items() for word in _option(name, value, on_by_default=defaults.get(name) is True)
    ]
    words = [*options, "--", model] if model.startswith("-") else [model, *options]
    return shlex.join(["lcbench", command, *words])


def _as_a_sweep(run: Findings) -> dict[str, object]:
    cells = [request.record.cell for request in run.graded]
    own = {"cards": [cell.size for cell in cells], "trials": max((cell.trial for cell in cells), default=None)}
    return run.manifest.settings | own | {"command": "sweep", "margin": None, "max_cards": None}


def _option(name: str, value: object, *, on_by_default: bool) -> list[str]:
    if value is False:
        return [flag(f"no_{name}")] if on_by_default else []
    if value is True:
        return [flag(name)]
    return [flag(name), ",".join(map(str, value)) if isinstance(value, tuple) else str(value)]
