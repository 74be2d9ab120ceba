"""How many tokens a prompt holds before the server touches it."""

import math
from dataclasses import dataclass, replace
from typing import Self

from lcbench.ledger.records import Estimate
from lcbench.models.base import USUAL_RATIO, Prompt

PADDING = " item"  # one token or more under any tokenizer
LOWEST_RATIO, HIGHEST_RATIO = 0.1, 3.0  # Real tokenizers stay within these tokens per character.
# How far each part of a prompt may stray from the calibrated ratio. Questions are short and full of IDs.
CONTEXT_RANGE, HISTORY_RANGE, QUESTION_RANGE = (0.93, 1.07), (0.6, 1.5), (0.4, 2.5)
TOOLS_RANGE = (0, 1.5)  # Each service writes them in its own way, and some far more briefly.
TOKENS_PER_TURN = 5
# What a chat template may put around one tool call and its result.
TOKENS_PER_PAGE, MOST_TOKENS_PER_PAGE = 30, 200
MOST_TOKENS_FOR_TOOLS = 500  # to explain how they are called


def counted(tokens: int) -> Estimate:
    """A provider's own count. The bill may differ a little, as by the tokens of a schema."""
    return Estimate(tokens, max(1, int(tokens * 0.98) - 16), int(tokens * 1.02) + 16, "counted")


def _calls(prompt: Prompt) -> int:
    return sum(len(turn.calls) for turn in prompt.history)


def guess(prompt: Prompt) -> Estimate:
    """Bounds that hold for any tokenizer, when nothing has been measured."""
    texts = [prompt.system, prompt.context, prompt.question, *(turn.all_text for turn in prompt.history)]
    characters = prompt.characters
    framing = TOKENS_PER_TURN * (len(prompt.history) + 2)
    pages = len(prompt.pages) + _calls(prompt)
    most = sum(len(text.encode()) for text in texts) + 2 * framing + 100 + MOST_TOKENS_PER_PAGE * pages
    most += 2 * len(prompt.tools_text.encode()) + MOST_TOKENS_FOR_TOOLS * bool(prompt.tools)
    return Estimate(
        framing + TOKENS_PER_PAGE * pages + round(characters * USUAL_RATIO),
        int((characters - len(prompt.tools_text)) * LOWEST_RATIO),
        most,
        "guessed",
    )


@dataclass(frozen=True)
class Calibration:
    """What probes have shown of the tokenizer of a server that can't be asked to count."""

    ratio: float  # tokens per character
    template: int  # the tokens that the chat template adds
    sample: int  # the characters of guide that `ratio` was measured on
    full_counts: bool  # the server's counts include cached tokens
    padding_tokens: float  # of one `PADDING`
    tool_tokens: tuple[int, int] = (0, 0)  # what a history of tool calls adds: once, and for each page

    def with_tool_calls(self, estimate: Estimate, prompt: Prompt) -> Estimate:
        """From an estimate of the text alone."""
        if not (pages := len(prompt.pages)):
            return estimate
        added = self.tool_tokens[0] + self.tool_tokens[1] * pages
        # A page loses its last line break, and its number may take a second digit.
        return replace(
            estimate,
            tokens=estimate.tokens + added,
            low=estimate.low + added - 2 * pages,
            high=estimate.high + added + 2 * pages,
        )

    def estimate(self, prompt: Prompt) -> Estimate:
        parts = [
            (len(prompt.context), CONTEXT_RANGE if self.sample else HISTORY_RANGE),
            (prompt.shared_characters - len(prompt.context), HISTORY_RANGE),
            (len(prompt.tools_text), TOOLS_RANGE),
            # An agent's instructions are long, and so are as even as a history is.
            (len(prompt.system), HISTORY_RANGE if prompt.tools else QUESTION_RANGE),
            (len(prompt.question), QUESTION_RANGE),
        ]
        framing = self.template + TOKENS_PER_TURN * (len(prompt.history) + 2 * _calls(prompt))
        # A system message replaces the template's own, and uncached-only counts hide part of the template.
        least_framing = 0 if prompt.system_text else self.template
        most_framing = 2 * framing + (8 if self.full_counts else 100) + MOST_TOKENS_FOR_TOOLS * bool(prompt.tools)
        text = Estimate(
            tokens=framing + round(self.ratio * sum(size for size, _ in parts)),
            low=least_framing + int(self.ratio * sum(size * low for size, (low, _) in parts)),
            high=most_framing + int(self.ratio * sum(size * high for size, (_, high) in parts)),
            basis="calibrated",
        )
        return self.with_tool_calls(text, prompt)

    def refined(self, prompt: Prompt, count: int) -> Self:
        """With the ratio of a prompt that arrived whole, if its guide is the largest so far."""
        context, rest = len(prompt.context), len(prompt.question) + len(prompt.system)
        if (
            not self.full_counts
            or prompt.history
            or prompt.context_in == "tool"
            or context <= max(self.sample, 20 * rest)
        ):
            return self
        return replace(self, ratio=(count - self.template) / (context + rest), sample=context)

    def padding(self, tokens: int) -> str:
        """A text that adds this many tokens to a prompt."""
        return (PADDING * tokens)[: math.ceil(tokens * len(PADDING) / self.padding_tokens)]
