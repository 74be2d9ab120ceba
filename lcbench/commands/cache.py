"""`doctor --cache`: does each request get its answer from its own prompt, when the cache is warm or shared?

Token counts can't show that. So guides that start alike get values of their own, too long to be guessed.
"""

import random
import re
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from operator import and_
from statistics import median

from lcbench.analysis.delivery import INTACT, delivery_of
from lcbench.common.errors import Incomplete
from lcbench.ledger.records import Cell, Record, StoredPrompt
from lcbench.models.base import Prompt
from lcbench.runner.client import Client
from lcbench.runner.probes import nonce
from lcbench.runner.request import Request
from lcbench.runner.sender import Sender
from lcbench.sources.choice import open_source
from lcbench.sources.wording import fill
from lcbench.spec import RunSpec

GUIDES, QUESTIONS = 4, 3
# This is above the length from which most hosted caches start.
USUAL_CARDS, TOKENS_PER_CARD = 40, 40
REPLY_TOKENS = 200
FEWEST_SPOILT = 3  # Fewer answers than this may change by chance.
_VALUE = re.compile(r"(?<!\d)\d{9}(?!\d)")


@dataclass(frozen=True)
class Leak:
    phase: str
    key: str
    value: str  # it stands in another request's prompt, and nowhere in this one's


@dataclass(frozen=True)
class CacheCheck:
    requests: int
    own_values: int  # replies that gave the value of their own prompt
    lost_text: int
    cache_hit: bool | None  # None: the server reports neither cached tokens nor the time that reading took
    leaks: list[Leak]
    right_cold: int  # of the prompts that were sent twice: those answered rightly when the server read them anew
    right_again: int  # and those of them that were still right from its cache

    @property
    def spoils_answers(self) -> bool:
        return self.right_cold >= FEWEST_SPOILT and not self.right_again


def check_cache(client: Client, tokens: int | None) -> CacheCheck:
    """`client` must allow `GUIDES` requests at once."""
    guides, sender = (
        _SimilarGuides(max(2 * QUESTIONS, tokens // TOKENS_PER_CARD) if tokens else USUAL_CARDS),
        Sender(client),
    )

    def ask(turn: tuple[int, int], start: str = "") -> Record:
        prompt = replace(guides.prompt(*turn), system=start)
        request = Request("cache", Cell("probe", "full", 0, 1), prompt, [], REPLY_TOKENS, shared=True)
        record = sender.send(request, StoredPrompt(""))
        if record.status != "answered":
            raise Incomplete(
                f"The cache can't be checked: {record.detail.rstrip('.')}. Check the server, or lower --tokens."
            )
        return record

    everything = [(guide, question) for question in range(QUESTIONS) for guide in range(GUIDES)]
    twice = [(guide, guide % QUESTIONS) for guide in range(GUIDES)]
    phases = {"cold": twice, "warm": twice, "in turn": everything[: 2 * GUIDES], "at once": everything[GUIDES:]}
    # A start of its own keeps each first request out of the cache, and the second finds all of its prompt there.
    pairs = [(ask(turn, start := f"Session {nonce()}"), ask(turn, start)) for turn in twice]
    records = {"cold": [cold for cold, _ in pairs], "warm": [warm for _, warm in pairs]}
    records["in turn"] = list(map(ask, phases["in turn"]))
    with ThreadPoolExecutor(GUIDES) as threads:
        records["at once"] = list(threads.map(ask, phases["at once"]))
    leaks, right = [], defaultdict[str, list[bool]](list)
    for phase, turns in phases.items():
        for (guide, question), record in zip(turns, records[phase], strict=True):
            assert record.reply
            said = set(
                _VALUE.findall(re.sub(r"(?<=\d)[, ](?=\d{3}\b)", "", f"{record.reply.thinking}\n{record.reply.text}"))
            )
            key = guides.asked[question]
            right[phase].append(guides.values[guide][key] in said)
            leaks += [Leak(phase, key, value) for value in sorted(said & guides.foreign_to(guide))]
    sent = [record for found in records.values() for record in found]
    lost = sum(delivery_of(record) not in INTACT for record in sent)
    own, again = sum(map(sum, right.values())), sum(map(and_, right["cold"], right["warm"]))
    hit = _was_hit(records["cold"][0], records["warm"])
    return CacheCheck(len(sent), own, lost, hit, leaks, sum(right["cold"]), again)


class _SimilarGuides:
    """They have the same IDs and the same first half. In the second half, each has warranties of its own."""

    def __init__(self, cards: int) -> None:
        # Unseeded, so that no earlier check can have left these prompts in the cache.
        draw, self._source = random.SystemRandom(), open_source(RunSpec())
        self._cards = self._source.guide(cards, draw.getrandbits(50), 1).cards
        keys = [card.key for card in self._cards[cards // 2 :]]
        self.asked = [keys[(len(keys) - 1) * number // (QUESTIONS - 1)] for number in range(QUESTIONS)]
        # Only the cards that are asked about get one, which keeps the chance of a guess near one in a hundred million.
        numbers = iter(draw.sample(range(10**8, 10**9), GUIDES * QUESTIONS))
        self.values = [{key: str(next(numbers)) for key in self.asked} for _ in range(GUIDES)]

    def foreign_to(self, guide: int) -> set[str]:
        return {value for other, values in enumerate(self.values) if other != guide for value in values.values()}

    def prompt(self, guide: int, question: int) -> Prompt:
        source, own = self._source, self.values[guide]
        lines = [
            source.card(card.key, {**card.values, "warranty": own[card.key]}).text if card.key in own else card.text
            for card in self._cards
        ]
        asked = fill(source.wording.lookup.one, {"id": self.asked[question]})
        return Prompt(
            f"{asked} Answer in one short sentence.", f"{source.wording.intro}\n\n" + "\n".join(lines) + "\n\n"
        )


def _was_hit(cold: Record, warm: Sequence[Record]) -> bool | None:
    replies = [record.reply for record in warm if record.reply]
    assert cold.reply
    if any(reply.usage.cache_read for reply in replies):
        return True
    counts = [reply.usage.input for reply in replies if reply.usage.input]
    if counts and median(counts) < (cold.reply.usage.input or 0) / 2:  # the server counts only what it had to read
        return True
    if cold.reply.read_seconds and all(reply.read_seconds for reply in replies):
        return median(reply.read_seconds or 0 for reply in replies) < cold.reply.read_seconds / 3
    return False if any(reply.usage.cache_read == 0 for reply in replies) else None
