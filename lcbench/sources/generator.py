"""Guides of near-identical cards, drawn from a recipe."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property

from lcbench.common.seeded_random import SeededRandom
from lcbench.sources.guide import MAX_CARDS, Card, Guide
from lcbench.sources.recipe import Recipe
from lcbench.sources.wording import fill


class Generator:
    max_cards = MAX_CARDS
    fewest_cards = 1
    whole: int | None = None
    notes: Sequence[str] = ()

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.name = recipe.name
        self.fingerprint = hashlib.sha256(recipe.model_dump_json(exclude_defaults=True).encode()).hexdigest()[:16]
        self.wording = recipe.wording
        self.kind = recipe.kind
        self.choices: Sequence[str] = recipe.fields[recipe.answer.field]
        self.floor = 1 / len(self.choices)

    @cached_property
    def card_length(self) -> int:
        """In characters. The size of prose is that of a guide of the same length, so that all runs share an axis."""
        return len(Generator.guide(self, 200, 0, 1).text) // 200

    def guide(self, cards: int, seed: int, trial: int) -> Guide:
        keys, rng = self._keys(cards, SeededRandom(seed, "keys", trial)), SeededRandom(seed, "guide", trial)
        fields = self.recipe.fields.items()
        return Guide([self.card(key, {name: rng.pick(options) for name, options in fields}) for key in keys])

    def card(self, key: str, values: Mapping[str, str]) -> Card:
        return Card(key, values, fill(self.recipe.card, {"id": key, **values}))

    def refer(self, card: Card, other: str) -> Card:
        assert self.wording.chain
        return Card(card.key, {}, fill(self.wording.chain.card, {**card.values, "id": card.key, "other": other}))

    def _keys(self, cards: int, rng: SeededRandom) -> list[str]:
        # IDs have five digits until half of those are used, then six, and so on.
        numbers: list[int] = []
        first = 10_000
        while len(numbers) < cards:
            numbers += rng.sample(range(first, 10 * first), min(cards - len(numbers), 9 * first // 2))
            first *= 10
        return [f"{self.recipe.id_prefix}{number}" for number in numbers]
