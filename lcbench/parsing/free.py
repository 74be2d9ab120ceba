"""Reads the reply to a question in the user's own words, which has no ID to bind its value to."""

import re
import unicodedata
from itertools import pairwise

from lcbench.parsing.cleanup import normalised, within_bounds, without_markup
from lcbench.parsing.kinds import ABSTAINED, NONE, AnswerKind, Reading, reading_of
from lcbench.parsing.languages import tokens
from lcbench.parsing.numbers import MAX_PHRASE, with_digits
from lcbench.parsing.phrases import Mention, mentions, read_value
from lcbench.parsing.values import canonical
from lcbench.parsing.wording import ABSTENTION, EMPTY_VALUE, FILLER, HEDGE, NOT, any_of, vocabulary, words

# A sentence may put this many words of its own around the value. A whole passage is no answer.
MOST_OTHER_WORDS = 10
MOST_WORDS_AN_ITEM = 3
YES, NO = vocabulary("yes oui true vrai"), vocabulary("no non false faux")
_JOINS = vocabulary("and or et ou nor ni")
_ARTICLES = vocabulary("a an the le la les l un une")
_SMALL_WORDS = FILLER | {word.removesuffix("s") for word in FILLER}
# A question that asks for a threshold is answered by a bound in the same direction.
_BOUNDS = (
    (any_of("above|over|minimum|least|au-delà|partir"), any_of("more than|over|at least|plus de|au moins")),
    (
        any_of("below|under|maximum|most|limit|up to|jusqu'à"),
        any_of("less than|under|at most|up to|moins de|au plus|jusqu'à"),
    ),
)
# Each group is one unit, so that 30 days is not taken for 30 minutes.
_UNITS = {
    word: spellings
    for spellings in (
        *("ms millisecond", "sec second seconde", "min minute", "h hr hour heure", "day jour", "week semaine"),
        *("month moi", "year an annee", "mg", "g gram gramme", "kg kilo kilogram", "lb pound", "oz ounce", "ml"),
        *("l litre liter", "mm", "cm", "m metre meter", "km", "mile", "kb", "mb", "gb", "tb", "% percent"),
        *("$ usd cad aud dollar", "€ eur euro", "£ gbp"),
    )
    for word in spellings.split()
}


def plain_words(text: str) -> list[str]:
    """Without case, accents and a plural's s. C++ is not C, so those signs stay."""
    text = unicodedata.normalize("NFKC", text)
    found = tokens(re.sub(r"(?<=\w)\+\+|(?<=\w)#", lambda sign: "plus" if "+" in sign[0] else "sharp", text))
    return [token if token[0].isdigit() else re.sub(r"(?<=\w{3})s$", "", "".join(words(token))) for token in found]


def read_free(reply: str, truth: str, kind: AnswerKind, question: str, *, cut_off: bool) -> Reading:
    text = _one_line(within_bounds(reply, 1))
    if cut_off or not text:
        return NONE
    if kind.type == "text":
        return _text(text, truth, kind, question)
    reading = _number(text, truth, kind, question) if kind.type != "date" else read_value(text, kind)
    # A reply that doesn't even mention the answer is a plain miss, and no fault of the reader's.
    is_there = canonical(truth, kind) in [mention.value for mention in mentions(text[:MAX_PHRASE], kind)]
    return Reading("value", text[:300]) if reading == NONE and not is_there else reading


def _one_line(reply: str) -> str:
    """Several short lines are a list. Its items get commas between them, so that they are seen as rivals."""
    lines = [line for raw in reply.splitlines() if (line := without_markup(normalised(raw)))]
    items = sum(len(line.split()) <= MOST_WORDS_AN_ITEM and not line.endswith(":") for line in lines)
    return ", ".join(line.rstrip(".,") for line in lines) if items > 1 else " ".join(lines)


