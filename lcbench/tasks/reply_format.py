"""The sentence that tells a model how to reply, and the schema that holds it to that.

A model that is offered null may take it for every question, so it is only offered where it can be the right answer.
"""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

from lcbench.common.files import GENERATORS, read_data
from lcbench.parsing import AnswerKind, canonical
from lcbench.sources.wording import Wording, fill
from lcbench.tasks.base import Question

Schema = dict[str, Any]

_JSON_TYPES = {"months": "integer", "number": "number", "date": "string", "text": "string", "ids": "array"}


def as_json(
    questions: Sequence[Question], wording: Wording, placeholder: str, listed_as: AnswerKind | None
) -> tuple[str, Schema]:
    """With `listed_as`, the schema is the same for every question about a guide, so that a prompt cache survives."""
    offers_null = questions[0].may_abstain
    usual = sentences_in(wording.language)
    sentence = wording.reply or usual["json"]
    if offers_null:
        sentence = wording.reply_or_null or f"{sentence} {usual['null']}"
    keys = [json.dumps(question.key, ensure_ascii=False) for question in questions]
    if listed_as:
        form = f'{{"answers": [{{"id": {keys[0]}, "value": {placeholder}}}{", ..." if len(keys) > 1 else ""}]}}'
        types = ["array"] if questions[0].kind.type == "ids" else [_JSON_TYPES[listed_as.type], "integer"]
        answer = strict_object({"id": {"type": "string"}, "value": _any_of(types, offers_null)})
        schema = strict_object({"answers": {"type": "array", "items": answer}})
    else:
        form = "{" + ", ".join(f"{key}: {placeholder}" for key in keys[:2]) + (", ...}" if len(keys) > 2 else "}")
        # With one member for each question, a model that is held to the schema can't skip or invent a key.
        schema = strict_object({question.key: _any_of([_json_type(question)], offers_null) for question in questions})
    return fill(sentence, {"form": form}), schema


def only_the_truth(questions: Sequence[Question]) -> Schema:
    """Ollama and llama.cpp report probabilities from before the schema, so this shows how likely the truth was."""
    return strict_object({one.key: {"type": _json_type(one), "enum": [_json_truth(one)]} for one in questions})


def _json_truth(question: Question) -> object:
    """Text stays as the guide spells it. A number loses its unit, as it does in a reply."""
    truth = question.truth if question.kind.type == "text" else canonical(question.truth or "", question.kind)
    return truth if _json_type(question) == "string" else json.loads(truth or "null")


def as_text(questions: Sequence[Question], wording: Wording, placeholder: str) -> str:
    """A single lookup gets a sentence. Elsewhere, a sentence would hold IDs and numbers that aren't the answer."""
    first, sentences = questions[0], sentences_in(wording.language)
    if first.is_count:
        instruction = sentences["number"]
    elif first.kind.type == "ids":  # after "ID:", a small model copies that product's card
        instruction = sentences["ids"]
    elif len(questions) > 1 or first.text or len(first.needs) > 1:
        form = f"{first.key}: " + placeholder.strip('"[]')
        instruction = fill(sentences["lines" if len(questions) > 1 else "line"], {"form": form})
    else:
        instruction = sentences["sentence"]
    return f"{instruction} {sentences['unknown']}" if first.may_abstain else instruction


@cache
def sentences_in(language: str) -> dict[str, str]:
    return dict(read_data(GENERATORS / "replies.toml")[language])


def _json_type(question: Question) -> str:
    return "integer" if question.is_count else _JSON_TYPES[question.kind.type]


def _any_of(types: Sequence[str], or_null: bool) -> Schema:
    options: list[Schema] = [
        {"type": name, **({"items": {"type": "string"}} if name == "array" else {})}
        for name in dict.fromkeys([*types, "null"] if or_null else types)
    ]
    return {"anyOf": options} if len(options) > 1 else options[0]


def strict_object(members: Schema) -> Schema:
    return {"type": "object", "properties": members, "required": list(members), "additionalProperties": False}
