"""Binds values to keys in lists and sentences."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from lcbench.parsing.blocks import Prose
from lcbench.parsing.cleanup import normalised, sentences
from lcbench.parsing.keys import MARK, OTHER, Keys
from lcbench.parsing.kinds import ABSTAINED, NONE, AnswerKind, Reading, reading_of
from lcbench.parsing.languages import language_of
from lcbench.parsing.numbers import MAX_PHRASE
from lcbench.parsing.phrases import mentions, read_phrase, read_value
from lcbench.parsing.values import canonical
from lcbench.parsing.wording import (
    ABSTENTION,
    CLOSE,
    CORRECTION,
    EXAMPLE,
    GUESS,
    HEDGE,
    LINK,
    NOT,
    RETRACTION,
    ROUGH,
    any_of,
    words,
)

_AND = r"(?:and|et|&|or|ou|nor|ni)"
# IDs that share what is said of them: "A, B and C", or "A, B" with nothing but a colon after it.
_SUBJECTS = re.compile(
    rf"({MARK}(?:(?:, ?{MARK}){{0,50}}+,? {_AND} {MARK}(?: {_AND} {MARK}){{0,50}}+"
    rf"|(?:, ?{MARK}){{1,50}}+(?= ?:|\.?$))?)"
)
_CLAUSE_BREAK = re.compile(r";|,(?!\d)|\b(?:and|et|but|mais|while|whereas|tandis que|alors que)\b")
_RESPECTIVELY = any_of("respectively", "respectivement")
_LABEL_END = re.compile(r" ?(?::|=>?|->|→|—|\|) ?| - ")
_OTHER_LABEL = re.compile(r"[\w ]{1,40}: ")
_KEY_COLUMN = re.compile(rf"\b(?:(?:with|ayant pour) (?:\w+ ){{1,3}}|(?i:sku) )(?=\"?{MARK})")
_FOR = any_of("for", "pour")
_ALTERNATIVE = re.compile(r"(?:or|ou)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Sentence:
    """One sentence, and what it says of each key."""

    text: str
    readings: list[tuple[str, Reading]]
    names_a_product: bool
    is_firm: bool = True  # a number in passing, with no unit, can't contradict data
    is_listed: bool = False  # an item of a list, or a line with a label such as "Notice:"


def read_prose(prose: Prose, keys: Keys, kind: AnswerKind) -> Iterator[Sentence]:
    lines = prose.lines
    if kind.type == "text":
        # Beside a sentence that names the field, "A-1 is a teapot" is about something else.
        needs_field = any(_names_field(line, kind) for line in lines)
        for line, is_listed in zip(lines, prose.listed, strict=True):
            if line:
                yield replace(_text_statement(line, keys, kind, needs_field), is_listed=is_listed)
        return
    subjects: list[str] = []  # what a sentence without an ID is about
    answered = False
    ids_follow_values = _opens_with_value(lines, keys, kind)
    for line, has_marker in zip(lines, prose.listed, strict=True):
        if ids_follow_values or (answered and not _offers_another(line, kind)):
            subjects = []
        marked = keys.marked(line)
        is_listed = has_marker or bool(_OTHER_LABEL.match(marked))
        for sentence in sentences(marked) if line else []:
            marks = re.findall(MARK, sentence)
            if marks:
                pairs = list(_bind(sentence, keys, kind))
                subjects = marks if len(marks) == 1 else []
                answered = bool(pairs)
            else:
                reading = _follow_up(sentence, kind, answered) if subjects else None
                if reading and reading.value and keys.may_name_another(sentence):
                    reading = NONE if CORRECTION.search(sentence) else None
                pairs = [(subjects[0], reading)] if reading else []
                answered = answered or bool(pairs)
            readings = [(key, reading) for mark, reading in pairs if (key := keys.of_mark(mark)) is not None]
            yield Sentence(sentence, readings, bool(marks or pairs), _is_firm(sentence, pairs, kind), is_listed)


def read_unbound(sentence: str, keys: Keys, kind: AnswerKind) -> Reading | None:
    """A sentence that names no product, as the answer to the only question asked."""
    if kind.type == "text":
        *labels, rest = _LABEL_END.split(sentence, maxsplit=1)
        if labels and not keys.is_filler(labels[0]):
            return None
        if ABSTENTION.search(rest) and (re.match("I |Je ", rest) or language_of(rest) not in ("en", "fr")):
            return ABSTAINED
        return (None if labels else _text_in_sentence(rest, keys, kind, ids=0)) or read_value(CLOSE.sub("", rest), kind)
    if (value := canonical(sentence, kind)) is not None:
        return reading_of(value)
    reading = read_phrase(sentence, kind)
    if reading is None or reading.value is None:
        return reading
    return None if EXAMPLE.search(sentence) or keys.may_name_another(sentence) else reading


def _opens_with_value(lines: list[str], keys: Keys, kind: AnswerKind) -> bool:
    """Whether a value comes before the first ID, so that the line after an ID is the next product's."""
    for line in lines:
        if re.search(MARK, keys.marked(line)):
            break
        if canonical(_LABEL_END.split(line)[-1], kind) is not None:
            return True
    return False


