"""The user's own questions: their table, the kind of each answer, and the passages that hold it."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import Literal

from lcbench.common.errors import InputError
from lcbench.common.files import MEGABYTE
from lcbench.common.terminal import note
from lcbench.parsing import AnswerKind, canonical
from lcbench.parsing.free import NO, YES, plain_words
from lcbench.sources.guide import Card
from lcbench.sources.tables.cells import Exact, is_nothing, listed, read_date, read_number
from lcbench.sources.tables.columns import NOTATION_OPTIONS
from lcbench.sources.tables.formats import table_in
from lcbench.sources.tables.table import CatalogTable, check_limit, squeezed
from lcbench.spec import RunSpec

MOST_BYTES, MOST_QUESTIONS = 20 * MEGABYTE, 5000
SHORT_WORDS = 5
MOST_CANDIDATES = 3  # passages that may each hold the answer, all of which then go into the guide
_COLUMNS = {"question": ("question", "query"), "answer": ("answer", "reponse"), "evidence": ("evidence",)}
# Several pieces of evidence: quotations in a JSON list, then anything with these separators.
_SEPARATORS = (r"(?<=[.!?]), |[;|]", ",")


@dataclass(frozen=True)
class OwnQuestion:
    text: str
    answer: str
    kind: AnswerKind | None  # None where only a judge can grade it
    places: tuple[int, ...]  # of its passages
    enough: Literal["all", "any", "unknown"]  # how many of those the answer needs


class Unusable(Exception):
    """Why a question is left out."""


def read_questions(path: Path, finder: "Finder", spec: RunSpec) -> tuple[list[OwnQuestion], dict[str, str]]:
    """Those that can be asked, and why each of the others can't."""
    names = replace(spec, key="question", field="answer", sheet=None if spec.guide else spec.sheet)
    with table_in(path, names, MOST_BYTES, "--questions") as table:
        check_limit(len(table.places), MOST_QUESTIONS, "questions")
        rows = list(zip(*(_column(table, name) for name in _COLUMNS), strict=True))
    for line in table.notes:
        note(f"{path.name}: {line}")
    answers = defaultdict(set)
    for question, answer, _ in rows:
        answers[question].add(answer.casefold())
    usable, left_out = {}, {}
    for row, (question, answer, evidence) in enumerate(rows):
        try:
            if row in table.overlong or (answer.endswith("?") and not question.endswith("?")):
                raise Unusable("its cells have slipped, as an unquoted comma makes them")
            if not question or is_nothing(answer):
                raise Unusable("it lacks its question or its answer")
            if len(answers[question]) > 1:
                raise Unusable("the file gives it different answers")
            truth, kind = _value(answer, question, spec)
            if kind is None and not spec.judge:
                raise Unusable(f"an answer of over {SHORT_WORDS} words needs --judge MODEL")
            found = finder.find(question, [answer, truth], "" if is_nothing(evidence) else evidence)
            if kind and re.fullmatch(r"[1-6]\d{4}", answer) and not finder.holds([answer], found[0]):
                raise Unusable(
                    "its answer is not in its evidence, and may be a date that a spreadsheet saved as a number"
                )
            usable[question] = OwnQuestion(question, truth, kind, *found)
        except Unusable as reason:
            left_out[question or table.where([row])] = str(reason)
    return list(usable.values()), left_out


def _column(table: CatalogTable, name: str) -> Sequence[str]:
    found = [header for header in table.columns if squeezed(re.sub(r" \(\d+\)$", "", header)) in _COLUMNS[name]]
    if len(found) > 1 or not (found or name == "evidence"):
        raise InputError(f"It needs one column named {name}, and has {listed(table.columns)}. Rename them.")
    return table.columns[found[0]] if found else [""] * len(table.places)


