"""Recognises the asked keys, and other products' IDs, however they are spelled.

In prose each ID is replaced by one private-use character, its mark, so that its digits can't be taken
for a value and its punctuation can't end a sentence.
"""

import re
from collections.abc import Callable, Sequence
from functools import cached_property

from lcbench.parsing.cleanup import normalised
from lcbench.parsing.dates import DATE, with_iso_dates
from lcbench.parsing.echo import Echo
from lcbench.parsing.languages import COMMON, UNSPACED, language_of, tokens
from lcbench.parsing.numbers import NUMBER, with_digits
from lcbench.parsing.values import CURRENCY, DURATION
from lcbench.parsing.wording import ABSTENTION, FILLER, LINK, follows_link, vocabulary, words

OTHER = "\U000f0000"  # the mark of any ID that was not asked for
MARK = "[\U000f0000-\U0010ffff]"

_CODE = re.compile(r"(?=.*[^\W\d_])(?=.*\d)\S+")
_PREFIXED = re.compile(r"[^\W\d_]+[-_](\d{4,})")
_ANY_CODE = r"(?-i:[A-Z]{1,6}[-_]?\d{2,20}|[A-Z]{2,6}[-_]\d|[a-z]{2,3}[-_]\d{3,20})(?:[-_/]?[^\W_]{1,10}+){0,3}"
_START, _END = rf"(?<![^\W_{UNSPACED}])(?<!\w[-/])(?<!\d[.,])", rf"(?![^\W_{UNSPACED}]|[-/._]\w)"
_PART = re.compile(r"(\d+|[^\W\d_]+|[^-\w\s])")
# "The product after LF-1 has 12 months" says nothing of LF-1.
_LANDMARK = re.compile(
    r"\b(?:after|before|unlike|than|near|(?:next|similar|close|closest) to|same as|not|après|avant"
    r"|contrairement à|proche de) (?:product |produit )?$",
    re.IGNORECASE,
)
_BESIDE_A_NAME = FILLER | vocabulary("find locate see but while or does not isn doesn warranty garantie ne n pas mais")
# A catalog's question names the ID's column, and a reply repeats it: "the item with sku 12".
_ID_COLUMN = "id|sku|code|ref|reference|référence|number|numéro|name|named|nom|title|titre|handle|key|model|modèle"
_NOUN_BEFORE = re.compile(rf"\b(?:product|produit|item|article|{_ID_COLUMN}) [#\"]?$", re.IGNORECASE)
_WORD_BEFORE = re.compile(r"([^\W\d_]+) ?$")
_VALUE = re.compile(rf"{DATE.pattern}|{CURRENCY}|\d+(?:[ -]?[^\W\d]+)?", re.IGNORECASE)
_WITH_ITS_UNIT = re.compile(f"{DATE.pattern}|{DURATION.pattern}", re.IGNORECASE)
_WORD_AFTER = re.compile(r" ?(\w+)")
_AMOUNT_BEFORE, _AMOUNT_AFTER = (
    re.compile(rf"{CURRENCY} ?$"),
    re.compile(rf",\d| ?{CURRENCY}(?! ?\d)| (?:dollar|euro|[元円원])"),
)
_LINK_TO_AMOUNT = re.compile(rf" (?:{LINK.pattern}) (?:{CURRENCY} ?)?\d", re.IGNORECASE)
# Shops name a variant by adding to its product's name, as in "Oak pot - Dark - Large" or "Oak pot, 40".
_PART_BEFORE = re.compile(r"([^\W\d_]+) [-/—] $|^([^\W\d_][^\d:,]*), $")
_PART_AFTER = re.compile(
    r" [-/—] ([^\W\d_].*)|(?:,| [-/—]) (\w[^:=,;]*?(?:, \w[^:=,;]*?)*?)\"?(?: ?[:=|]| - | (?:is|costs|has|est|coûte) )"
)
_NUMBER_AS_LABEL = re.compile(r'"?(\d++)(?="? ?[:=|] | - | (?:is(?! the)|has|costs|est|coûte) )')
_STARTS_AN_ANSWER = re.compile(rf"\d|{CURRENCY}|{DATE.pattern}|{ABSTENTION.pattern}", re.IGNORECASE)


