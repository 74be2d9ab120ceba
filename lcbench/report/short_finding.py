"""What a run found, in a few words. It works from `summary.json`, and so needs no statistics."""

from collections.abc import Mapping, Sequence
from typing import Any

from lcbench.settings import DEFAULT_TARGET

Json = Mapping[str, Any]

# What stopped a larger guide, where it was not the model's accuracy.
_OBSTACLES = {
    "window": "the window is too small",
    "memory": "the server runs out of memory",
    "output": "replies run out of tokens",
    "unreadable": "replies can't be read",
    "unknown": "the server may have lost text",
}


def short_finding(summary: Json) -> str:
    (about,) = summary["runs"]
    if "conversation" in about:
        return _of_conversations(about["conversation"]["strategies"])
    judged = [curve for curve in summary["curves"] if curve["effective"]]
    if not judged:
        return "too few answers to say" if any(curve["points"] for curve in summary["curves"]) else "no answers"
    return "; ".join(map(_of_curve, judged)) + _target(judged[0])


def _of_curve(curve: Json) -> str:
    effective, whole_guide = curve["effective"], curve["strategy"] == "full"
    subject = (
        curve["task"] if whole_guide else f"{curve['task']} with {curve['strategy']}".replace("retrieve", "retrieval")
    )
    limit, next_cards = effective["limited_by"], effective["next_cards"]
    if effective["cards"] is None:
        if limit in _OBSTACLES:
            return f"{subject} fails at {next_cards:,} cards, where {_OBSTACLES[limit]}"
        return f"{subject} not {'yet shown to be ' * bool(effective.get('within_noise'))}reliable at any size tested"
    # The tokens of a prompt that holds only a part of the guide say nothing of its size.
    details = [f"{effective['tokens']:,} tokens"] if whole_guide else []
    details += [] if effective["confirmed"] else ["not confirmed"]
    size = f"{effective['cards']:,} cards" + (f" ({', '.join(details)})" if details else "")
    if limit in ("untested", "budget"):
        return f"{subject} never failed up to {size}"
    holds = "keeps its score" if curve["relative_target"] else "reliable"
    if limit in _OBSTACLES:
        return f"{subject} {holds} to {size}, then {_OBSTACLES[limit]}"
    return f"{subject} {holds} to {'at least ' if effective.get('within_noise') else ''}{size}"


def _target(curve: Json) -> str:
    """Any target but the usual one changes what "reliable" means, so it is named."""
    if share := curve["relative_target"]:
        return f"; the target is {100 * share:g}% of its short-guide score"
    return "" if curve["target"] in (None, DEFAULT_TARGET) else f"; the target is {100 * curve['target']:g}%"


def _of_conversations(scores: Sequence[Json]) -> str:
    """The longest history tells the strategies apart best."""
    asked = [score for score in scores if score["asked"]]
    if not asked:
        return "no answers"
    longest = max(score["messages"] for score in asked)
    results = [f"{s['strategy']} {s['passed']:,} of {s['asked']:,}" for s in asked if s["messages"] == longest]
    return f"right answers after {longest:,} messages: {', '.join(results)}"
