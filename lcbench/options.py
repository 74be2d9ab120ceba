"""Between a `RunSpec` and its other forms: what users type or pass, `run.json`, and the words of a command."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from lcbench.common.errors import InputError
from lcbench.common.redaction import without_credentials
from lcbench.spec import ALL, GUIDE_COMMANDS, SUBJECTS, Option, RunSpec, flag
from lcbench.tasks import TASKS

_WHY_NOT = {"limit": "chooses its own sizes and trials", "compare": "asks until its verdict is known"}
_EXCLUSIVE = (("target", "relative_target"), ("guide_cards", "guide_tokens"))


@dataclass(frozen=True)
class Parameter:
    """An option as one command takes it."""

    subject: str
    hint: Any
    default: Any
    option: Option

    @property
    def is_list(self) -> bool:
        return any(get_origin(hint) is tuple for hint in (self.hint, *get_args(self.hint)))

    @property
    def choices(self) -> list[str]:
        hints = (self.hint, *get_args(self.hint))
        return [word for hint in hints if get_origin(hint) is Literal for word in get_args(hint)]


def parameters(command: str) -> dict[str, Parameter]:
    return {name: parameter for name, commands, parameter in _declared(command) if command in commands.split()}


def _declared(command: str) -> Iterator[tuple[str, str, Parameter]]:
    defaults = RunSpec.default(command)
    for subject in SUBJECTS:
        title, commands = subject.SUBJECT
        for name, annotation in subject.__annotations__.items():
            if name != "SUBJECT":
                hint, option = get_args(annotation)
                yield name, option.commands or commands, Parameter(title, hint, getattr(defaults, name), option)
    for name, task in TASKS.items():
        for own in task.options:
            option = Option("N", own.help, own.rule, (name,))
            yield own.name, GUIDE_COMMANDS, Parameter("Questions", int, own.default, option)


def spec_of(command: str = "sweep", /, **given: Any) -> RunSpec:
    """From options that are named as the flags are. One that is None takes its default."""
    taken, values = parameters(command), {}
    for name, value in given.items():
        if name not in taken and name not in {declared for declared, _, _ in _declared(command)}:
            raise TypeError(f"got an unexpected keyword argument {name!r}")
        if value is None:
            continue
        if name not in taken:
            reason = _WHY_NOT.get(command, "has no use for it")
            raise InputError(f"{flag(name)} doesn't apply, because {command} {reason}. Leave it out.")
        values[name] = checked(name, value, taken[name])
    for one, other in _EXCLUSIVE:
        if values.keys() >= {one, other}:
            raise InputError(f"{flag(one)} and {flag(other)} exclude each other. Give one of them.")
    return changed(RunSpec.default(command), values)


def changed(spec: RunSpec, values: Mapping[str, Any]) -> RunSpec:
    own = {name: value for name, value in values.items() if name in vars(spec)}
    of_tasks = {name: value for name, value in values.items() if name not in own}
    return replace(spec, **own, task_options={**spec.task_options, **of_tasks})


def values_of(spec: RunSpec) -> dict[str, Any]:
    """Every option that its command takes."""
    given = vars(spec) | dict(spec.task_options)
    return {name: given.get(name, parameter.default) for name, parameter in parameters(spec.command).items()}


def stored(spec: RunSpec) -> dict[str, Any]:
    """Without one-off switches, credentials, and the paths of the user's machine."""
    taken, kept = parameters(spec.command), {}
    for name, value in values_of(spec).items():
        kind = taken[name].option.kind
        if value and kind == "model":
            value = without_credentials(value)
        elif value and (kind == "file" or (name == "system" and value.startswith("@"))):
            value = "@" * (kind is None) + Path(value.removeprefix("@" * (kind is None))).name
        if kind != "one-off":
            kept[name] = value
    return {"command": spec.command} | kept


def paths_of(spec: RunSpec) -> dict[str, Any]:
    """The options that `stored` shortens to a file's name, as the user gave them."""
    files = [name for name, parameter in parameters(spec.command).items() if parameter.option.kind == "file"]
    return {name: value for name in (*files, "system") if (value := getattr(spec, name))}


def decisive(spec: RunSpec, asked: Collection[str]) -> dict[str, Any]:
    """The stored options that change the answers of these tasks and strategies."""
    kinds = {*ALL, *(name.partition("/")[0] for name in asked)}
    values = stored(spec)
    return {name: values[name] for name, taken in parameters(spec.command).items() if kinds & {*taken.option.changes}}


def warn_of_idle_options(spec: RunSpec) -> None:
    """Of those that only change tasks or strategies which this command leaves out."""
    in_use = decisive(spec, [*(spec.tasks or ()), *(spec.strategy or ())])
    for name, parameter in parameters(spec.command).items():
        if parameter.option.changes and name not in in_use:
            users = [user for user in parameter.option.changes if user != "python"]
            spec.warn_of_unused(f"without {' or '.join(users)}", name)


def words_of(name: str, value: object) -> list[str]:
    """One option on a command line."""
    if isinstance(value, bool):
        return [flag(name if value else f"no_{name}")]
    return [flag(name), ",".join(map(str, value)) if isinstance(value, tuple) else str(value)]


def checked(name: str, given: Any, parameter: Parameter) -> Any:
    option, value = parameter.option, given
    if parameter.is_list:
        items = given.split(",") if isinstance(given, str) else given if isinstance(given, Iterable) else [given]
        if not (value := tuple(_item(item) for item in items if not isinstance(item, str) or item.strip())):
            raise InputError(f"{flag(name)} is empty. Give at least one value.")
    if option.kind == "tokens":
        value = tuple(map(_in_tokens, value)) if parameter.is_list else _in_tokens(value)
    choices = parameter.choices and f"Choose from: {', '.join(parameter.choices)}"
    fix = option.rule.fix if option.rule else choices or ""
    value = convert(name, value.lower() if choices and isinstance(value, str) else value, parameter.hint, fix, given)
    if option.rule and not option.rule.allows(value):
        raise InputError(f"{flag(name)} is {given}. {fix}.")
    return value


def convert(name: str, value: Any, hint: Any, fix: str = "", given: object = None) -> Any:
    """Python callers pass NumPy numbers, paths and strings. What is unambiguous is accepted."""
    if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
        raise InputError(f"{flag(name)} is not valid UTF-8. Type it again, or rename the file.")
    # A switch takes no words, so that yes="no" can't agree to pay. Nor does True count as a number.
    if (hint is bool) != (type(value).__name__ == "bool"):
        fix = "Give True or False" if hint is bool else "It is not a switch"
    else:
        try:
            return _adapter(hint).validate_python(_plain(value))
        except ValidationError as error:
            fix = fix or error.errors()[0]["msg"]
    raise InputError(f"{flag(name)} is {given or value!r}. {fix}.")


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return int(value) if isinstance(value, Integral) and not isinstance(value, bool) else value


def _item(item: Any) -> Any:
    if not isinstance(item, str):
        return _plain(item)
    if re.fullmatch(r"0\d+", item := item.strip()):
        return None  # "3,000" would be 3 and 0
    # The user's own code has a path, whose case matters.
    return item if item.startswith(("python/", "python=")) else item.lower()


def _in_tokens(size: object) -> object:
    """Windows are advertised in units of 1,024."""
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([km])", str(size).lower())
    return int(float(found[1]) * 1024 ** (1 + (found[2] == "m"))) if found else size


_adapter = cache(TypeAdapter[Any])
