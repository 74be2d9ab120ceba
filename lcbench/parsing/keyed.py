"""Reads the answers to questions that each name a key, and settles between rival answers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from lcbench.parsing.blocks import Data, split_blocks
from lcbench.parsing.cleanup import within_bounds
from lcbench.parsing.keys import MARK, OTHER, Keys
from lcbench.parsing.kinds import ABSTAINED, NONE, AnswerKind, Reading, agreed
from lcbench.parsing.loose_json import parse_strict
from lcbench.parsing.prose import Sentence, read_prose, read_unbound
from lcbench.parsing.records import read_records
from lcbench.parsing.wording import ABSTENTION, CONCLUSION, CORRECTION, GUESS, HEDGE, RETRACTION

_AS_ASKED = re.compile(rf"{MARK} ?: ?[^ ]+(?: \w+)?\.?")
_ALTERNATIVE = re.compile(r"\b(?:or|ou|also|aussi|possible)\b|\?", re.IGNORECASE)


def read_keyed(
    reply: str, keys: Sequence[str], kind: AnswerKind, *, cut_off: bool, question: str = ""
) -> dict[str, Reading]:
    """A reading for every key. `cut_off` says that the reply stopped at the output limit."""
    reply = within_bounds(reply, len(keys))
    asked = Keys(keys, kind.field, question)
    document = parse_strict(reply)
    if isinstance(document, tuple):
        found = read_records(document, asked, kind)
    else:
        found = _read_loosely(reply, asked, kind, cut_off)
    return {key: found.get(key, NONE) for key in keys}


@dataclass(frozen=True)
class _Claim:
    reading: Reading
    step: int
    is_data: bool
    is_listed: bool = False
    is_as_asked: bool = True  # in the form "ID: value"


class _Claims:
    """The answer that stands for each key, as the reply goes on. A step is a sentence or a block of data."""

    def __init__(self) -> None:
        self.standing: dict[str, _Claim] = {}
        self.step = 0
        # The last step at which the reply did each of these.
        self.claimed = self.corrected = self.concluded = self.hedged = self.retracted = self.guessed = -1
        self.has_wavered = False

    def add_data(self, readings: dict[str, Reading]) -> None:
        self.step += 1
        for key, reading in readings.items():
            self._add(key, _Claim(reading, self.step, is_data=True), is_firm=True)

    def add_statement(self, statement: Sentence) -> None:
        self.step += 1
        text = statement.text
        if CORRECTION.search(text):
            self.corrected = self.step
        if CONCLUSION.search(text):
            self.concluded = self.step
        self.has_wavered = self.has_wavered or bool(HEDGE.search(text) or _ALTERNATIVE.search(text))
        if not statement.names_a_product:
            if HEDGE.search(text) or text.casefold().rstrip(",:") in ("or", "ou"):
                self.hedged = self.step
            if RETRACTION.search(text) and not HEDGE.search(text):
                self.retracted = self.step
            if GUESS.search(text):
                self.guessed = self.step
        for key, reading in statement.readings:
            claim = _Claim(reading, self.step, False, statement.is_listed, bool(_AS_ASKED.fullmatch(text)))
            self._add(key, claim, statement.is_firm)

    def settled(self, *, cut_off: bool) -> dict[str, Reading]:
        # A correction that never came, or was cut short, leaves the answers before it in doubt.
        doubted_before = max(
            self.guessed,
            self.corrected if cut_off else -1,
            self.retracted if self.retracted > self.claimed else -1,
        )
        return {
            key: NONE if claim.reading.value and claim.step < doubted_before else claim.reading
            for key, claim in self.standing.items()
        }

    def _add(self, key: str, new: _Claim, is_firm: bool) -> None:
        self.claimed = self.step
        old = self.standing.get(key)
        if new.reading.value and self.guessed == self.step - 1:  # "My best guess:"
            new = replace(new, reading=NONE)
        if old is None or self._replaces(new, old):
            self.standing[key] = new
        elif new.reading == old.reading or is_firm or not old.is_data:
            self.standing[key] = _Claim(
                agreed([old.reading, new.reading]),
                new.step,
                old.is_data or new.is_data,
                old.is_listed and new.is_listed,
                old.is_as_asked or new.is_as_asked,
            )

    def _replaces(self, new: _Claim, old: _Claim) -> bool:
        if new.is_data and not old.is_data:
            return True  # the prose was the working, and this is the answer
        # Evidence is followed by its answer. Any one sign of that could also be a second, rival answer.
        signs = (old.reading == NONE, old.is_listed and not new.is_listed, new.is_as_asked and not old.is_as_asked)
        if sum(signs) > 1 and not self.has_wavered:
            return True
        cue = max(self.corrected, self.concluded if new.is_data or not old.is_data else -1)
        return cue > old.step and cue > self.hedged


def _read_loosely(reply: str, keys: Keys, kind: AnswerKind, cut_off: bool) -> dict[str, Reading]:
    steps: list[dict[str, Reading] | Sentence] = []
    for block in split_blocks(reply, cut_off=cut_off):
        if isinstance(block, Data):
            steps.append(read_records(block.node, keys, kind))
        else:
            steps.extend(read_prose(block, keys, kind))
    statements = [step for step in steps if isinstance(step, Sentence)]
    is_bare = len(keys.asked) == 1 and _leaves_key_implicit(steps)
    claims = _Claims()
    for step in steps:
        if not isinstance(step, Sentence):
            claims.add_data(step)
        elif is_bare and not step.names_a_product and (reading := read_unbound(step.text, keys, kind)):
            claims.add_statement(replace(step, readings=[(keys.asked[0], reading)], is_firm=True))
        else:
            claims.add_statement(step)
    found = claims.settled(cut_off=cut_off)
    if not found and not cut_off and any(ABSTENTION.search(statement.text) for statement in statements):
        return dict.fromkeys(keys.asked, ABSTAINED)
    return found


def _leaves_key_implicit(steps: list[dict[str, Reading] | Sentence]) -> bool:
    """Whether a value without an ID can only be the answer to the one question asked."""
    if any(not isinstance(step, Sentence) and step for step in steps):
        return False
    return not any(isinstance(step, Sentence) and OTHER in step.text for step in steps)
