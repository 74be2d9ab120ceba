"""The sentences around a guide: its first line, the questions and the reply format."""

import re
from collections.abc import Collection, Mapping
from functools import cache
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from lcbench.common.files import GENERATORS, read_data

_SLOT = re.compile(r"\{(\w+)\}")


@cache
def question_sentences(language: str) -> dict[str, str]:
    return dict(read_data(GENERATORS / "questions.toml")[language])


def slots(template: str) -> set[str]:
    return set(_SLOT.findall(template))


def fill(template: str, values: Mapping[str, str]) -> str:
    """Unlike `str.format`, this leaves other braces alone and never looks inside a value."""
    return _SLOT.sub(lambda match: values.get(match[1], match[0]), template)


def check_slots(template: str, needed: Collection[str], allowed: Collection[str] = ()) -> str:
    if missing := sorted(set(needed) - slots(template)):
        raise ValueError(f"add {{{missing[0]}}} to {template!r}")
    if unknown := sorted(slots(template) - {*needed, *allowed}):
        raise ValueError(f"{{{unknown[0]}}} stands for nothing in {template!r}")
    return template


def with_slots(*needed: str) -> AfterValidator:
    return AfterValidator(lambda template: check_slots(template, needed))


class StrictModel(BaseModel):
    """A table of a recipe. A misspelt key is an error, not a silent default."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class LookupWording(StrictModel):
    one: Annotated[str, with_slots("id")]
    many: Annotated[str, with_slots("ids")]


class CountWording(StrictModel):
    fields: list[str] = Field(min_length=1)
    question: str
    placeholder: str = "<number>"


class UpdateWording(LookupWording):
    notice: Annotated[str, with_slots("id", "value")]


class ChainWording(LookupWording):
    # A recipe gives a whole card with {other} in place of the answer; a catalog, the words for that one value.
    card: str


class ParaphraseWording(StrictModel):
    one: Annotated[str, with_slots("description")]
    many: Annotated[str, with_slots("descriptions")]
    description: str
    fields: dict[str, dict[str, str]] = Field(min_length=1)  # other words for each value of each field


class OrdinalWording(StrictModel):
    notice: Annotated[str, with_slots("id", "value")]
    one: Annotated[str, with_slots("id", "place")]
    many: Annotated[str, with_slots("places")]
    places: list[str]  # the words for the first notice, the second, and so on
    numbered: Annotated[str, with_slots("number")]  # for those past the end of that list
    last_but_one: str


class ReferrersWording(StrictModel):
    link: Annotated[str, with_slots("other")]
    decoy: Annotated[str, with_slots("other")]  # names another product without referring to it
    question: Annotated[str, with_slots("id")]
    placeholder: str = "<IDs>"


class Wording(StrictModel):
    intro: str
    language: Literal["en", "fr"]
    # Where these two are left out, generators/replies.toml has them.
    reply: Annotated[str, with_slots("form")] | None = None
    reply_or_null: Annotated[str, with_slots("form")] | None = None
    placeholder: str = "<value>"
    lookup: LookupWording
    count: CountWording | None = None
    update: UpdateWording | None = None
    chain: ChainWording | None = None
    paraphrase: ParaphraseWording | None = None
    ordinal: OrdinalWording | None = None
    referrers: ReferrersWording | None = None
    documents_intro: str | None = None
