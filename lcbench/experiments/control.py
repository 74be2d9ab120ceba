"""The control: before the curve, find a way of asking that this model can answer.

It uses short guides of its own, which are never scored. Choosing on scored answers would favour the lucky ones.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from lcbench.analysis.effective import ATTEMPTED, SHORT_GUIDE
from lcbench.analysis.grading import grade
from lcbench.dice import Dice
from lcbench.errors import InputError
from lcbench.experiments.prompts import Prompts
from lcbench.ledger.records import CONTROL_TASK, Asking, Cell
from lcbench.models.base import ServerInfo
from lcbench.runner.experiment import Outline
from lcbench.runner.progress import Progress
from lcbench.runner.request import Request
from lcbench.runner.scheduler import Scheduler
from lcbench.settings import Ask, QuestionSettings, ReplyForm
from lcbench.sources.guide import Source
from lcbench.strategies.full import FullGuide
from lcbench.tasks import TASKS
from lcbench.terminal import note
from lcbench.truncation.delivery import INTACT

Marks = dict[tuple[int, str], bool]  # whether the answer was right, by guide and question

# A round asks about ten questions in each way that is still in the running.
OPENING_ROUNDS, ROUNDS_FOR_A_TIE, MOST_ROUNDS = 2, 4, 12
# Scores this close to the best one are as good.
CLOSE = 0.05
# The chance at which a gap counts as clear. It is stricter before the last round, since each look can err.
CLEAR_EARLY, CLEAR_AT_THE_END = 0.01, 0.1


class Control:
    def __init__(
        self, settings: QuestionSettings, seed: int, source: Source, prompts: Prompts, *, separately: bool
    ) -> None:
        self._source, self._prompts = source, prompts
        self._seed = Dice(seed, CONTROL_TASK).below(2**50)
        self._cards = min(SHORT_GUIDE, source.max_cards)
        self._settings = replace(settings, lookups=min(settings.lookups, self._cards))
        self._guides_a_round = math.ceil(SHORT_GUIDE / self._settings.lookups)
        asks: list[Ask] = ["separately"] if separately or settings.question else ["together", "separately"]
        replies: list[ReplyForm] = ["plain"] if settings.question else ["json", "plain"]
        if settings.reply != "auto":
            replies, asks = [settings.reply], asks[:1]
        # In order of preference: the fewest requests first, then the reply that is surest to be read.
        self._ways = [Asking(reply, ask) for ask in ([settings.ask] if settings.ask else asks) for reply in replies]

    def choose(self, scheduler: Scheduler, good_enough: float = 1 - CLOSE) -> Asking:
        """The way that the run has recorded, or else the one that wins now. A `good_enough` first way has no rivals."""
        manifest = scheduler.folder.manifest()
        asking = manifest.asking or self._without_a_control(scheduler.client.info) or self._best(scheduler, good_enough)
        if not manifest.asking:
            scheduler.folder.write_manifest(replace(manifest, asking=asking))
        return asking

    def outlines(self, info: ServerInfo, asking: Asking | None, run: Callable[[Asking], Outline]) -> list[Outline]:
        """For a quote: what is sent if the model passes at once, and then the most that could be."""
        if asking := asking or self._without_a_control(info):
            return [run(asking)]

        def control(ways: Sequence[Asking], rounds: int) -> Outline:
            return (group for way in ways for group in self._requests(way, rounds, info))

        return [
            chain(control(self._ways[:1], OPENING_ROUNDS), run(self._ways[0])),
            chain(control(self._ways, MOST_ROUNDS), run(self._ways[-1])),
        ]

    def for_a_function(self) -> Asking:
        """The user's own code takes one question a call, and has a prompt of its own."""
        settings = self._settings
        if settings.ask == "together":
            raise InputError("Your function takes one question a call. Leave out --ask together.")
        settings.warn_of_unused("on your own function", "system", "guide_in")
        return Asking("plain" if settings.reply == "auto" else settings.reply, "separately")

    def _without_a_control(self, info: ServerInfo) -> Asking | None:
        return self.for_a_function() if info.is_function else self._ways[0] if len(self._ways) == 1 else None

    def _best(self, scheduler: Scheduler, good_enough: float) -> Asking:
        running = self._ways
        opening = self._marks(scheduler, running[0], OPENING_ROUNDS)
        # Without a single answer, the prompts didn't arrive, and no wording would change that.
        if not opening or _score(opening) >= good_enough:
            return running[0]
        note(f"{scheduler.client.name} misses on short guides, so other ways of asking are tried first.")
        with Progress(scheduler.client.name, MOST_ROUNDS) as progress:
            for rounds in range(1, MOST_ROUNDS + 1):
                marks = {way: self._marks(scheduler, way, rounds) for way in running}
                progress.advance(1, f"ways of asking, round {rounds}")
                best = max(marks.values(), key=_score)
                clear = CLEAR_EARLY if rounds < MOST_ROUNDS else CLEAR_AT_THE_END
                running = [way for way in running if _chance_of_gap(marks[way], best) > clear]
                close = [way for way in running if _score(marks[way]) >= _score(best) - CLOSE - 1e-9]
                needed = OPENING_ROUNDS if _score(best) >= 1 - CLOSE else ROUNDS_FOR_A_TIE
                if len(running) == 1 or not _score(best) or (close[0] == running[0] and rounds >= needed):
                    break
                if rounds >= ROUNDS_FOR_A_TIE:  # only the preferred way and its best rival are still in question
                    running = [running[0], close[0]]
        return self._ways[0] if self._ways[0] in running else close[0]

    def _marks(self, scheduler: Scheduler, way: Asking, rounds: int) -> Marks:
        groups = list(self._requests(way, rounds, scheduler.client.info))
        for group in groups:
            scheduler.submit(group)
        scheduler.drain()
        if failures := scheduler.failures():
            raise failures  # a way that met an outage must not lose by it
        return {
            (graded.record.cell.trial, answer.question.key): answer.outcome == "correct"
            for graded in (grade(scheduler.records[request.id]) for group in groups for request in group)
            for answer in graded.answers
            if graded.delivery in INTACT and answer.outcome in ATTEMPTED
        }

    def _requests(self, way: Asking, rounds: int, info: ServerInfo) -> Iterator[list[Request]]:
        settings, seed, task = self._settings, self._seed, TASKS["lookup"]
        for trial in range(1, rounds * self._guides_a_round + 1):
            quiz = task.pose(self._source.guide(self._cards, seed, trial), self._source, Dice(seed, trial), settings)
            cell, whole = Cell(CONTROL_TASK, way.name, self._cards, trial), FullGuide().prepare(quiz.guide, settings)
            yield list(self._prompts.requests(task, quiz, cell, way, whole, one_schema=info.one_schema))


def _score(marks: Marks) -> float:
    return sum(marks.values()) / max(1, len(marks))


def _chance_of_gap(marks: Marks, best: Marks) -> float:
    """The sign test: how often equally good ways would split their disagreements as unevenly as these two did."""
    wins = [right for question, right in marks.items() if right != best.get(question, right)]
    return float(sum(math.comb(len(wins), count) for count in range(sum(wins) + 1)) / 2 ** len(wins))
