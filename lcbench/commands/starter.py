"""What runs when no model is named: minutes on two cores, with a result worth seeing."""

from collections.abc import Sequence
from typing import Any, TypeVar

from lcbench.common.terminal import note
from lcbench.options import spec_of
from lcbench.spec import RunSpec

Name = TypeVar("Name")

STARTER_MODEL = "granite-4.0-350m"
_OPTIONS: dict[str, dict[str, Any]] = {
    # This model never reaches 90%. The control would choose this way of asking, and take minutes to do it.
    "sweep": {"cards": (10, 25, 70), "ask": "separately", "reply": "plain", "relative_target": 0.85},
    # The budget is tight enough that trim and compact must drop something.
    "memory": {"trials": 1, "messages": (10, 40), "history_tokens": 800},
}


def with_starter(command: str, models: Sequence[Name], given: dict[str, Any]) -> tuple[Sequence[Name | str], RunSpec]:
    """With no model named: the embedded one, and options that suit it wherever the user gave none."""
    spec = spec_of(command, **given)
    if models:
        return models, spec
    note(
        f"{STARTER_MODEL} is a very small model that runs anywhere, so expect low scores. "
        f"To test your own: make {command} MODEL=gemma3:4b (or lcbench {command} gemma3:4b)."
    )
    replaced = {"relative_target": spec.target, "cards": spec.tokens}
    usual = {name: value for name, value in _OPTIONS[command].items() if not (given.get(name) or replaced.get(name))}
    return [STARTER_MODEL], spec_of(command, **given | usual)
