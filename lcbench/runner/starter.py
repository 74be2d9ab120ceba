"""What runs when no model is named: about five minutes on two cores, with a curve worth seeing."""

from typing import Any

STARTER_MODEL = "smollm2-360m"
STARTER_NOTE = (
    f"{STARTER_MODEL} is a very small model that runs anywhere, so expect low scores. "
    "To test your own: make sweep MODEL=gemma3:4b (or lcbench sweep gemma3:4b)."
)


def starter_options(given: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The embedded model, with settings that suit it wherever the user gave none."""
    # This model never reaches 90%, and loses its place in a list of ten questions.
    defaults: dict[str, Any] = {"cards": (10, 20, 40), "ask": "separately"}
    if "target" not in given:
        defaults["relative_target"] = 0.85
    return STARTER_MODEL, defaults | given
