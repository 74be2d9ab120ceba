"""The skill of a simulated model: works out the answers from the text, then forgets some."""

import hashlib
import json
import random

from lcbench.models.sim.reader import CatalogReader, Reader
from lcbench.models.sim.traits import Traits


def answer(text: str, traits: Traits) -> str:
    guide, _, question = text.rpartition("\n\n")
    reader = (
        CatalogReader(guide, question)
        if " | " in guide[-2000:] or guide.startswith("Here is a catalog")
        else Reader(guide, question)
    )
    seed = hashlib.sha256(f"{traits!r}{guide}".encode()).hexdigest()
    skill = _skill(traits, reader.size, random.Random(seed))

    if (count := reader.count()) is not None:
        draw = random.Random(seed + question)
        count += 0 if draw.random() < skill else draw.choice((1, 2, 3))
        return json.dumps({"count": count}) if "JSON" in question else str(count)
    if found := reader.referrers():
        target, keys = found[0], found[1][random.Random(seed + question).random() >= skill :]
        return json.dumps({target: keys}) if "JSON" in question else f"{target}: {', '.join(keys) or 'none'}"
    replies: dict[str, object] = {}
    for label, key in reader.asked().items():
        draw, truth = random.Random(seed + label), reader.value(key)
        if truth is None:
            replies[label] = None
            continue
        in_the_middle = 1 / 3 <= reader.depth(key) < 2 / 3
        remembers = draw.random() < skill * (1 - traits.dip * in_the_middle)
        value = truth if remembers else draw.choice([other for other in reader.values if other != truth] or ["0"])
        replies[label] = int(value) if value.isdecimal() and value[0] != "0" and len(value) < 16 else value
    if "JSON" in question:
        return json.dumps(replies)
    return "\n".join(f"{label}: {'unknown' if value is None else value}" for label, value in replies.items())


def _skill(traits: Traits, cards: int, draw: random.Random) -> float:
    """The chance of a right answer about one guide. It varies between guides, which correlates their answers."""
    mean = traits.accuracy(cards)
    if not (traits.correlation and 0 < mean < 1):
        return mean
    weight = 1 / traits.correlation - 1
    return draw.betavariate(mean * weight, (1 - mean) * weight)