def _value(answer: str, question: str, spec: RunSpec) -> tuple[str, AnswerKind | None]:
    """A number or date is written in one way, so that a reply can give it in any."""
    # Version 3.10 is not 3.1, and a leading zero makes a code.
    number = None if re.match(r"0\d", answer) or "version" in question.lower() else read_number(answer)
    for kind, readings in (
        (AnswerKind("number"), (answer, answer, "") if number and isinstance(answer, Exact) else number),
        (AnswerKind("date", day_first=spec.dates == "dmy"), read_date(answer)),
    ):
        if readings:
            chosen, choices = NOTATION_OPTIONS[kind.type]
            (first, second, unit), given = readings, getattr(spec, chosen)
            if first and second and first != second and not given:
                raise Unusable(f"its answer can be read in two ways, so give --{chosen} {' or '.join(choices)}")
            value = (second or first if given == choices[1] else first or second) or ""
            if canonical(truth := f"{value} {unit}".strip(), kind):
                return truth, kind
    # Some scripts have no spaces, and a word for about every two characters.
    is_short = len(answer.split()) <= SHORT_WORDS and len(plain_words(answer)) <= 3 * SHORT_WORDS
    return answer, AnswerKind("text") if is_short else None


class Finder:
    """Finds passages by their words, whatever the case, punctuation and line breaks."""

    def __init__(self, passages: Sequence[Card], names: Mapping[str, Sequence[int]], *, are_rows: bool) -> None:
        """`names` are what evidence may call passages: the ID of a row, or the name of a file."""
        self._texts = [_spaced(passage.text) for passage in passages]
        self._whole = "".join(text[:-1] for text in self._texts) + " "
        self._starts = list(accumulate((len(text) - 1 for text in self._texts), initial=0))
        self._names, self._are_rows = {name.casefold(): places for name, places in names.items()}, are_rows

    def find(
        self, question: str, answers: Sequence[str], evidence: str
    ) -> tuple[tuple[int, ...], Literal["all", "any", "unknown"]]:
        if not evidence:
            if set(plain_words(answers[0])) <= YES | NO or not (holding := self._holding(answers, question)):
                raise Unusable("no passage contains its answer, so give its evidence")
            if len(holding) > MOST_CANDIDATES:
                raise Unusable("many passages contain its answer, so give its evidence")
            return tuple(holding), "any"
        splits = ([evidence], *(re.split(separator, evidence) for separator in _SEPARATORS))
        found = ([self._named(part.strip()) for part in parts if part.strip()] for parts in splits)
        if not (pieces := next((pieces for pieces in found if pieces and all(pieces)), None)):
            raise Unusable("its evidence is not the name or a quotation of a passage")
        places = sorted({place for choices in pieces for choice in choices for place in choice})
        if all(len(choices) == 1 for choices in pieces):
            return tuple(places), "all"
        # It names a whole file, or words that stand in several places.
        if 0 < len(holding := self._holding(answers, question, places)) <= MOST_CANDIDATES:
            return tuple(holding), "any"
        return tuple(places), "unknown"

    def holds(self, answers: Sequence[str], among: Sequence[int]) -> bool:
        return bool(self._holding(answers, "", among))

    def _named(self, evidence: str) -> list[range]:
        """Each run of passages that it may mean."""
        if (name := evidence.casefold().replace("\\", "/").removeprefix("./")) in self._names:
            return [range(place, place + 1) for place in self._names[name]]
        quotation = _spaced(evidence)
        if not quotation.strip():
            return []
        ends = ((found.start(), found.end() - 2) for found in re.finditer(re.escape(quotation), self._whole))
        runs = list(
            dict.fromkeys(range(bisect_right(self._starts, a) - 1, bisect_right(self._starts, b)) for a, b in ends)
        )
        return runs if len(runs) <= MOST_CANDIDATES else []

    def _holding(self, answers: Sequence[str], question: str, among: Sequence[int] | None = None) -> list[int]:
        number = read_number(answers[-1])
        for spelling in filter(str.strip, map(_spaced, [*answers, *([number[0] or ""] if number else [])])):
            if places := [place for place in among or range(len(self._texts)) if spelling in self._texts[place]]:
                break
        else:
            return []
        if not self._are_rows:
            return places
        # Many rows share a value. The one that is meant has every word of the question that any of them has.
        asked = set(_spaced(question).split())
        shared = {place: asked.intersection(self._texts[place].split()) for place in places}
        everything = set[str]().union(*shared.values())
        return [place for place in places if shared[place] == everything] or places


def _spaced(text: str) -> str:
    """With each number in one spelling, so that 560.7 is found in "560,70 €"."""
    spelt = (
        (word[0].isdigit() and canonical(word, AnswerKind("number"))) or word for word in plain_words(text) if word
    )
    return "".join(f" {word}" for word in spelt) + " "
