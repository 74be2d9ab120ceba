"""The recipe file: a card template, its fields and values, and the wording of the questions."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, model_validator

from lcbench.common.errors import InputError
from lcbench.common.files import GENERATORS, read_data, refuse_newer, validate
from lcbench.common.migrations import recipe_of_format_1
from lcbench.parsing import AnswerKind, canonical
from lcbench.sources.wording import StrictModel, Wording, check_slots, slots

RECIPE_FORMAT = 2


class AskedField(StrictModel):
    field: str
    type: Literal["months", "number", "date", "text"]


class Recipe(StrictModel):
    format: Literal[2]
    name: str
    id_prefix: str = Field(max_length=20, pattern=r"^[\w.-]*$")
    card: str = Field(max_length=10_000)
    fields: dict[str, list[str]]
    answer: AskedField
    wording: Wording

    @property
    def kind(self) -> AnswerKind:
        return AnswerKind(self.answer.type, self.answer.field)

    @model_validator(mode="after")
    def _check(self) -> Self:
        counted = self.wording.count.fields if self.wording.count else []
        for name in [self.answer.field, *counted]:
            if name not in self.fields:
                raise ValueError(f"add {name!r} to [fields], since a question asks about it")
        for name, values in self.fields.items():
            if name == "id":
                raise ValueError("rename the field 'id', which stands for the card's own ID")
            if not values or len(set(values)) < len(values):
                raise ValueError(f"fields.{name} needs at least one value, each listed once")
            if name in counted and len(values) < 2:
                raise ValueError(f"fields.{name} needs two values or more to be counted")
        if any("\n" in text for values in ([self.card], *self.fields.values()) for text in values):
            raise ValueError("a card is one line, so remove the line breaks from card and [fields]")
        check_slots(self.card, ["id", self.answer.field, *counted], self.fields)
        if self.wording.count:
            check_slots(self.wording.count.question, counted)
        if self.wording.chain:
            if self.answer.field in slots(self.wording.chain.card):
                raise ValueError(f"wording.chain.card gives the answer away, so take {{{self.answer.field}}} out of it")
            check_slots(self.wording.chain.card, ["id", "other"], self.fields)
        if paraphrase := self.wording.paraphrase:
            check_slots(paraphrase.description, paraphrase.fields)
            check_slots(self.card, paraphrase.fields, [*self.fields, "id"])
            for name, words in paraphrase.fields.items():
                values = self.fields[name]
                if (
                    name == self.answer.field
                    or set(words) != set(values)
                    or len(set(words.values())) < max(2, len(values))
                ):
                    raise ValueError(
                        f"wording.paraphrase.fields.{name} needs different words for each value of the field"
                    )
        answers = [canonical(value, self.kind) for value in self.fields[self.answer.field]]
        if None in answers or len(set(answers)) < max(2, len(answers)):
            raise ValueError(
                f"fields.{self.answer.field} needs two or more different values of type {self.answer.type}"
            )
        return self


def load_recipe(name: str) -> Recipe:
    """Load a built-in recipe by name or language, or the user's own by path."""
    built_in = {path.stem: path for path in sorted(GENERATORS.glob("larkfield-*.toml"))}
    path = built_in.get(name) or built_in.get(f"larkfield-{name}") or Path(name)
    if not path.exists():
        raise InputError(f"There is no recipe {name!r}. Give a file, or one of: {', '.join(built_in)}.")
    data = read_data(path)
    refuse_newer(data, RECIPE_FORMAT, path)
    is_old = isinstance(data, dict) and data.get("format") == 1
    return validate(Recipe, recipe_of_format_1(data) if is_old else data, path)