def _number(text: str, truth: str, kind: AnswerKind, question: str) -> Reading:
    # "The Z 500 weighs 3 kg" repeats a number of the question.
    for name in sorted(set(re.findall(r"[\w-]*\d(?:[.,]?[\w-])*", question))):
        if canonical(text, kind) is None and canonical(name, kind) != canonical(truth, kind):
            text = re.sub(rf"(?<![\w.,-]){re.escape(name)}(?![\w-]|[.,]\d)", "it", text)
    for asks_for_one, bound in _BOUNDS:
        text = bound.sub("", text) if asks_for_one.search(question) else text
    reading, given, wanted = read_value(text, kind), _units(text), _units(truth)
    if kind.type != "number" or not (given and wanted):
        return reading
    if given.isdisjoint(wanted):
        return Reading("value", f"{reading.value} {min(given).split()[-1]}") if reading.value else reading
    # In "12% after five orders in one year", only one number has the unit of the answer.
    alike = [
        one for one in mentions(text[:MAX_PHRASE], kind) if _units(f"{_sign(text, one)}0{one.after[:12]}") & wanted
    ]
    if reading == NONE and len(alike) == 1 and not (alike[0].is_rough or HEDGE.search(text) or "?" in text):
        return reading_of(alike[0].value)
    return reading


def _sign(text: str, mention: Mention) -> str:
    """The currency sign that a mention leaves out of the text before it."""
    return "".join(re.findall(rf"{re.escape(mention.before[-30:])} ?([$€£])", text)[:1]) if mention.before else text[:1]


def _units(text: str) -> set[str]:
    beside = re.findall(r"([$€£]) ?\d|\d[ -]?([$€£%]|[^\W\d]+)", with_digits(text))
    names = ("".join(words(before + after)) or before + after for before, after in beside)
    return {unit for name in names if (unit := _UNITS.get(name) or _UNITS.get(name.removesuffix("s")))}


def _text(text: str, truth: str, kind: AnswerKind, question: str) -> Reading:
    right, other = Reading("value", canonical(truth, kind)), Reading("value", canonical(text[:300], kind))
    said, wanted, asked = plain_words(text), plain_words(truth), set(plain_words(question))
    if said == wanted:
        return right
    if EMPTY_VALUE.fullmatch(text.strip("\"'. ")) or ABSTENTION.search(text):
        return ABSTAINED
    if len(wanted) == 1 and (side := next((side for side in (YES, NO) if wanted[0] in side), None)):
        is_plain = re.match(r"[^\W_]+ ?(?:[.,:;!]|$)", text) and said[0] in YES | NO and not HEDGE.search(text)
        return NONE if not is_plain else right if said[0] in side else other
    # To "Which warehouse?", "Leeds" says as much as "the Leeds warehouse".
    core = [word for place, word in enumerate(wanted) if word not in _JOINS and (place or word not in _ARTICLES)]
    needed = [word for word in core if word not in asked] or core or wanted
    is_list = bool(_JOINS.intersection(wanted)) or "," in truth
    kept = [word for word in said if word in needed]
    if set(kept) != set(needed) or not (is_list or kept[: len(needed)] == needed):
        return other
    own_words = [word for word in said if word not in {*wanted, *asked, *_SMALL_WORDS}]
    # Names and numbers could be rival answers, and a first word is a name unless a common word follows it.
    names = re.findall(r"(?<=[^.!?:] )[A-ZÀ-Þ]\w*|\d\S*|^\w+(?= [A-ZÀ-Þ]|.*,)", text)
    has_rival = any(name in own_words for name in plain_words(" ".join(names)))
    beside = {word for pair in pairwise(said) if set(pair) & set(needed) for word in pair}
    items = len(re.split("[,/;]", text))
    is_listed = not is_list and bool(_JOINS & beside or (items > 1 and 0 < len(own_words) < 2 * items))
    has_doubt = text.endswith("?") or any(cue.search(text) and not cue.search(truth) for cue in (HEDGE, NOT))
    # A single word more may change the value, as in "dark oak".
    is_longer = len(own_words) > (0 if is_list or len(said) == len(wanted) + 1 else MOST_OTHER_WORDS)
    return NONE if has_rival or is_listed or has_doubt or is_longer else right
