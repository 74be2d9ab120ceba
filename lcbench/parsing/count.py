"""Reads the answer to "how many?", among the other numbers that such a reply holds."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

from lcbench.parsing.blocks import Data, split_blocks
from lcbench.parsing.cleanup import normalised, sentences, within_bounds
from lcbench.parsing.echo import Echo
from lcbench.parsing.keys import OTHER, Keys
from lcbench.parsing.kinds import ABSTAINED, NONE, AnswerKind, Reading, agreed, reading_of
from lcbench.parsing.languages import language_of
from lcbench.parsing.loose_json import MAX_DEPTH, JsonNumber, Node, parse_strict
from lcbench.parsing.numbers import MAX_PHRASE, with_digits
from lcbench.parsing.phrases import Mention, mentions
from lcbench.parsing.records import DRAFT_WORDS
from lcbench.parsing.values import DURATION, canonical
from lcbench.parsing.wording import (
    ABSTENTION,
    CORRECTION,
    EMPTY_VALUE,
    EXAMPLE,
    FILLER,
    GUESS,
    HEDGE,
    RETRACTION,
    any_of,
    vocabulary,
    words,
)

_COUNT = AnswerKind("number")
_NO_KEYS = Keys([])

_COUNT_WORDS = vocabulary("count answer value result number num n nombre compte reponse resultat matches")
_NAME_WORDS = _COUNT_WORDS | FILLER | {"total", "matching", "match"}

_THINGS = r"(?:products?|items?|entr(?:y|ies)|cards?|match(?:es)?|produits?|articles?|fiches?|résultats?)"
_NOTHING = re.compile(
    rf"\b(?:no|aucune?|pas de|(?:not|aren't) any)(?= (?:matching |such )?{_THINGS}\b)"
    r"|\bnone\b|\baucune?(?=\W*$| ne\b| n'| des?\b)",
    re.IGNORECASE,
)
_CRITERION = re.compile(r"\b(?:warranty|garantie)(?: of| de| ?[:=])? ?\d{1,3}\b(?! produ)", re.I)
_POPULATION = re.compile(
    r"\b(?:out of|(?<!total )(?<!count )of|among|across|through|all|checked|scanned|step"
    r"|parmi|sur|des|étape)(?: the| these| all| les| ces| a total of)? $",
    re.IGNORECASE,
)
_CONTAINS = re.compile(r"\b(?:contains|lists|includes|has|contient|comprend) $", re.IGNORECASE)
_IS = r"(?:\bis|\best(?: donc)?(?: de)?|\bof|\bde|\bbe|\bto|[:=]) ?$"
_FINAL = re.compile(
    rf"\b(?:answer|final|both|matching"
    rf"|réponse|deux (?:conditions|critères)|2 (?:conditions|critères))\b\D*{_IS}"
    r"|\b(?:of (?:these|those|them|which)|among (?:these|those|them)|parmi (?:eux|ceux-ci|lesquels)|dont)"
    r",?(?: only| seuls| seulement)? $",
    re.IGNORECASE,
)
_MEETS_ALL = re.compile(r"(?: [^\W\d]+){0,4} (?:both|les 2|aux 2)\b| of (?:them|these|those)\b", re.I)
_TOTAL = re.compile(
    rf"\b(?:total|count|number|result|nombre|compte|résultat)\b\D*{_IS}|= ?$"
    r"|\b(?:so|therefore|thus|in total|that makes|that's|leaves|donc|au total|soit|cela fait)\b\D{0,25}$",
    re.IGNORECASE,
)
_VERB_BEFORE = any_of(r"(?:are|is|there's|found|find|count|counted|get|see|y (?:en )?a|compte|trouve|trouvé)")
_COUNTED_AFTER = re.compile(
    rf" (?:[^\W\d]+ ){{0,2}}?(?:{_THINGS}|have|has|ships?|do|are|ont|sont|seule?|in total|au total)\b", re.I
)
_NARROWING = any_of(r"of (?:these|those|them)|now|next|let me|parmi|maintenant|ensuite")


class _Weight(IntEnum):
    PASSING = 1  # "96 products ship from Halifax"
    TOTAL = 2  # "Total: 4"
    FINAL = 3  # "Answer: 4", or the number on a line of its own
    DATA = 4


@dataclass(frozen=True)
class _CountClaim:
    reading: Reading
    weight: _Weight


def read_count(reply: str, *, cut_off: bool, question: str = "") -> Reading:
    """The count that the reply commits to. `cut_off` says that it stopped at the output limit."""
    reply = within_bounds(reply, 1)
    document = parse_strict(reply)
    if isinstance(document, tuple):
        return _in_data(document) or NONE
    echo = Echo(DURATION.sub("period", question), "", [])
    claims: list[_CountClaim] = []
    correcting = abstains = False
    said: list[str] = []
    for block in split_blocks(reply, cut_off=cut_off):
        if isinstance(block, Data):
            if reading := _in_data(block.node):
                claims = [] if correcting else claims
                claims.append(_CountClaim(reading, _Weight.DATA))
                correcting = False
            continue
        for sentence in (
            each for line in block.lines if line for each in sentences(_NO_KEYS.marked(echo.removed(line)))
        ):
            introduction = said[-1] if said and said[-1].endswith(":") else ""
            said.append(sentence)
            cue = max(CORRECTION.finditer(sentence), key=re.Match.end, default=None)
            found = list(_in_sentence(sentence, introduction))
            if cue:
                correcting = True
                found = list(_in_sentence(sentence[cue.end() :], sentence[: cue.end()])) or found
            if found:
                claims = [] if correcting else claims
                claims.extend(found)
                correcting = False
            elif claims and (GUESS.search(sentence) or RETRACTION.search(sentence)):
                claims = [_CountClaim(NONE, _Weight.DATA)]
            abstains = abstains or bool(ABSTENTION.search(sentence))
    if not claims:
        return ABSTAINED if abstains and not cut_off else NONE
    if cut_off and correcting:
        return NONE
    if max(claim.weight for claim in claims) < _Weight.FINAL:
        # The figure may be a step on the way, unless the reply only went on to list the products.
        whole = " ".join(said)
        if cut_off and (_NARROWING.search(whole) or OTHER not in whole):
            return NONE
        if ABSTENTION.search(said[-1]):
            return ABSTAINED
    return _settled(claims)


def _settled(claims: list[_CountClaim]) -> Reading:
    top = max(claim.weight for claim in claims)
    # A total that other counts follow may be the size of the guide, or a subtotal.
    rivals = [claims[-1]] if top == _Weight.TOTAL else []
    rivals += [claim for claim in claims if claim.weight == top]
    if top == _Weight.DATA and claims[-1].weight == _Weight.FINAL:
        rivals.append(claims[-1])
    return agreed(claim.reading for claim in rivals)


def _whole(value: str | None) -> Reading:
    return reading_of(value if value and value.isdigit() else None)


def _in_data(node: Node, depth: int = 0) -> Reading | None:
    if depth > MAX_DEPTH or not isinstance(node, tuple | list):
        return None
    children = list(node) if isinstance(node, list) else []
    if isinstance(node, tuple):
        named = [(set(words(name)), member) for name, member in node]
        if any(name == {"id"} and member != "count" for name, member in named):
            return None
        scalars = [(name, member) for name, member in named if not isinstance(member, tuple | list)]
        for chosen in (
            [member for name, member in scalars if name == {"count"}],
            [member for name, member in scalars if name & (_COUNT_WORDS | {"matching"}) and name <= _NAME_WORDS],
            [member for name, member in scalars if name == {"total"}],
        ):
            if chosen:
                return agreed(map(_in_member, chosen))
        children = [member for name, member in named if DRAFT_WORDS.isdisjoint(name)]
    found = [reading for child in children if (reading := _in_data(child, depth + 1))]
    return agreed(found) if found else None


def _in_member(member: Node) -> Reading:
    if member is None:
        return ABSTAINED
    if isinstance(member, JsonNumber):
        return _whole(canonical(member, _COUNT))
    if not isinstance(member, str):
        return NONE
    if EMPTY_VALUE.fullmatch(member) or ABSTENTION.search(member):
        return ABSTAINED
    return agreed(claim.reading for claim in _in_sentence(_NO_KEYS.marked(normalised(member)), ""))


def _in_sentence(sentence: str, introduction: str) -> Iterator[_CountClaim]:
    if len(sentence) > MAX_PHRASE or EXAMPLE.search(sentence):
        return
    # The warranty in the question is the number most easily mistaken for the count.
    text = DURATION.sub("period", with_digits(_NOTHING.sub("0", sentence)))
    text = _CRITERION.sub("period", text)
    is_hedged = HEDGE.search(text) or GUESS.search(introduction[-200:]) or text.endswith("?")
    # In other languages, nothing tells the count from other numbers, so it must be the only one.
    is_foreign = language_of(sentence) not in ("en", "fr")
    for mention in mentions(text, _COUNT):
        if (weight := _weight(mention) or (_Weight.PASSING if is_foreign else None)) is None:
            continue
        describes_guide = _CONTAINS.search(mention.before) and "period" not in text
        if weight < _Weight.FINAL and (describes_guide or ABSTENTION.search(text)):
            continue
        yield _CountClaim(NONE if is_hedged or mention.is_rough else _whole(mention.value), weight)


def _weight(mention: Mention) -> _Weight | None:
    """How plainly the number is given as the count; None if it is some other number."""
    before, after = mention.before, mention.after
    if _POPULATION.search(before) or re.search(rf"{OTHER}[ :(-]*$", before):
        return None
    stands_alone = not words(before) and not re.match(r" ?[\w+]", after) and OTHER not in before
    if stands_alone or _FINAL.search(before) or _MEETS_ALL.match(after):
        return _Weight.FINAL
    if _TOTAL.search(before) and not re.match(r" ?\+", after):
        return _Weight.TOTAL
    is_counted = _COUNTED_AFTER.match(after) or _VERB_BEFORE.search(" ".join(before.split()[-3:]))
    return _Weight.PASSING if is_counted or mention.is_rough or not before or before.endswith(": ") else None