def _offers_another(line: str, kind: AnswerKind) -> bool:
    return bool(CORRECTION.match(line) or _ALTERNATIVE.match(line) or canonical(line, kind))


def _text_statement(line: str, keys: Keys, kind: AnswerKind, needs_field: bool) -> Sentence:
    ends = list(_LABEL_END.finditer(line[:210]))
    # An ID may hold " - " or ":" itself, so the longest label that spells one goes first.
    spelled = [end for end in reversed(ends) if keys.spells(line[: end.start()].strip("\"' "))]
    for end in [*spelled, *ends[:3]]:
        if (key := keys.named(line[: end.start()].strip("\"' "))) is not None:
            return Sentence(line[: end.start()], [(key, read_value(line[end.end() :], kind))], True)
    marked = keys.marked(line)
    asked = [key for mark in re.findall(MARK, marked) if (key := keys.of_mark(mark)) is not None]
    if len(set(asked)) != 1:
        return Sentence(line, [], bool(asked), is_firm=False)
    reading = ABSTAINED if ABSTENTION.search(marked) else None
    if not reading and (not needs_field or _names_field(line, kind)):
        reading = _text_in_sentence(line, keys, kind, ids=1)
    if CORRECTION.search(marked) and not (reading and reading.value):
        return Sentence(line, [(asked[0], NONE)], True)
    return Sentence(line, [(asked[0], reading)] if reading else [], True, is_firm=False)


def _names_field(line: str, kind: AnswerKind) -> bool:
    return normalised(kind.field).casefold() in line.casefold() or set(words(kind.field)) <= set(words(line))


def _text_in_sentence(line: str, keys: Keys, kind: AnswerKind, ids: int) -> Reading | None:
    """The value in "The colour of the item with sku A-1 is red" or in "A-1 ships from Laval"."""
    if len(line) > MAX_PHRASE:
        return None
    names = list(re.finditer(rf'{re.escape(normalised(kind.field))}"?', line, re.IGNORECASE)) if kind.field else []
    links = [*LINK.finditer(line), *(re.finditer("[:—]", line) if ids else [])]
    links = [link for link in links if not any(name.start() <= link.start() < name.end() for name in names)]
    # Without a verb before it, as in Hindi, the value follows the name of its field.
    for link in [*sorted(links, key=re.Match.start), *(names if ids else [])]:
        subject, value = keys.marked(line[: link.end()]), CLOSE.sub("", line[link.end() :].lstrip(": "))
        marks = set(re.findall(MARK, subject))
        if len(marks) >= ids and words(value):
            # "The neighbour of A-1 is red" says nothing of A-1. In other languages, only `HEDGE` can tell.
            clause = _KEY_COLUMN.sub("", subject).rpartition(", ")[2]
            is_plain = keys.is_filler(clause) or language_of(subject) not in ("en", "fr")
            if not ids and (keys.may_name_another(subject) or re.search(r"\d", subject)):
                return None
            if any(cue.search(subject) for cue in (HEDGE, NOT, EXAMPLE, RETRACTION)) or line.endswith("?"):
                return NONE if ids else None
            return read_value(value, kind) if is_plain and len(marks) == ids and OTHER not in marks else None
        rest = keys.marked(value)
        if names and OTHER not in rest and re.match("(?:the|l[ae]) ", rest) and keys.is_filler(rest):
            return read_value(line[: link.start()], kind)  # "Red is the colour of A-1"
    return None


