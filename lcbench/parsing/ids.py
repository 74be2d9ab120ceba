"""Reads a set of product IDs: the answer to "which products refer to this one?"."""

import json
import re
from collections.abc import Iterator

from lcbench.parsing.cleanup import normalised, sentences, spoken_part, without_citations
from lcbench.parsing.kinds import ABSTAINED, NONE, Reading
from lcbench.parsing.wording import ABSTENTION, GUESS, HEDGE, RETRACTION, any_of

LONGEST = 20_000
_JSON = re.compile(r"[{\[].*[}\]]", re.S)
_DOUBT = re.compile(r"\b(?:not|no|neither|nor|except|or|pas|aucun|ni|sauf|ou)\b|n't\b|\?", re.IGNORECASE)
_NOBODY = re.compile(r"\b(?:none|no (?:other )?products?|aucun)\b", re.IGNORECASE)
_NO_MORE = re.compile(r"\b(?:no others?|aucun autre)\b", re.IGNORECASE)
_ANSWER = re.compile(r"^\W*(?:final answer|answer|réponse(?: finale)?)\W*:", re.IGNORECASE | re.M)
_EXCLUDED = any_of(
    r"exclu\w+|omit\w+|left (?:\w+ )?out|\w*(?:not|n't) (?:\w+ )?(?:include|count|refer|qualif)\w*|^(?:but )?not",
    r"(?:only|merely|just) (?:\w+ )?(?:sold apart|mention\w*|name[sd])|(?:sold apart|vendus? séparément)(?! from| d)",
    r"(?:sold apart from|vendus? séparément d[ue]) (?:product |produit )?(?:it|ASKED)|écartée?s?|ne renvoien?t? pas",
    also=["excluded"],
)
_NOT_EXCLUDED = re.compile(r"(?:not|n't|pas|no|nicht) (?:\w+ )?(?:exclu|omit|ausgeschl)", re.IGNORECASE)
_INCLUDED = re.compile(r"\b(?:also|too|aussi)\b|(?:refers? to|renvoien?t? au) (?:product |produit )?(?:it|ASKED)")
_UNSURE = re.compile(rf"{GUESS.pattern}|\b(?:maybe|perhaps|probably|possibly|might|may|could|peut-être)\b|\?", re.I)
_ASIDE = re.compile(r";|(?=\([^()]*\d)|(?<=\))|, (?=(?:but|while|whereas|mais|not|excluding)\b)")


def read_ids(reply: str, asked: str, *, cut_off: bool) -> Reading:
    """The IDs in order, with spaces between them. They have the shape of `asked`, which is the question's own."""
    text = "\n".join(map(normalised, spoken_part(without_citations(reply)).splitlines()))
    if cut_off or len(text) > LONGEST:  # a list that broke off may have been about to go on
        return NONE
    prefix = asked.rstrip("0123456789")
    pattern = re.compile(rf"(?<![\w-]){re.escape(prefix)}(\d{{{4 if not prefix else 1},}})(?![\w-])", re.IGNORECASE)

    def ids_in(part: str) -> set[str]:
        return {prefix + digits for digits in pattern.findall(part)}

    if (found := _JSON.search(text)) and (data := _parsed(found[0])) is not None:
        around, lists = text[: found.start()] + text[found.end() :], list(_lists(data))
        if not lists and "null" in found[0]:
            return ABSTAINED
        # A citation such as [1] beside the IDs is no answer, and nor is JSON that has them in a string.
        if lists and (ids_in(found[0]) or not any(lists) or not ids_in(around)):
            if len(lists) > 1 or HEDGE.search(around) or RETRACTION.search(around) or _DOUBT.search(json.dumps(lists)):
                return NONE
            return Reading("value", " ".join(sorted(ids_in(" ".join(map(str, lists[0]))))) or "none")
    # The reply may work its way to the answer, and name other products as it goes.
    lines = [line for line in _ANSWER.split(text)[-1].splitlines() if line.strip()]
    labelled = [line for line in lines if re.match(rf"\W*{re.escape(asked)}\W*:", line) and ids_in(line) != {asked}]
    said = "\n".join(labelled if len(labelled) == 1 and labelled[0] is lines[-1] else lines)
    clauses = [each for line in said.split("\n") for one in sentences(line) for each in _ASIDE.split(one)]
    notes = [clause for clause in clauses if _excludes(pattern.sub("ID", clause.replace(asked, "ASKED")))]
    is_unsure, said = _UNSURE.search(said), "\n".join(clause for clause in clauses if clause not in notes)
    if notes and (is_unsure or ids_in(" ".join(notes)) & ids_in(said) - {asked}):
        return NONE
    if not (named := ids_in(said) - {asked}):
        if _NOBODY.search(said):
            return Reading("value", "none")
        # The asked ID alone is a wrong answer, and no sign of a broken chat template.
        is_echo = ids_in(said) and not re.search(r"\w", pattern.sub("", said))
        return Reading("value", asked) if is_echo else ABSTAINED if ABSTENTION.search(said) else NONE
    in_doubt = _DOUBT.search(_NO_MORE.sub("", said)) or HEDGE.search(said) or RETRACTION.search(said)
    return NONE if in_doubt else Reading("value", " ".join(sorted(named)))


def _excludes(clause: str) -> bool:
    """Whether the clause, with ID for each product, plainly leaves out one product or one list of them."""
    rest, cues = _EXCLUDED.subn("", clause.strip("( "))
    lists = re.findall(r"\bID\b(?:(?:,|,? and| et) ID)*", clause)
    return cues > 0 and len(lists) == 1 and not _NOT_EXCLUDED.search(clause) and not _INCLUDED.search(rest)


def _parsed(text: str) -> object:
    try:
        # Pairs are kept as they come, since a repeated name is two answers.
        return json.loads(text, object_pairs_hook=lambda pairs: dict(enumerate(value for _, value in pairs)))
    except (ValueError, RecursionError):
        return None


def _lists(data: object) -> Iterator[list[object]]:
    """The innermost lists."""
    members = list(data.values()) if isinstance(data, dict) else data if isinstance(data, list) else []
    if isinstance(data, list) and not any(isinstance(member, dict | list) for member in members):
        yield members
    for member in members:
        yield from _lists(member)
