"""How the truth's own form decides the ways in which a reply may write it."""

import re
from dataclasses import replace

from lcbench.parsing.cleanup import normalised
from lcbench.parsing.kinds import AnswerKind
from lcbench.parsing.languages import DECIMAL_COMMA, language_of
from lcbench.parsing.numbers import NUMBER
from lcbench.parsing.values import CURRENCY, DURATION, canonical
from lcbench.parsing.wording import vocabulary, words

_PRICES = vocabulary("price cost fee prix cout tarif preis precio preco prezzo prijs cena цена 价格 単価 価格 가격")
# A leading zero makes it a code.
_PLAIN_AMOUNT = re.compile(rf"(?:{CURRENCY} ?)?(?!0\d){NUMBER}(?: ?{CURRENCY})?")
_SYMBOL = re.compile("[$€£¥₹₩₽]")
_MEASURE = re.compile(rf"\d,\d{{3}}\b|\d ?(?:[kmc]?[gml]|lbs?|oz|units|pieces|{CURRENCY})(?!\w)|{CURRENCY} ?\d")
_LEAD_IN = (
    r"(?:(?:(?:located|based|made|manufactured|listed|classified|categori[sz]ed|stored) )?(?:in|of|from|by|as|under) )?"
)


def kinds_to_try(truth: str, kind: AnswerKind, reply: str) -> list[AnswerKind]:
    """The kinds to read the reply as. The first says what was read, unless another finds the truth."""
    if kind.type in ("ids", "months") or reply.strip() == truth:
        return [kind]
    language = language_of(reply := normalised(reply[-2000:]))
    if kind.type == "date":
        return [replace(kind, day_first=kind.day_first or language != "en")]
    if kind.type == "number" and (period := DURATION.fullmatch(truth)) and (period["months"] or DURATION.search(reply)):
        return [replace(kind, type="months")]
    kinds = [kind]
    if kind.type == "text":  # A column is text if many of its cells are, such as "on request".
        as_date = replace(kind, type="date", day_first=language != "en")
        if (day := canonical(truth, as_date)) and day == canonical(truth, replace(as_date, day_first=language == "en")):
            return [kind, as_date]
        if not _is_amount(truth, kind, reply):
            return kinds
        kinds.append(replace(kind, type="number"))
    # In German, 1.854 is either a number as the guide writes it, or 1854.
    return [*kinds, replace(kinds[-1], decimal_comma=True)] if language in DECIMAL_COMMA else kinds


def _is_amount(truth: str, kind: AnswerKind, reply: str) -> bool:
    """Version 1.10 is not 1.1, and model 500 is not the 500 Pro, so something must show that this is a quantity."""
    symbols = set(_SYMBOL.findall(truth))
    if not _PLAIN_AMOUNT.fullmatch(truth) or (symbols and set(_SYMBOL.findall(reply)) - symbols):
        return False
    return bool(_PRICES.intersection(words(kind.field)) or _MEASURE.search(f"{truth}; {reply}"))


def is_truth(value: str | None, truth: str, kind: AnswerKind) -> bool:
    """Text may keep the words that lead to it in a sentence: "made of oak", "in the Lighting category"."""
    wanted = canonical(truth, replace(kind, decimal_comma=False) if kind.decimal_comma else kind)
    if value is None or wanted is None or value == wanted or kind.type != "text":
        return value is not None and value == wanted
    text, field = rf'"?{re.escape(wanted)}"?', re.escape(kind.field.casefold())
    return bool(re.fullmatch(rf"{_LEAD_IN}(?:{text}|the {text} {field}|the {field} {text})", value))
