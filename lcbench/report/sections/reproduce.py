"""The command that makes a run again."""

import re
import shlex
from typing import Any

from lcbench.analysis.run import GradedRun
from lcbench.options import parameters, values_of, words_of
from lcbench.runner.deployment import PASSED_FUNCTION
from lcbench.spec import DEFAULT_TRIALS, Target


def command_line(run: GradedRun, **changes: Any) -> str:
    """With `changes` in place of the run's own options. Those that the command doesn't take are left out."""
    spec, cells = run.manifest.spec, [request.record.cell for request in run.graded]
    values: dict[str, Any] = values_of(spec) | {"command": spec.command, "target": None, "relative_target": None}
    if spec.command == "compare":  # one side alone is a sweep
        values |= {"command": "sweep", "trials": max((cell.trial for cell in cells), default=None)}
    if spec.cards or spec.command == "compare":  # an earlier command may have run the default sizes too
        values |= {"cards": sorted({*(spec.cards or ()), *(cell.size for cell in cells)}) or None, "tokens": None}
    if run.target != Target():  # a report may judge a run by another target than it was made with
        values["relative_target" if run.target.relative else "target"] = run.target.value
    values = {name: tuple(value) if isinstance(value, list) else value for name, value in (values | changes).items()}
    if values.get("trials") == DEFAULT_TRIALS and spec.command == "memory":
        del values["trials"]
    command, model = values["command"], run.manifest.name
    given = {
        name: value
        for name, taken in parameters(command).items()
        if (value := values.get(name)) not in (None, taken.default)
    }
    given |= {"out": changes["out"]} if "out" in changes else {}
    if model.startswith(PASSED_FUNCTION):
        function = model.removeprefix(PASSED_FUNCTION)
        arguments = (f"{name}={value!r}" for name, value in given.items())
        return f"lcbench.{command}({', '.join(['your_function' if function == 'lambda' else function, *arguments])})"
    if "num_ctx" in changes:  # a trait would win over the flag
        model = re.sub(r",\s*num[_-]ctx\s*=[^,]*", "", model)
    options = [word for name, value in given.items() for word in words_of(name, value)]
    return shlex.join(["lcbench", command, *([*options, "--", model] if model.startswith("-") else [model, *options])])