class Keys:
    """The keys of one request. Patterns are built on first use: well-formed replies need none."""

    def __init__(self, keys: Sequence[str], field: str = "", question: str = "") -> None:
        self.asked = list(dict.fromkeys(keys))
        self._exact = frozenset(keys)
        self._are_numbers = all(key.isdigit() for key in keys)
        self._field = field
        self._question = question

    def named(self, name: str) -> str | None:
        """The key that a whole JSON name, cell or label stands for."""
        if name in self._exact:
            return name
        if len(name) > 200:
            return None
        name = normalised(name)
        if (spelling := plain_key(name)) in self._by_spelling:
            return self._by_spelling[spelling]
        marked = re.sub(r"\([^()]*\)", "", self.marked(name.replace("_", " ")))
        marks = re.findall(MARK, marked)
        return self.of_mark(marks[0]) if len(marks) == 1 and self.is_filler(marked) else None

    def spells(self, name: str) -> bool:
        """Whether the name is an asked key and nothing more."""
        return plain_key(name) in self._by_spelling

    def is_filler(self, text: str) -> bool:
        """Whether the text holds no word that could name another product."""
        common = COMMON[language_of(text)]
        return all(word in common or self._filler.issuperset(words(word)) for word in tokens(text))

    def may_name_another(self, marked: str) -> bool:
        """Where keys are numbers, any number beside the value may be an ID. Where they are names, any unknown word."""
        if OTHER in marked:
            return True
        if self._are_numbers:
            rest, values = _WITH_ITS_UNIT.subn("", with_iso_dates(marked))
            return len(re.findall(NUMBER, rest)) > (0 if values else 1)
        return not self.are_codes and not self.is_filler(_VALUE.sub(" ", with_digits(marked)))

    def of_mark(self, mark: str) -> str | None:
        return None if mark == OTHER else self.asked[ord(mark) - ord(OTHER) - 1]

    def marked(self, text: str) -> str:
        marked = self._pattern.sub(self._mark, self._echo.removed(text))
        # Where IDs are numbers, a number of any length that labels the line is one.
        label = _NUMBER_AS_LABEL.match(marked)
        is_other = label and label[1] not in self._exact and any(key.isdigit() for key in self.asked)
        return OTHER + marked[label.end() :] if label and is_other else marked

    @cached_property
    def are_codes(self) -> bool:
        """Whether the keys look like LF-52445, so that another product's can be told by its look."""
        return all(_CODE.fullmatch(key[:100]) for key in self.asked)

    @cached_property
    def _echo(self) -> Echo:
        return Echo(self._question, self._field, self.asked)

    @cached_property
    def _filler(self) -> frozenset[str]:
        repeated = words(" ".join([self._field, *self._echo.words]))
        return FILLER | {*repeated, "warranty", "garantie", "months", "mois"}

    @cached_property
    def _marks(self) -> dict[str, str]:
        return {key: chr(ord(OTHER) + number) for number, key in enumerate(self.asked, 1)}

    @cached_property
    def _by_spelling(self) -> dict[str, str | None]:
        """Each key by its loose spellings; None where two keys share one."""
        found: dict[str, str | None] = {}
        for key in self.asked:
            for form in _forms(key):
                spelling = plain_key(form)
                found[spelling] = key if found.get(spelling, key) == key else None
        return found

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        forms = sorted({form for key in self.asked for form in _forms(key)}, key=len, reverse=True)
        asked = [_spellings(form, re.escape) for form in forms]
        # The same shape with other digits is another product.
        shapes = {
            _spellings(form, lambda part: r"\d{1,20}" if part.isdigit() else re.escape(part))
            for form in forms
            if not form.isdigit()
        } | {r"\d{1,20}" if form in self._exact else rf"\d{{{len(form)}}}" for form in forms if form.isdigit()}
        return re.compile(f"{_START}(?:{'|'.join([*asked, *sorted(shapes), _ANY_CODE])}){_END}", re.I)

    def _mark(self, match: re.Match[str]) -> str:
        written = match[0]
        key = written if written in self._exact else self._by_spelling.get(plain_key(written))
        before = match.string[max(0, match.start() - 30) : match.start()]
        after = match.string[match.end() : match.end() + 30]
        has_noun = bool(_NOUN_BEFORE.search(before) or self._echo.before_key.intersection(tokens(before)[-1:]))
        is_label = re.match(r" ?[:=]", after) or (has_noun and not follows_link(before))
        if key is None and written.isdigit():
            return OTHER if is_label or (_LINK_TO_AMOUNT.match(after) and not follows_link(before)) else written
        if key is None:
            return written if re.match(rf"{CURRENCY}\d", written) else OTHER
        if _LANDMARK.search(before):
            return OTHER
        if _CODE.fullmatch(key) and len(written) > 1:
            return self._marks[key]
        if written in self._exact and written.isdigit():
            return self._marks[key] if is_label or self._is_subject(match, before, after) else written
        if written.isdigit():
            return self._marks[key]
        if len(written) < 3 and written.isascii():  # A key such as "A" could as well be a word.
            return self._marks[key] if is_label or (written == key and LINK.match(after.lstrip())) else written
        # "Blue chair" is not meant in "Dark blue chair" or in "Blue chair XL".
        word_before, word_after = None if has_noun else _WORD_BEFORE.search(before), _WORD_AFTER.match(after)
        beside = tokens(word_before[1] if word_before else "")[-1:] + tokens(word_after[1] if word_after else "")[:1]
        common = COMMON[language_of(f"{before} {after}")]
        unknown = {part for word in beside if word not in common for part in words(word)} - self._filler
        return self._marks[key] if unknown <= _BESIDE_A_NAME and not self._is_extended(match) else OTHER

    def _is_subject(self, number: re.Match[str], before: str, after: str) -> bool:
        """Whether a number that equals an ID is the ID, as the first is in "The price of 12 is 12"."""
        if _AMOUNT_BEFORE.search(before) or _AMOUNT_AFTER.match(after):
            return False
        earlier = tokens(number.string[max(0, number.start() - 200) : number.start()])
        if follows_link(before):  # It is a value, except in "whose sku is 12", "sku: 12" or "编号为12的".
            column = tokens(LINK.sub("", before))[-1:]
            is_named = after.startswith(" 的") or not self._echo.before_key.isdisjoint(column)
            return is_named and self._exact.isdisjoint(earlier)
        is_alone = not earlier and not re.search(r"\d|\w+ \w+ \w", after)
        return bool(LINK.match(after.lstrip())) or (
            not is_alone and (len(number[0]) > 3 or self._exact.isdisjoint(earlier))
        )

    def _is_extended(self, name: re.Match[str]) -> bool:
        """Whether a dash, slash or comma joins the name to more words, which may make it another product's."""
        before = name.string[max(0, name.start() - 60) : name.start()]
        after = name.string[name.end() : name.end() + 60]
        parts = []
        if (part := _PART_BEFORE.search(before)) and (part[1] or after.startswith(":")):
            parts.append(part[1] or part[2])
        if (part := _PART_AFTER.match(after)) and not (part[1] and _STARTS_AN_ANSWER.match(with_digits(part[1]))):
            parts.append(words(part[1])[0] if part[1] else part[2])
        return any(not self.is_filler(part) and not self.spells(part) for part in parts)


def _forms(key: str) -> list[str]:
    """The key, and its number alone if that is long enough to be unmistakable."""
    key = normalised(key)
    prefixed = _PREFIXED.fullmatch(key)
    return [key, prefixed[1]] if prefixed else [key] if _PART.search(key) else []


def _spellings(key: str, pattern_of: Callable[[str], str]) -> str:
    """A pattern for the key with any separators. " - " also precedes values, so it needs a like gap in the key."""
    pieces = _PART.split(key)[1:-1]
    return "".join(f"[-_ ]{{0,{len(piece) or 1}}}" if at % 2 else pattern_of(piece) for at, piece in enumerate(pieces))


def plain_key(key: str) -> str:
    return " ".join(_PART.findall(key.casefold()))