def _is_firm(sentence: str, pairs: list[tuple[str, Reading]], kind: AnswerKind) -> bool:
    if not pairs or GUESS.search(sentence) or re.search(rf"{MARK} ?(?:[:=]|is|est) ?\d", sentence):
        return True
    return read_phrase(sentence, kind, firm_only=True) is not None


def _follow_up(sentence: str, kind: AnswerKind, answered: bool) -> Reading | None:
    """What a sentence without an ID adds about the product named last."""
    reconsiders = CORRECTION.search(sentence) or HEDGE.search(sentence) or _ALTERNATIVE.match(sentence)
    if (value := canonical(sentence.lstrip(": "), kind)) is not None:
        return reading_of(value)
    reading = read_phrase(sentence, kind, firm_only=not reconsiders)
    if answered and reading == ABSTAINED:
        return None
    return reading or (NONE if GUESS.search(sentence) else None)


def _bind(sentence: str, keys: Keys, kind: AnswerKind) -> Iterator[tuple[str, Reading]]:
    """Each mark in the sentence with what its own clause says."""
    if EXAMPLE.search(sentence):
        return
    pieces = _SUBJECTS.split(sentence)
    gaps, groups = pieces[::2], pieces[1::2]
    # A hedge that opens or closes the sentence covers every product in it.
    closing_clauses = _CLAUSE_BREAK.split(gaps[-1])[1:]
    is_hedged = sentence.endswith("?") or any(HEDGE.search(text) for text in [gaps[0], *closing_clauses])
    for group, (before, after) in zip(groups, _clauses(gaps, kind), strict=True):
        marks = re.findall(MARK, group)
        clause = f"{before.strip()} {after.strip()}".strip()
        if _RESPECTIVELY.search(clause):
            yield from _in_order(marks, clause, kind)
            continue
        reading = read_phrase(_corrected(clause, kind), kind)
        if reading is None:
            if GUESS.search(clause) or RETRACTION.search(after) or _is_garbled_correction(clause):
                yield from ((mark, NONE) for mark in marks)
            continue
        later_clauses = _CLAUSE_BREAK.split(after, maxsplit=1)[1:]
        drifts = any(keys.may_name_another(text) and mentions(text, kind) for text in later_clauses)
        if reading.value and (is_hedged or drifts or re.search(" (?:or|ou|nor|ni) ", group)):
            reading = NONE
        yield from ((mark, reading) for mark in marks)


def _clauses(gaps: list[str], kind: AnswerKind) -> Iterator[tuple[str, str]]:
    """The text before and after each group of IDs that belongs to it."""
    values_lead = len(gaps) > 2 and bool(mentions(gaps[0][-MAX_PHRASE:], kind))
    before = gaps[0]
    for gap in gaps[1:-1]:
        breaks = list(_CLAUSE_BREAK.finditer(gap))
        if not breaks:
            after, next_before = ("", gap) if values_lead else (gap, "")
        else:
            split = breaks[0] if values_lead else breaks[-1]
            after, next_before = gap[: split.start()], gap[split.end() :]
            if not values_lead and re.search(r"\d\D{0,8}$", next_before) and not _FOR.search(next_before):
                after, next_before = gap, ""
        yield before, after
        before = next_before
    yield before, gaps[-1]


def _corrected(clause: str, kind: AnswerKind) -> str:
    """Of "12, sorry, 24", the part that stands."""
    start = max((cue.end() for cue in CORRECTION.finditer(clause)), default=0)
    if not start or HEDGE.search(clause):
        return clause
    if mentions(clause[start:][:MAX_PHRASE], kind):
        return clause[start:]
    return "" if RETRACTION.search(clause) else clause


def _is_garbled_correction(clause: str) -> bool:
    return bool(CORRECTION.search(clause) and re.search(r"\d", clause))


def _in_order(marks: list[str], clause: str, kind: AnswerKind) -> Iterator[tuple[str, Reading]]:
    found = mentions(clause[:MAX_PHRASE], kind)
    in_doubt = HEDGE.search(clause) or any(ROUGH.search(mention.before) for mention in found)
    # In "1, 2 and 3 years" the unit is said once, and only months need no converting.
    shares_years = re.search(r"\b(?:years?|ans?)\b", clause) and not all(each.has_unit for each in found)
    if len(found) == len(marks) and not in_doubt and not shares_years:
        yield from zip(marks, (reading_of(mention.value) for mention in found), strict=True)
