"""Reads the one value in a phrase that is known to be about one product."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from lcbench.parsing.dates import DATE, iso_date, with_iso_dates
from lcbench.parsing.kinds import ABSTAINED, NONE, AnswerKind, Reading, agreed, reading_of
from lcbench.parsing.numbers import MAX_PHRASE, NUMBER, parse_number, plain, with_digits
from lcbench.parsing.values import CURRENCY, DURATION, MULTIPLIER, canonical, months_in
from lcbench.parsing.wording import ABSTENTION, CLOSE, EMPTY_VALUE, HEDGE, NEGATED, ROUGH, any_of, words

_FIGURE = re.compile(rf"(?<![\w.])(?:{DURATION.pattern}|(?P<bare>{NUMBER})(?!\d|[.,]\d))", re.IGNORECASE)
_SIGN_AND_CURRENCY = re.compile(rf"(?P<minus>(?<![\w-])-(?! ))?(?:{CURRENCY} ?(?P<late_minus>-)?)?$")
_LOCATOR = re.compile(
    r"(?:\b(?:entry|line|row|page|card|section|position|item|product|entrée|ligne|fiche|produit|no\.?|p\.?)|#) ?$",
    re.IGNORECASE,
)
_RANGE_OR_DOUBT = re.compile(r" ?(?:\?|\(\?|\+|-?ish\b|-? ?(?:or|ou)\b|(?:[-/~]|to|à|and|et) ?\D?\d)", re.I)
_LINK = r"(?:and|et|for|pour|but|mais|not|while|instead|rather|au|plutôt|respective\w+)"
# A bare number is a number of months only if no noun follows it, unlike the 10 of "10 L can".
_NOUN = re.compile(rf"[ -]?(?!{_LINK}\b)(?:[^\W\d_]|[%$€£\"])")
_OTHER_PERIOD = any_of(r"returns?|refunds?|shipping|delivery|shelf life|retours?|livraison|remboursement")
_INTERVAL = re.compile(r"\b(?:every|after|within|tous les|après) $", re.IGNORECASE)
_CLAUSE_BREAK = re.compile(r"[,;(|]|\b(?:and|et|but|mais|with|avec)\b")


@dataclass(frozen=True)
class Mention:
    """A value in a phrase, with the text around it."""

    value: str | None
    before: str
    after: str
    has_unit: bool

    @property
    def is_rough(self) -> bool:
        return bool(ROUGH.search(self.before[-20:]) or _RANGE_OR_DOUBT.match(self.after))


def read_value(text: str, kind: AnswerKind) -> Reading:
    """A JSON value, a table cell or the right-hand side of `ID: value`."""
    if EMPTY_VALUE.fullmatch(text.strip("\"'. ")):
        return ABSTAINED
    value = canonical(text, kind)
    if value is not None or kind.type == "text":
        return reading_of(value)
    return read_phrase(text, kind) or NONE


def read_phrase(phrase: str, kind: AnswerKind, *, firm_only: bool = False) -> Reading | None:
    """What the phrase says, or None if it is silent. `firm_only` wants a unit or the field's name."""
    if len(phrase) > MAX_PHRASE:
        return NONE
    found = mentions(phrase, kind)
    labelled = [mention for mention in found if _follows_field(mention, kind)]
    if kind.type != "months" and labelled:
        found = labelled
    if ABSTENTION.search(phrase) or EMPTY_VALUE.fullmatch(phrase.strip(":=-\"'.,; ")):
        return NONE if labelled or any(mention.has_unit for mention in found) else ABSTAINED
    if not found or (firm_only and not labelled and not any(mention.has_unit for mention in found)):
        return None
    if HEDGE.search(phrase) or phrase.rstrip().endswith("?") or any(mention.is_rough for mention in found):
        return NONE
    return agreed(reading_of(mention.value) for mention in found)


def mentions(phrase: str, kind: AnswerKind) -> list[Mention]:
    """The values of the right kind that the phrase puts forward."""
    found = _dates(phrase, kind) if kind.type == "date" else _figures(with_digits(phrase), kind)
    return [mention for mention in found if not NEGATED.search(mention.before[-50:])]


def _around(match: re.Match[str]) -> tuple[str, str]:
    return match.string[max(0, match.start() - 80) : match.start()], match.string[match.end() :][:40]


def _dates(phrase: str, kind: AnswerKind) -> Iterator[Mention]:
    for match in DATE.finditer(with_iso_dates(phrase)):
        yield Mention(iso_date(match, day_first=kind.day_first), *_around(match), has_unit=False)


def _figures(phrase: str, kind: AnswerKind) -> Iterator[Mention]:
    for match in _FIGURE.finditer(phrase):
        before, after = _around(match)
        prefix = _SIGN_AND_CURRENCY.search(before[-8:])
        assert prefix  # the pattern matches the empty string
        before = before.removesuffix(prefix[0])
        is_negative = bool(prefix["minus"] or prefix["late_minus"])
        if match["bare"] and _LOCATOR.search(before[-12:]):
            continue
        if kind.type == "months" and not match["bare"]:
            clause = _CLAUSE_BREAK.split(before)[-1] + " " + _CLAUSE_BREAK.split(after)[0]
            is_other_period = _OTHER_PERIOD.search(clause) and not _OTHER_PERIOD.search(kind.field)
            if is_other_period or _INTERVAL.search(before):
                continue
            number = months_in(match, kind)
        else:
            is_range = _RANGE_OR_DOUBT.match(after)
            if kind.type == "months" and (prefix[0].strip("-") or (_NOUN.match(CLOSE.sub("", after)) and not is_range)):
                continue
            digits = match["bare"] or match["years"] or match["months"]
            number = parse_number(digits, decimal_comma=kind.decimal_comma)
        if number is None or MULTIPLIER.match(after) or (kind.type == "number" and match["extra"]):
            value = None
        else:
            value = plain(number.copy_negate() if is_negative else number)
        yield Mention(value, before, after, has_unit=kind.type == "months" and not match["bare"])


def _follows_field(mention: Mention, kind: AnswerKind) -> bool:
    field = words(kind.field)
    clause = words(re.split(r"[\d,;]", mention.before)[-1])
    return bool(field) and set(field) <= set(clause[-len(field) - 3 :])
