"""How many tokens a prompt holds, for servers that have no way to ask.

The meter sends short probes and reads the counts that come back. It only learns from
counts that can't have been cut.
"""

import math
import random
import string
from collections.abc import Callable, Iterator
from dataclasses import replace

from lcbench.ledger.records import Estimate
from lcbench.models.base import Prompt
from lcbench.truncation.delivery import ceilings

# Sends a prompt for its token count alone. None if the server gave none, or refused the prompt.
Probe = Callable[[Prompt], int | None]

SAMPLE_CHARACTERS = 1200
PADDING = " item"  # one token or more under any tokenizer
# Tokens per character: a usual figure, and bounds that real tokenizers stay within.
USUAL_RATIO, LOWEST_RATIO, HIGHEST_RATIO = 0.3, 0.1, 3.0
# How far each part of a prompt may stray from the calibrated ratio. Questions are short and full of IDs.
CONTEXT_RANGE, HISTORY_RANGE, QUESTION_RANGE = (0.93, 1.07), (0.6, 1.5), (0.4, 2.5)
TOKENS_PER_TURN = 5


class Meter:
    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._ratio: float | None = None
        self._template = 0
        self._learnt_from = 0
        self._weights: dict[int, int] = {}
        self._padding_tokens = 1.0
        self.full_counts = False

    def calibrate(self, prompt: Prompt, window: int | None) -> None:
        """Measure the chat template and a sample of this prompt's own text."""
        text = prompt.context or "\n".join(message["content"] for message in prompt.messages())
        length = min(SAMPLE_CHARACTERS, window or SAMPLE_CHARACTERS)
        # A fresh opening keeps an earlier run's cache from shrinking the counts.
        bare = self._probe(Prompt(_nonce()))
        while bare and length >= 50:
            sample = _nonce() + text[-length:]
            count = self._probe(Prompt(sample))
            longer = self._probe(Prompt(sample + PADDING * 8)) if count else None
            if count and longer and longer != count and not {count, longer} & ceilings(window):
                ratio = (count - bare) / len(text[-length:])
                if LOWEST_RATIO <= ratio <= HIGHEST_RATIO:
                    self._ratio, self._template = ratio, max(0, bare - len(_nonce().split()))
                    self._learnt_from = min(length, len(prompt.context))
                    self.full_counts = longer > count
                    self._padding_tokens = max(1.0, (longer - count) / 8)
                return
            length //= 2  # the sample may have been cut

    def padding(self, tokens: int) -> str:
        """A text that adds this many tokens to a prompt."""
        return (PADDING * tokens)[: math.ceil(tokens * len(PADDING) / self._padding_tokens)]

    def learn(self, prompt: Prompt, count: int) -> None:
        """Refine the ratio with the largest guide that is known to have arrived whole."""
        context, rest = len(prompt.context), len(prompt.question) + len(prompt.system)
        if self._ratio and self.full_counts and not prompt.history and context > max(self._learnt_from, 20 * rest):
            self._ratio = (count - self._template) / (context + rest)
            self._learnt_from = context

    def estimate(self, prompt: Prompt) -> Estimate:
        if self._ratio is None:
            return guess(prompt)
        parts = [
            (len(prompt.context), CONTEXT_RANGE if self._learnt_from else HISTORY_RANGE),
            (sum(len(turn.text) for turn in prompt.history), HISTORY_RANGE),
            (len(prompt.question) + len(prompt.system), QUESTION_RANGE),
        ]
        framing = self._template + TOKENS_PER_TURN * len(prompt.history)
        # A system message replaces the template's own, and uncached-only counts hide part of the template.
        least_framing = 0 if prompt.system_text else self._template
        most_framing = 2 * framing + (8 if self.full_counts else 100)
        return Estimate(
            tokens=framing + round(self._ratio * sum(size for size, _ in parts)),
            low=least_framing + int(self._ratio * sum(size * low for size, (low, _) in parts)),
            high=most_framing + int(self._ratio * sum(size * high for size, (_, high) in parts)),
            basis="calibrated",
        )

    def weigh(self, prompt: Prompt, room: int) -> Estimate | None:
        """Count a prompt almost exactly, by sending it in pieces that each fit `room` tokens twice over.

        It costs a second reading, so it is kept for prompts that the estimate can't settle.
        """
        # A template may add a system message of its own to a prompt that has none.
        if prompt.system_text and not prompt.system:
            prompt = replace(prompt, system=prompt.context[0], context=prompt.context[1:])
        bare = self._probe(Prompt(".", system=prompt.system))
        if not (bare and self._ratio and self.full_counts):
            return None
        characters = max(20, int((room * 0.45 - bare) / self._ratio))
        total, pieces = bare - 1, 0
        waiting = list(_pieces(prompt, characters))
        while waiting:
            piece = waiting.pop()
            key = hash((piece.question, piece.system, piece.history))
            count = self._weights.get(key) or self._probe(piece)
            if count and count < room and count not in ceilings(room):
                self._weights[key] = count
                total += count - bare + (0 if piece.history else 1)
                pieces += 1
            elif len(halves := list(_pieces(piece, len(piece.question) // 2))) > 1 and not piece.history:
                waiting += halves
            else:
                return None
        # Tokens can merge, and templates can trim, where two pieces meet.
        return Estimate(total, total - pieces - 1, total + pieces + 1, "weighed")


def counted(tokens: int) -> Estimate:
    """A provider's own count. The bill may differ a little, as by the tokens of a schema."""
    return Estimate(tokens, max(1, int(tokens * 0.98) - 16), int(tokens * 1.02) + 16, "counted")


def guess(prompt: Prompt) -> Estimate:
    """Bounds that hold for any tokenizer, when nothing has been measured."""
    texts = [prompt.system, prompt.context, prompt.question, *(turn.text for turn in prompt.history)]
    characters = prompt.characters
    framing = TOKENS_PER_TURN * (len(prompt.history) + 2)
    most = sum(len(text.encode()) for text in texts) + 2 * framing + 100
    return Estimate(framing + round(characters * USUAL_RATIO), int(characters * LOWEST_RATIO), most, "guessed")


def _nonce() -> str:
    return " ".join(random.SystemRandom().choices(string.ascii_uppercase, k=3)) + " "


def _pieces(prompt: Prompt, characters: int) -> Iterator[Prompt]:
    empty = Prompt(".", system=prompt.system)
    start, size = 0, 0
    for index, turn in enumerate(prompt.history, 1):
        size += len(turn.text) + 4 * TOKENS_PER_TURN
        if index == len(prompt.history) or (turn.role == "assistant" and size > characters // 2):
            yield replace(empty, history=prompt.history[start:index])
            start, size = index, 0
    for text in (prompt.context, prompt.question):
        start = 0
        while start < len(text):
            end = start + max(10, characters)
            if end < len(text):
                # Tokenizers split after a line break, and before a space.
                line, space = text.rfind("\n", start, end) + 1, text.rfind(" ", start, end)
                end = next(place for place in (line, space, end) if place > start)
            yield replace(empty, question=text[start:end])
            start = end
