"""The JSON that a model is asked to write, as an example and as a schema. Null abstains."""

import json
from collections.abc import Sequence
from typing import Any

from lcbench.reading import AnswerKind
from lcbench.tasks.base import Question

_JSON_TYPES = {"months": "integer", "number": "number", "date": "string", "text": "string"}


def keyed(questions: Sequence[Question], placeholder: str) -> tuple[str, dict[str, Any]]:
    """An object with one member per question, so that a constrained model can't skip or invent a key."""
    shown = [f"{json.dumps(question.key, ensure_ascii=False)}: {placeholder}" for question in questions[:2]]
    form = "{" + ", ".join(shown) + (", ...}" if len(questions) > 2 else "}")
    return form, _object({question.key: _or_null(_json_type(question)) for question in questions})


def listed(questions: Sequence[Question], placeholder: str, kind: AnswerKind) -> tuple[str, dict[str, Any]]:
    """A list whose schema is the same for every question about a guide, so that a prompt cache survives."""
    first = f'{{"id": {json.dumps(questions[0].key, ensure_ascii=False)}, "value": {placeholder}}}'
    form = f'{{"answers": [{first}{", ..." if len(questions) > 1 else ""}]}}'
    value = _or_null(*dict.fromkeys([_JSON_TYPES[kind.type], "integer"]))
    return form, _object({"answers": {"type": "array", "items": _object({"id": {"type": "string"}, "value": value})}})


def _json_type(question: Question) -> str:
    if question.is_count:
        return "integer"
    return _JSON_TYPES[question.kind.type]


def _or_null(*types: str) -> dict[str, Any]:
    return {"anyOf": [{"type": name} for name in (*types, "null")]}


def _object(members: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": members, "required": list(members), "additionalProperties": False}
