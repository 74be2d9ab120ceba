"""Which source of guides the settings ask for."""

from lcbench.catalog.generator import Generator
from lcbench.catalog.guide import Source
from lcbench.catalog.recipe import load_recipe
from lcbench.errors import InputError
from lcbench.settings import Settings


def open_source(settings: Settings) -> Source:
    return Generator(load_recipe(settings.recipe))


def check_size(cards: int, source: Source) -> None:
    if type(cards) is not int or not 1 <= cards <= source.max_cards:
        raise InputError(f"--cards is {cards}. Give a size from 1 to {source.max_cards:,}.")
