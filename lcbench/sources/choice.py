"""Which source of guides the settings ask for."""

from pathlib import Path

from lcbench.common.errors import InputError
from lcbench.common.terminal import note, warn
from lcbench.sources.documents.prose import read_prose
from lcbench.sources.generator import Generator
from lcbench.sources.guide import Source
from lcbench.sources.haystack import Haystack
from lcbench.sources.question_guides import QuestionSource
from lcbench.sources.recipe import load_recipe
from lcbench.sources.session import SessionSource
from lcbench.sources.tables import open_catalog
from lcbench.spec import RunSpec, flag


def open_source(spec: RunSpec, lookups: int = RunSpec.lookups) -> Source:
    """Each guide will have at least `lookups` cards that can be asked about."""
    source = _open(spec, lookups)
    for line in source.notes:
        note(line)
    return source


def _open(spec: RunSpec, lookups: int) -> Source:
    if len(given := [flag(name) for name in ("guide", "documents", "session") if getattr(spec, name)]) > 1:
        raise InputError(f"{' and '.join(given)} exclude each other. Give one of them.")
    if spec.questions:
        if not (spec.guide or spec.documents):
            raise InputError("--questions needs the material that holds the answers. Add --documents or --guide.")
        return QuestionSource(load_recipe(spec.recipe), spec, lookups)
    if spec.guide:
        if spec.recipe.removeprefix("larkfield-") not in ("en", "fr"):
            load_recipe(spec.recipe)  # A misspelt name is an error, though the recipe is not used.
            warn(
                f"--recipe {spec.recipe} has no effect with --guide, whose cards are your own rows. "
                "Give --recipe en or fr for the language, and --question for your own wording."
            )
        return open_catalog(spec, lookups)
    for name in ("key", "field", "decimal", "dates", "sheet"):
        if getattr(spec, name):
            raise InputError(f"{flag(name)} describes a catalog of your own. Add --guide FILE.")
    recipe = load_recipe(spec.recipe)
    if spec.documents:
        return Haystack(recipe, Path(spec.documents), lookups, read_prose(Path(spec.documents)))
    return SessionSource(recipe, Path(spec.session).expanduser(), lookups) if spec.session else Generator(recipe)


def check_size(cards: int, source: Source) -> None:
    if type(cards) is not int or not 1 <= cards <= source.max_cards:
        rows = f", which is all of {source.name}" if source.max_cards == source.whole else ""
        raise InputError(f"--cards is {cards}. Give a size from 1 to {source.max_cards:,}{rows}.")
    if source.whole and cards > source.whole:
        warn(f"{source.name} is too short for {cards:,} cards, so its text repeats.")
