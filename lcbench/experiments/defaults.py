"""What runs when no model is named: minutes on two cores, with a result worth seeing."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from lcbench.ledger.folder import RunFolder
from lcbench.terminal import note

Name = TypeVar("Name")

STARTER_MODEL = "granite-4.0-350m"
_OPTIONS: dict[str, dict[str, Any]] = {
    # This model never reaches 90%. The control would choose this way of asking, and take minutes to do it.
    "sweep": {"cards": (10, 25, 70), "ask": "separately", "reply": "plain", "relative_target": 0.85},
    # The budget is tight enough that trim and compact must drop something.
    "memory": {"trials": 1, "messages": (10, 40), "history_tokens": 800},
}
# The first release started with this model, and `--out` still resumes its runs.
_EARLIER_MODEL = "smollm2-360m"
_EARLIER_OPTIONS = _OPTIONS | {"sweep": {"cards": (10, 20, 40), "ask": "separately", "relative_target": 0.85}}


def with_starter(
    command: str, models: Sequence[Name], given: dict[str, Any], out: Path | None
) -> tuple[tuple[Name | str, ...], dict[str, Any]]:
    """With no model named: the embedded one, and settings that suit it wherever the user gave none."""
    if models:
        return tuple(models), given
    model, defaults = STARTER_MODEL, dict(_OPTIONS[command])
    if out and not given.get("fresh") and (run := RunFolder(out)).exists() and run.manifest().model == _EARLIER_MODEL:
        model, defaults = _EARLIER_MODEL, dict(_EARLIER_OPTIONS[command])
    note(
        f"{model} is a very small model that runs anywhere, so expect low scores. "
        f"To test your own: make {command} MODEL=gemma3:4b (or lcbench {command} gemma3:4b)."
    )
    if "target" in given:
        defaults.pop("relative_target", None)
    if "tokens" in given:
        defaults.pop("cards", None)
    return (model,), defaults | given
