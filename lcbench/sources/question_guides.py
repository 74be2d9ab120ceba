"""Guides that grow around the passages which hold the answers to the user's own questions."""

import copy
import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path, PurePosixPath
from typing import Self

from lcbench.common.errors import InputError
from lcbench.common.seeded_random import SeededRandom
from lcbench.sources.documents.prose import read_prose
from lcbench.sources.generator import Generator
from lcbench.sources.guide import Card, Guide
from lcbench.sources.questions import Finder, OwnQuestion, read_questions
from lcbench.sources.recipe import Recipe
from lcbench.sources.tables.catalog import rows_of
from lcbench.sources.tables.cells import listed
from lcbench.sources.wording import question_sentences
from lcbench.spec import RunSpec

GOLDEN = (math.sqrt(5) - 1) / 2  # Steps of this share of a circle spread any number of trials evenly.


@dataclass(frozen=True)
class QuestionGuide(Guide):
    asked: Sequence[tuple[OwnQuestion, tuple[str, ...]]] = ()  # each with the keys of its passages


class QuestionSource(Generator):
    """A trial has the same questions at every size, as far as their passages fit. No guide is the start of another."""

    def __init__(self, recipe: Recipe, spec: RunSpec, lookups: int) -> None:
        super().__init__(recipe)
        material = Path(spec.guide or spec.documents or "").expanduser()
        self.name = material.resolve().name
        self._is_prose = not spec.guide
        self._seed = spec.seed
        self._lookups = lookups
        names: dict[str, list[int]] = defaultdict(list)
        if self._is_prose:
            prose = read_prose(material)
            texts, self.notes, intro = prose.paragraphs, prose.notes, question_sentences(self.wording.language)["intro"]
            for place, file in enumerate(map(PurePosixPath, prose.files)):
                for name in {str(file), file.name, file.stem, f"{self.name}/{file}"}:
                    names[name].append(place)
        else:
            keys, texts, self.notes, intro = rows_of(material, spec)
            for place, key in enumerate(keys):
                names[key].append(place)
        self.wording = self.wording.model_copy(update={"intro": intro})
        self._passages = [Card(f"passage {place + 1}", {}, text) for place, text in enumerate(texts)]
        self._lengths = [len(text) / self.card_length if self._is_prose else 1 for text in texts]
        self.max_cards = self.whole = math.ceil(sum(self._lengths))
        path = Path(spec.questions or "").expanduser()
        finder = Finder(self._passages, names, are_rows=not self._is_prose)
        self.questions, self.left_out = read_questions(path, finder, spec)
        if not self.questions:
            raise InputError(" ".join([f"No question of {path.name} can be asked.", *reasons(self.left_out)]))
        self.notes = [*self.notes, *reasons(self.left_out)]
        self.fingerprint = hashlib.sha256(repr([texts, self.questions]).encode()).hexdigest()[:16]
        self.fewest_cards = max(math.ceil(self._length(question.places)) for question in self.questions)
        # With one answer, or few, the commonest says nothing about guessing.
        commonest = max(Counter(question.answer.casefold() for question in self.questions).values())
        self.floor, self.choices = (commonest - 1) / len(self.questions), ()

    def without(self, known: Collection[str]) -> Self:
        source = copy.copy(self)
        source.questions = [question for question in self.questions if question.text not in known]
        return source

    def guide(self, cards: int, seed: int, trial: int) -> QuestionGuide:
        # Trials take the questions in turn, so that each is asked before any is asked again.
        order = SeededRandom(self._seed, "questions").shuffled(self.questions)
        turn = [order[((trial - 1) * self._lookups + n) % len(order)] for n in range(min(self._lookups, len(order)))]
        # Prose needs room for the headings and neighbours of a passage.
        room = cards / 2 if self._is_prose and cards < self.max_cards else cards
        needs = accumulate((set(question.places) for question in turn), lambda so_far, own: so_far | own)
        asked = turn[: max(1, sum(self._length(places) <= room for places in needs))]
        chosen, left = {place for question in asked for place in question.places}, cards + 1e-6
        left -= self._length(chosen)
        for place in self._nearest_first(sorted(chosen)):
            if (left := left - self._lengths[place]) < 0:
                break
            chosen.add(place)
        # The passages keep their order, and the guide begins at another point in each trial, which varies the depths.
        places = sorted(chosen)
        share = (SeededRandom(self._seed, "depth", cards).fraction() + trial * GOLDEN) % 1
        start = int(share * len(places))
        passages = [self._passages[place] for place in (*places[start:], *places[:start])]
        keyed = [(question, tuple(self._passages[place].key for place in question.places)) for question in asked]
        return QuestionGuide(passages, is_prose=self._is_prose, asked=keyed)

    def _length(self, places: Collection[int]) -> float:
        return sum(self._lengths[place] for place in places)

    def _nearest_first(self, places: Sequence[int]) -> Iterator[int]:
        seen, edge = set(places), list(places)
        while edge:
            beside = dict.fromkeys(near for place in edge for near in (place - 1, place + 1))
            edge = [place for place in beside if 0 <= place < len(self._passages) and place not in seen]
            seen.update(edge)
            yield from edge


def reasons(left_out: Mapping[str, str]) -> list[str]:
    """A line for each reason why questions are left out, which names them."""
    by_reason = defaultdict(list)
    for question, reason in left_out.items():
        by_reason[reason].append(question)
    return [f"Left out, because {why}: {listed(named, 10)} ({len(named):,})." for why, named in by_reason.items()]
