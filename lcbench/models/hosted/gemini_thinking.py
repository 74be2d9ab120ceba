"""What `--thinking` means for each Gemini model. The API reports whether a model thinks, but not its levels."""

import re
from typing import Any

from lcbench.models.base import Thinking
from lcbench.terminal import warn

_NEVER_THINKS = re.compile(r"gemini-(1|2\.0)|embedding")
_TAKES_MINIMAL = re.compile(r"gemini-3(\.[1-6])?-flash")
_BUDGETS = {"off": 0, "low": 1024, "medium": 4096, "high": 8192}
_LEAST_PRO_BUDGET = 128


def thinking_config(name: str, level: Thinking, can_think: bool | None) -> tuple[dict[str, Any], bool]:
    """The request's thinking_config, and whether the model will think. `can_think` is None if it is not reported."""
    if can_think is False or (can_think is None and _NEVER_THINKS.search(name)):
        return {}, False
    if level == "default":
        return {}, "gemini-2.5-flash-lite" not in name
    if level == "off" and "gemini-2.5-flash" not in name:
        warn(f"{name} can't turn thinking off, so it runs at its lowest level.")
        if "gemini-2.5" in name:
            return {"thinking_budget": _LEAST_PRO_BUDGET}, True
        return {"thinking_level": "MINIMAL" if _TAKES_MINIMAL.search(name) else "LOW"}, True
    if "gemini-2.5" in name:
        return {"thinking_budget": _BUDGETS[level]}, level != "off"
    return {"thinking_level": level.upper()}, True
