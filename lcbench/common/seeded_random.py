"""Random draws that give the same result on every platform and Python version."""

import hashlib
import random
from collections.abc import Iterable, Sequence
from typing import TypeVar

T = TypeVar("T")


class SeededRandom:
    """Seeded by a path of names, so that drawing more in one place changes nothing elsewhere.

    Python only promises to keep `random()` stable, so every other draw is built on it.
    """

    def __init__(self, *path: object) -> None:
        digest = hashlib.sha256("/".join(map(str, path)).encode()).digest()
        self.fraction = random.Random(int.from_bytes(digest)).random

    def below(self, limit: int) -> int:
        return int(self.fraction() * limit)

    def pick(self, options: Sequence[T]) -> T:
        return options[self.below(len(options))]

    def sample(self, options: Sequence[T], count: int) -> list[T]:
        """Draw without replacement, in time that depends on `count` alone."""
        moved: dict[int, int] = {}
        drawn = []
        for place in range(count):
            index = place + self.below(len(options) - place)
            drawn.append(options[moved.get(index, index)])
            moved[index] = moved.get(place, place)
        return drawn

    def shuffled(self, options: Iterable[T]) -> list[T]:
        listed = list(options)
        return self.sample(listed, len(listed))
