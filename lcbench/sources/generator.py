"""Guides of near-identical cards, drawn from a recipe."""

import hashlib
import math
from collections.abc import Mapping, Sequence

from lcbench.common.seeded_random import SeededRandom
from lcbench.sources.guide import MAX_CARDS, Card, Counted, Guide
from lcbench.sources.recipe import Recipe
from lcbench.sources.wording import fill

# Left to chance, small guides nearly always hold 0 or 1 matches, and guessing that would score well.
PLANTED_COUNTS = range(1, 6)


class Generator:
    max_cards = MAX_CARDS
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

    def guide(self, cards: int, seed: int, trial: int) -> Guide:
        rng = SeededRandom(seed, "guide", cards, trial)
        keys = self._keys(cards, rng)
        fields = self.recipe.fields.items()
        rows = [{name: rng.pick(options) for name, options in fields} for _ in keys]
        counted = self._plant(rows, rng, seed, trial)
        return Guide([self.card(key, row) for key, row in zip(keys, rows, strict=True)], counted)

    def card(self, key: str, values: Mapping[str, str]) -> Card:
        return Card(key, values, fill(self.recipe.card, {"id": key, **values}))

    def refer(self, card: Card, other: str) -> Card:
        assert self.wording.chain
        return Card(card.key, {}, fill(self.wording.chain.card, {**card.values, "id": card.key, "other": other}))

    def _keys(self, cards: int, rng: SeededRandom) -> list[str]:
        # Five digits, or as many as leave at least half of the IDs unused.
        first = 10_000
        while 9 * first < 2 * cards:
            first *= 10
        return [f"{self.recipe.id_prefix}{number}" for number in rng.sample(range(first, 10 * first), cards)]

    def _plant(self, rows: list[dict[str, str]], rng: SeededRandom, seed: int, trial: int) -> Counted | None:
        """Choose what the count question asks about, and keep its answer hard to guess."""
        if not self.wording.count:
            return None
        fields = {name: self.recipe.fields[name] for name in self.wording.count.fields}
        wanted = {name: rng.pick(options) for name, options in fields.items()}
        combinations = math.prod(map(len, fields.values()))
        if len(rows) >= PLANTED_COUNTS[-1] * combinations:
            return Counted(wanted, _likeliest_count(len(rows), 1 / combinations), list(fields.values()), False)

        possible = PLANTED_COUNTS if len(rows) >= PLANTED_COUNTS[-1] else range(len(rows) + 1)
        # Successive trials go through every count before one comes again.
        lap, place = divmod(trial - 1, len(possible))
        matches = SeededRandom(seed, "matches", len(rows), lap).shuffled(possible)[place]
        for row in rows:
            while wanted.items() <= row.items():
                row.update({name: rng.pick(options) for name, options in fields.items()})
        for row in rng.sample(rows, matches):
            row.update(wanted)
        return Counted(wanted, 1 / len(possible), list(fields.values()), True)


def _likeliest_count(cards: int, chance: float) -> float:
    """The probability of a binomial's mode."""
    mode = int((cards + 1) * chance)
    ways = math.lgamma(cards + 1) - math.lgamma(mode + 1) - math.lgamma(cards - mode + 1)
    return math.exp(ways + mode * math.log(chance) + (cards - mode) * math.log1p(-chance))
