"""What runs when no model is named: minutes on two cores, with a result worth seeing."""

from collections.abc import Sequence
from typing import Any, TypeVar

from lcbench.common.errors import InputError
from lcbench.common.terminal import note
from lcbench.conversation.experiment import Conversation
from lcbench.conversation.scenarios import Transcripts
from lcbench.conversation.scripts import load_script
from lcbench.models.base import NO_MODEL
from lcbench.options import spec_of
from lcbench.spec import RunSpec

Name = TypeVar("Name")

STARTER_MODEL = "granite-4.0-350m"
_OPTIONS: dict[str, dict[str, Any]] = {
    # This model misses even on short guides, so all the time goes to its curve. That is sharpest with many guides
    # and few questions at each size. The control would choose this way of asking, and the model's counts are guesses.
    "sweep": {
        "cards": (3, 5, 8, 12, 16, 21, 28, 36),
        "tasks": ("lookup",),
        "trials": 7,
        "lookups": 3,
        "ask": "separately",
        "reply": "plain",
    },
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
    # The trials and lookups are a design for those sizes.
    own_sizes, own_history = bool(spec.cards or spec.tokens or spec.questions), bool(spec.scenarios or spec.session)
    replaced = dict.fromkeys(("cards", "lookups", "tasks"), own_sizes) | {"trials": own_sizes or spec.is_gate}
    replaced |= dict.fromkeys(("messages", "history_tokens"), own_history)
    replaced |= dict.fromkeys(("ask", "reply"), bool(spec.questions))
    usual = {name: value for name, value in _OPTIONS[command].items() if not (given.get(name) or replaced.get(name))}
    return [STARTER_MODEL], spec_of(command, **given | usual)


def conversation_for(models: Sequence[Name], given: dict[str, Any]) -> tuple[Sequence[Name | str], Conversation]:
    """LoCoMo would keep the embedded model busy for days, so with no model named only its evidence is scored."""
    script = load_script(spec_of("memory", **given))
    named: Sequence[Name | str] = [NO_MODEL] if isinstance(script, Transcripts) and not models else models
    if NO_MODEL in named and len(named) > 1:
        raise InputError(f"A model's run has all that {NO_MODEL} would find. Leave out {NO_MODEL}.")
    names, spec = with_starter("memory", named, given)
    return names, Conversation(spec, script, has_model=NO_MODEL not in names)
