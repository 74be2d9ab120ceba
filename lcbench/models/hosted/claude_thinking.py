"""What `--thinking` means for each Claude model."""

import re
from dataclasses import dataclass
from typing import Any

from lcbench.models.base import Thinking
from lcbench.models.http import dig
from lcbench.terminal import warn

_TYPES = ("adaptive", "enabled", "disabled", "between_tools")
_EFFORTS = ("low", "medium", "high")
_BUDGETS = {"low": 1024, "medium": 4096, "high": 8192}
_THINKS_ONLY_WHEN_ASKED = re.compile(r"claude-(3|[a-z]+-4)\b")


@dataclass(frozen=True)
class Accepted:
    types: tuple[str, ...]
    efforts: tuple[str, ...] = _EFFORTS


# These apply where the server doesn't describe its models. The first match counts, and newer models always think.
_KNOWN = {
    r"claude-haiku-5-5\b|claude-[a-z]+-4-[678]\b": Accepted(("adaptive", "disabled")),
    r"claude-sonnet-5-5\b": Accepted(("adaptive", "between_tools")),
    r"claude-[a-z]+-4\b": Accepted(("enabled", "disabled"), ()),
    r"": Accepted(("adaptive",)),
}


def accepted_by(name: str, capabilities: object) -> Accepted:
    if dig(capabilities, "thinking", "types") is None:
        return next(accepted for pattern, accepted in _KNOWN.items() if re.match(pattern, name))
    return Accepted(
        tuple(kind for kind in _TYPES if dig(capabilities, "thinking", "types", kind, "supported")),
        tuple(level for level in _EFFORTS if dig(capabilities, "effort", level, "supported")),
    )


def thinking_fields(name: str, level: Thinking, accepted: Accepted) -> tuple[dict[str, Any], bool]:
    """The request's fields, and whether the model will think."""
    if not {"adaptive", "enabled"} & set(accepted.types):
        return {}, False
    if level == "default":
        return {}, not _THINKS_ONLY_WHEN_ASKED.match(name)
    if level == "off":
        for kind in ("disabled", "between_tools"):
            if kind in accepted.types:
                return {"thinking": {"type": kind}}, False
        warn(f"{name} can't turn thinking off, so it runs at its lowest effort.")
        level = "low"
    if "adaptive" not in accepted.types:
        return {"thinking": {"type": "enabled", "budget_tokens": _BUDGETS[level]}}, True
    effort = {"output_config": {"effort": level}} if level in accepted.efforts else {}
    if not effort:
        warn(f"{name} has no {level} effort, so it chooses how much to think.")
    return {"thinking": {"type": "adaptive"}, **effort}, True
