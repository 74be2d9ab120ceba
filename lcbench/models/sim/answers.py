"""The skill of a simulated model: works out the answers from the text, then forgets some."""

import hashlib
import json
import random
import re

from lcbench.models.sim.traits import Traits

_CARD = re.compile(r"^Produi?c?t (\S+?) ?: .*?(?:Warranty|Garantie) ?: (\d+) .*?(?:Ships from|Expédié de) (\w+)\.", re.M)
_COUNT = re.compile(r"(?:ship from|expédiés de) (\w+) \D+(\d+)")
_KEY = re.compile(r"\b[A-Z]+-\d+")


def answer(text: str, traits: Traits) -> str:
    guide, _, question = text.rpartition("\n\n")
    cards = {key: (int(months), warehouse) for key, months, warehouse in _CARD.findall(guide)}
    seed = hashlib.sha256(f"{traits!r}{guide}".encode()).hexdigest()
    skill = _skill(traits, len(cards), random.Random(seed))
    places = {key: place for place, key in enumerate(cards)}
    warranties = sorted({months for months, _ in cards.values()})

    replies: dict[str, int | None] = {}
    if counted := _COUNT.search(question):
        truth = list(cards.values()).count((int(counted[2]), counted[1]))
        draw = random.Random(seed + question)
        return json.dumps({"count": truth if draw.random() < skill else truth + draw.choice((1, 2, 3))})
    for key in _KEY.findall(question):
        if key not in cards:
            replies[key] = None
            continue
        draw, truth = random.Random(seed + key), cards[key][0]
        in_the_middle = 1 / 3 <= (places[key] + 0.5) / len(cards) < 2 / 3
        remembers = draw.random() < skill * (1 - traits.dip * in_the_middle)
        replies[key] = truth if remembers else draw.choice([other for other in warranties if other != truth] or [0])
    return json.dumps(replies)


def _skill(traits: Traits, cards: int, draw: random.Random) -> float:
    """The chance of a right answer about one guide. It varies between guides, which correlates their answers."""
    mean = traits.accuracy(cards)
    if not (traits.correlation and 0 < mean < 1):
        return mean
    weight = 1 / traits.correlation - 1
    return draw.betavariate(mean * weight, (1 - mean) * weight)
