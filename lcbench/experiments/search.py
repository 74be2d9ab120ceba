"""The course of a sweep: one guide grows through the sizes, and further guides go where they decide the verdict.

Each step follows from the answers to the steps before it, so a resumed run takes the same course.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, count
from typing import NamedTuple, Protocol

from lcbench.analysis.assessment import Assessment
from lcbench.analysis.sizes import FEWEST_ANSWERS
from lcbench.experiments.deciding import deciding_sizes, is_open
from lcbench.experiments.ladder import Ladder, Until
from lcbench.experiments.plan import Series, Wanted
from lcbench.runner.policy import Batch
from lcbench.runner.speed import Work
from lcbench.spec import DEFAULT_TRIALS, RunSpec
from lcbench.stats.intervals import FEWEST_GUIDES_TO_CONFIRM, FIRST_LOOK, effective_answers
from lcbench.stats.likelihood import USUAL_GUIDE_CORRELATION
from lcbench.tasks.tool_call import NO_HISTORY

# Work is counted in cards that the server reads, and a question counts as one. A search may take this many times the
# work of its first guide, or if that is more, the least work or twice what would confirm a flawless model.
BUDGET, LEAST_BUDGET, MOST_GUIDES = 5, 2500, 60
# Up to this much work, a sweep reads whole guides for as long as the curve's band is taller than this.
CHEAP, TALL_BAND = 600, 0.2
MOST_QUESTIONS = 100  # about one guide at one size
QUESTIONS_WHILE_SLIPPING = 30
MOST_COLD_REQUESTS = 5
FLAWLESS_ANSWERS = 30  # independent ones, which confirm 90%
SLIPPING = 0.7  # a score from here up to flawless means that the crossing may be near


class Rounds(NamedTuple):
    """How many questions about a guide come at once."""

    a_request: int
    a_round: int
    most: int = MOST_QUESTIONS


class Subject(Protocol):
    """A run, as a search sees it."""

    def ask(self, trial: int, wanted: Wanted, to_come: Sequence[Work], *, goes_on: bool) -> Iterator[Batch]: ...

    def assess(self, series: Series) -> Assessment:
        """Of what this search has asked. In a dry run, it holds no size once a request is not answered."""

    def required(self, series: Series, found: Assessment) -> list[int]:
        """The sizes that a gate rests on."""

    def costs(self, cards: int) -> tuple[float, float]:
        """The work of a new guide of this size, and of each request about it. Without a cache, that is all of it."""

    def rounds(self, series: Series) -> Rounds: ...

    def is_unreadable(self, cards: int) -> bool:
        """Whether no reply about a short guide could be read."""

    def is_dearest(self) -> bool: ...


def questions_a_guide(subject: Subject, series: Series, cards: int) -> int:
    """Those to ask of a guide before another is the better buy: Cochran's optimal size of a cluster."""
    reading, question = _costs(subject, series, cards)
    best, rounds = math.sqrt(reading / question / USUAL_GUIDE_CORRELATION), subject.rounds(series)
    return min(max(min(round(best), rounds.most), rounds.a_round), cards)


def guides_if_flawless(subject: Subject, series: Series, cards: int) -> int:
    """About how many guides of this size confirm a model that never misses."""
    depth = questions_a_guide(subject, series, cards)
    needed = FIRST_LOOK if subject.rounds(series).a_request > 1 else FLAWLESS_ANSWERS
    return FEWEST_GUIDES_TO_CONFIRM if depth >= needed else math.ceil(needed / effective_answers(depth))


def _costs(subject: Subject, series: Series, cards: int) -> tuple[float, float]:
    """The work of a guide of this size, and of each question about it."""
    reading, request = subject.costs(cards)
    return reading, 1 + request / subject.rounds(series).a_request


