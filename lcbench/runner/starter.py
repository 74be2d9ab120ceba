"""What runs when no model is named: minutes on two cores, with a result worth seeing."""

from collections.abc import Sequence
from typing import Any

from lcbench.terminal import note

STARTER_MODEL = "smollm2-360m"
_OPTIONS: dict[str, dict[str, Any]] = {
    # This model never reaches 90%, and loses its place in a list of ten questions.
    "sweep": {"cards": (10, 20, 40), "ask": "separately", "relative_target": 0.85},
    # The budget is tight enough that trim and compact must drop something.
    "memory": {"trials": 1, "messages": (10, 40), "history_tokens": 800},
}


def with_starter(command: str, models: Sequence[str], given: dict[str, Any]) -> tuple[tuple[str, ...], dict[str, Any]]:
    """With no model named: the embedded one, and settings that suit it wherever the user gave none."""
    if models:
        return tuple(models), given
    note(
        f"{STARTER_MODEL} is a very small model that runs anywhere, so expect low scores. "
        f"To test your own: make {command} MODEL=gemma3:4b (or lcbench {command} gemma3:4b)."
    )
    defaults = dict(_OPTIONS[command])
    if "target" in given:
        defaults.pop("relative_target", None)
    return (STARTER_MODEL,), defaults | given
