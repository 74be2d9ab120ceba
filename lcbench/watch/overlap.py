"""How much of a prompt an earlier one held. Only hashes are kept, and they mean nothing to another process."""

import re
from array import array
from collections import Counter, deque
from dataclasses import dataclass, field
from itertools import takewhile
from operator import eq
from typing import Literal

from lcbench.watch.losses import TOOLS, name_of
from lcbench.watch.request import AppRequest

MOST_PROMPTS = 16  # of one model
TURN_CHARACTERS = 16  # what a template adds to a message, as a length of text with as many tokens
# The text decides where a phrase ends, so the phrases after an insertion are the same as before it.
_PHRASE = re.compile(r"[^.,;:!?\n。,]{1,200}[.,;:!?\n。,]*|[.,;:!?\n。,]+")


@dataclass(frozen=True)
class Overlap:
    """A prompt against the earlier one that it has most in common with. Sizes are in characters."""

    earlier: int  # that request's number, or 0 if there was none
    size: int
    earlier_size: int
    common: int  # what both hold, anywhere
    prefix: int  # what both begin with
    latest_prefix: int  # what this one begins with in common with the last prompt that the server read
    head: int  # its system prompt and tools
    since: Literal["other_request", "reloaded"] | None  # what has happened between the two
    changed_part: str  # where the prefix ends
    changed_offset: int


@dataclass
class Fingerprint:
    number: int
    hashes: "array[int]" = field(default_factory=lambda: array("q"))
    lengths: "array[int]" = field(default_factory=lambda: array("I"))
    parts: dict[int, int] = field(default_factory=dict)  # from the first phrase of each to its message, or -1 for tools
    head: int = 0
    since: Literal["other_request", "reloaded"] | None = None

    @classmethod
    def of(cls, number: int, request: AppRequest) -> "Fingerprint":
        found = cls(number)
        parts = [(place, each.role, each.all_text, each.images) for place, each in enumerate(request.messages)]
        # Most templates write the tools after the system prompt.
        system = len(list(takewhile(lambda each: each.role == "system", request.messages)))
        parts[system:system] = [(-1, "tools", request.tools_text, ())] if request.tools_text else []
        for place, role, text, images in parts:
            found.parts[len(found.hashes)] = place
            phrases = _PHRASE.findall(text)
            found.hashes.extend([hash((role, images)), *map(hash, phrases)])
            found.lengths.extend([TURN_CHARACTERS, *map(len, phrases)])
            found.head += TURN_CHARACTERS + len(text) if place < system else 0
        return found

    def shared_phrases(self, other: "Fingerprint") -> int:
        return sum(takewhile(bool, map(eq, self.hashes, other.hashes)))


class History:
    """The latest prompts to one model."""

    def __init__(self) -> None:
        self._prompts: deque[Fingerprint] = deque(maxlen=MOST_PROMPTS)
        self._latest: Fingerprint | None = None

    def note(self, event: Literal["other_request", "reloaded"]) -> None:
        self._latest = None
        for prompt in self._prompts:
            prompt.since = prompt.since if prompt.since == "reloaded" else event

    def add(self, number: int, request: AppRequest) -> Overlap:
        new = Fingerprint.of(number, request)
        counts, lengths = Counter(new.hashes), dict(zip(new.hashes, new.lengths, strict=True))

        def common(other: Fingerprint) -> int:
            return sum(lengths[phrase] * times for phrase, times in (counts & Counter(other.hashes)).items())

        # Of equals, the latest is the likeliest to be in the cache.
        candidates = ((common(one), place, one) for place, one in enumerate(self._prompts))
        shared, _, earlier = max(candidates, default=(0, 0, Fingerprint(0)))
        end = new.shared_phrases(earlier)
        prefix = sum(new.lengths[:end])
        if 2 * shared < sum(earlier.lengths):
            shared = prefix  # It is another conversation, which may still have the same tools or stock phrases.
        elif shared > prefix and end < min(len(new.hashes), len(earlier.hashes)):
            shared += min(new.lengths[end], earlier.lengths[end])  # Most of the phrase that changed is as it was.
        start = max((first for first in new.parts if first <= end), default=0)
        place = new.parts.get(start, -1)
        overlap = Overlap(
            earlier=earlier.number,
            size=sum(new.lengths) or 1,
            earlier_size=sum(earlier.lengths) or 1,
            common=min(shared, sum(new.lengths)),
            prefix=prefix,
            latest_prefix=sum(new.lengths[: new.shared_phrases(self._latest)]) if self._latest else 0,
            head=new.head,
            since=earlier.since,
            changed_part=TOOLS if place < 0 else name_of(request.messages[place], request.messages),
            changed_offset=sum(new.lengths[start + 1 : end]),
        )
        # A prompt that only continues an earlier one stands for it, so one long conversation takes one place.
        if end == len(earlier.hashes):
            self._prompts = deque((one for one in self._prompts if one is not earlier), MOST_PROMPTS)
        self.note("other_request")
        self._prompts.append(new)
        self._latest = new
        return overlap