class Search:
    """For tasks and strategies that share their guides."""

    def __init__(self, spec: RunSpec, subject: Subject, ladders: Mapping[Series, Ladder]) -> None:
        self._spec, self._subject, self._ladders = spec, subject, ladders
        self._climbed: dict[Series, list[int]] = {series: [] for series in ladders}
        self._asked: dict[tuple[int, int, Series], int] = defaultdict(int)  # questions, by trial and size
        self._held: dict[int, int] = defaultdict(int)  # the size of each trial's guide that was sent last
        self._depth = partial(questions_a_guide, subject)
        self._lead = next(iter(ladders))
        self._work = self._budget = 0.0
        self.unsettled: set[Series] = set()  # those that the budget ended

    def batches(self) -> Iterator[Batch]:
        yield from self._climb(1)
        if self._spec.trials:
            yield from self._repeat(self._spec.trials)
        else:
            finer = max(1, math.log(RunSpec.precision) / math.log(self._spec.precision))
            flawless = (
                guides_if_flawless(self._subject, one, own[-1]) * self._guide_work(one, own[-1])
                for one, own in self._climbed.items()
            )
            self._budget = max(BUDGET * self._work, LEAST_BUDGET, 2 * min(flawless)) * finer**2
            yield from self._settle()

    def _climb(self, trial: int) -> Iterator[Batch]:
        """A guide grows until more length would teach nothing. A later one goes on if that was a false alarm."""
        spec, ladders = self._spec, dict(self._ladders)
        # A verdict needs ten answers, and without --trials the first guide gives them.
        fewest = 1 if spec.trials else FEWEST_ANSWERS
        for step, cards in enumerate(sizes := sorted({*chain(*(ladder.fine for ladder in ladders.values()))})):
            is_cheap = self._subject.costs(cards)[1] < cards
            # A guide does not grow on just to draw the curve of a second task that has failed.
            is_led = trial == 1 and spec.command == "sweep" and self._lead in ladders
            until: Until = "floor" if spec.trials else "halfway" if is_led else "failure"
            wanted = {}
            for series, ladder in list(ladders.items()):
                rungs = ladder.fine if is_cheap else ladder.coarse
                if cards <= max(self._climbed[series], default=0) or cards not in rungs:
                    continue
                found = self._subject.assess(series) if ladder.may_stop or not spec.trials else None
                if found and ladder.may_stop and ladder.ends_after(found, until=until):
                    del ladders[series]
                elif not (found and found.wall) or cards in ladder.coarse:
                    is_slipping = found and is_cheap and not spec.trials and _is_slipping(found)
                    wanted[series] = min(QUESTIONS_WHILE_SLIPPING, self._depth(series, cards)) if is_slipping else 0
                    wanted[series] = max(wanted[series], fewest)
                    self._climbed[series].append(cards)
            if wanted:
                later = self._works(cards, sizes[step + 1 :]) + self._works(0, sizes) * ((spec.trials or 2) - 1)
                yield from self._ask(trial, {cards: wanted}, later, goes_on=len(sizes) > 1 or not spec.trials)
            # One garbled reply is no proof that the set-up is at fault.
            for other in range(2, DEFAULT_TRIALS + 2) if wanted and not step else ():
                if self._subject.is_unreadable(cards) and other <= DEFAULT_TRIALS:
                    yield from self._ask(other, {cards: wanted})

    def _repeat(self, trials: int) -> Iterator[Batch]:
        sizes = sorted({*chain(*self._climbed.values())})
        is_suspect = True
        for trial in range(2, trials + 1):
            # Waiting for answers holds up the requests in flight, so only the first guides check the cache.
            is_waiting = self._spec.concurrency == 1 or is_suspect
            if len(sizes) > 1 and trial <= 2 * MOST_COLD_REQUESTS and is_waiting:
                yield from self._check_cold(trial)
                is_suspect = bool(self._held[trial])
            wanted = {cards: {series: 1 for series, own in self._climbed.items() if cards in own} for cards in sizes}
            yield from self._ask(trial, wanted, self._works(0, sizes) * (trials - trial), goes_on=False)

    def _settle(self) -> Iterator[Batch]:
        for trial in count(1):
            if 1 < trial <= MOST_GUIDES and self._work < self._budget:
                before = self._work
                yield from self._climb(trial)
                self._budget += BUDGET * (self._work - before)
                if not self._held[trial]:
                    yield from self._check_cold(trial)
            wanted: dict[int, dict[Series, int]] = defaultdict(dict)
            for series in self._ladders:
                own = self._wanted(series, trial)
                # A later task has the guide read no further than its smallest open size, or the first task, needs.
                least = min((cards for cards, questions in own.items() if questions > 1), default=math.inf)
                longest = max(least, self._held[trial], *wanted) if series != self._lead else math.inf
                for cards in (cards for cards in own if cards <= longest or self._spec.is_gate):
                    wanted[cards][series] = own[cards]
            if trial == 1:  # It has been read, so going back costs only the questions.
                wanted = {cards: asked for cards, asked in wanted.items() if cards <= self._held[1]}
            elif not (wanted or self._held[trial]):
                return
            yield from self._ask(trial, wanted, self._works(0, sorted(wanted)))

    def _check_cold(self, trial: int) -> Iterator[Batch]:
        """Nothing of a new guide is in any cache, so its first request is asked cold."""
        for series in self._ladders:
            found = self._subject.assess(series)
            if (cards := found.to_check_cold) and len(found.sizes[cards].cold) < MOST_COLD_REQUESTS:
                # The questions after the first are asked warm, of the same guide.
                questions = 1 if self._spec.trials else min(QUESTIONS_WHILE_SLIPPING, self._depth(series, cards))
                yield from self._ask(trial, {cards: {series: questions}})
                return
            if found.fails_at:  # The cache is the server's, so one task's check serves all.
                return

    def _wanted(self, series: Series, trial: int) -> dict[int, int]:
        """The questions to ask about this trial's guide, by size."""
        found, ladder = self._subject.assess(series), self._ladders[series]
        if not found.sizes:
            return self._guessed(series, trial)
        if not found.is_complete:
            return {}  # Nothing can be confirmed until the same command has retried what failed.
        required = [cards for cards in self._subject.required(series, found) if is_open(found, cards)]
        sizes = [cards for cards in ladder.finest if cards <= self._climbed[series][-1]]
        deciding = [*deciding_sizes(found, sizes, self._spec.precision, lambda c: self._guides_left(series, c))]
        climbed = [size for size in found.sizes.values() if size.cards < (found.wall or math.inf)]
        thin = [size.cards for size in climbed if not size.is_measured]
        is_spent = self._work >= self._budget or trial > MOST_GUIDES
        (self.unsettled.add if is_spent and (deciding or required or thin) else self.unsettled.discard)(series)
        if is_spent:
            deciding, thin, required = [], [], required if trial <= MOST_GUIDES else []
        if (deciding := deciding + required) and found.reference:
            deciding.append(found.reference.size)
        wanted = dict.fromkeys(thin, 1)
        if self._spec.command == "sweep" and not is_spent:
            wanted |= self._for_the_curve(series, found, 0 if self._held[trial] else max(deciding, default=0))
        return wanted | {cards: self._depth(series, cards) for cards in deciding}

    def _for_the_curve(self, series: Series, found: Assessment, passed: int) -> dict[int, int]:
        """The questions that only the curve needs. Named sizes get a second guide, as do those short of `passed`."""
        sizes = [found.sizes[cards] for cards in self._climbed[series] if cards < (found.wall or math.inf)]
        bands = (found.fit.accuracy(size.cards) for size in sizes if found.fit)
        if (
            self._work < CHEAP
            and sizes[-1:] != [found.sizes.get(NO_HISTORY)]
            and any(band.high - band.low > TALL_BAND for band in bands)
        ):
            # A guide that is already read narrows the band more cheaply than a new one.
            return {size.cards: self._depth(series, size.cards) for size in sizes}
        is_named = not self._ladders[series].may_stop
        return {size.cards: 1 for size in sizes if size.trials < 2 and (is_named or size.cards < passed)}

    def _guessed(self, series: Series, trial: int) -> dict[int, int]:
        """The course of a dry run: that of a flawless model, or else one that uses up the budget."""
        sizes, required = self._climbed[series], self._subject.required(series, Assessment({}, self._spec.goal))
        if self._subject.is_dearest():
            # A guide is asked at up to three sizes: to confirm, to refute and to place the crossing.
            deciding = [*required, *sizes[-3:]] if self._work < self._budget else required
        else:
            is_needed = trial <= guides_if_flawless(self._subject, series, sizes[-1])
            deciding = [max([*required, sizes[-1]])] if is_needed else []
        wanted = dict.fromkeys(sizes if trial == 2 and self._spec.command == "sweep" else (), 1)
        return wanted | {cards: self._depth(series, cards) for cards in deciding if trial <= MOST_GUIDES}

    def _guide_work(self, series: Series, cards: int) -> float:
        reading, question = _costs(self._subject, series, cards)
        return reading + question * self._depth(series, cards)

    def _guides_left(self, series: Series, cards: int) -> float:
        if len(self._held) == 1:  # Questions about the first guide are cheap, and show what more guides would do.
            return math.inf
        return min(MOST_GUIDES - len(self._held), (self._budget - self._work) / self._guide_work(series, cards))

    def _ask(
        self, trial: int, wanted: Wanted, to_come: Sequence[Work] = (), *, goes_on: bool = True
    ) -> Iterator[Batch]:
        """Upwards from the size that the server holds, and then down, so that it reads no card twice."""
        held = self._held[trial]
        order = sorted(wanted, key=lambda cards: (cards < held, abs(cards - held)))
        for cards in order:
            for series, questions in wanted[cards].items():
                reading, question = _costs(self._subject, series, cards)
                questions = max(questions, self._subject.rounds(series).a_round)
                self._work += question * max(0, questions - self._asked[trial, cards, series])
                self._asked[trial, cards, series] = max(questions, self._asked[trial, cards, series])
            self._work += reading * max(0, 1 - self._held[trial] / cards)
            self._held[trial] = cards
        yield from self._subject.ask(trial, {cards: wanted[cards] for cards in order}, to_come, goes_on=goes_on)

    def _works(self, held: int, sizes: Sequence[int]) -> list[Work]:
        """Of a guide that grows on through these sizes, for the time that is left."""
        questions = self._spec.lookups * len(self._ladders)
        return [Work(cards, cards - last, questions) for last, cards in zip([held, *sizes], sizes, strict=False)]


def _is_slipping(found: Assessment) -> bool:
    """It goes by the sizes before. Asking on because of a size's own misses would bias its score."""
    last = found.samples[-2:]
    return bool(last) and last[-1].accuracy >= SLIPPING and any(sample.accuracy < 1 for sample in last)
