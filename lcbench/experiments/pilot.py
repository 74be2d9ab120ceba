"""The control: before the curve, find a way of asking that this model can answer.

It uses short guides of its own, which are never scored. Choosing on scored answers would favour the lucky ones.
"""

import math
from collections.abc import Generator, Iterator
from dataclasses import replace

from lcbench.analysis.assessment import SHORT_GUIDE
from lcbench.analysis.delivery import INTACT
from lcbench.common.errors import InputError
from lcbench.common.seeded_random import SeededRandom
from lcbench.common.terminal import note
from lcbench.experiments.prompts import Prompts
from lcbench.ledger.records import PILOT_TASK, Cell, PromptFormat
from lcbench.runner.policy import Batch, RunState
from lcbench.sources.guide import Source
from lcbench.spec import Ask, ReplyForm, RunSpec
from lcbench.tasks import TASKS
from lcbench.tasks.strategies import FullGuide

Marks = dict[tuple[int, str], bool]  # whether the answer was right, by guide and question

# A round asks about ten questions in each way that is still in the running.
OPENING_ROUNDS, ROUNDS_FOR_A_TIE, MOST_ROUNDS = 2, 4, 12
# Scores this close to the best one are as good.
CLOSE = 0.05
# The chance at which a gap counts as clear. It is stricter before the last round, since each look can err.
CLEAR_EARLY, CLEAR_AT_THE_END = 0.01, 0.1


class FormatPilot:
    def __init__(self, spec: RunSpec, source: Source, prompts: Prompts, *, separately: bool) -> None:
        self._source, self._prompts = source, prompts
        self._seed = SeededRandom(spec.seed, PILOT_TASK).below(2**50)
        self._cards = min(SHORT_GUIDE, source.max_cards)
        self._spec = replace(spec, lookups=min(spec.lookups, self._cards))
        self._guides_a_round = math.ceil(SHORT_GUIDE / self._spec.lookups)
        asks: list[Ask] = ["separately"] if separately or spec.question else ["together", "separately"]
        replies: list[ReplyForm] = ["plain"] if spec.question else ["json", "plain"]
        if spec.reply != "auto":
            replies, asks = [spec.reply], asks[:1]
        # In order of preference: the fewest requests first, then the reply that is surest to be read.
        self._ways = [PromptFormat(reply, ask) for ask in ([spec.ask] if spec.ask else asks) for reply in replies]

    def choose(self, run: RunState, good_enough: float = 1 - CLOSE) -> Generator[Batch, None, PromptFormat]:
        """The way that the run has recorded, or else the one that wins now. A `good_enough` first way has no rivals."""
        if run.manifest.prompt_format:
            return run.manifest.prompt_format
        if run.info.is_function:
            prompt_format = self.for_a_function()
        else:
            prompt_format = self._ways[0] if len(self._ways) == 1 else (yield from self._best(run, good_enough))
        run.remember(prompt_format=prompt_format)
        return prompt_format

    def for_a_function(self) -> PromptFormat:
        """The user's own code takes one question a call, and has a prompt of its own."""
        spec = self._spec
        if spec.ask == "together":
            raise InputError("Your function takes one question a call. Leave out --ask together.")
        spec.warn_of_unused("on your own function", "system", "guide_in")
        return PromptFormat("plain" if spec.reply == "auto" else spec.reply, "separately")

    def _best(self, run: RunState, good_enough: float) -> Generator[Batch, None, PromptFormat]:
        running = self._ways
        for rounds in range(1, OPENING_ROUNDS + 1):
            yield from self._round(run, running[0], rounds)
        opening = self._marks(run, running[0], OPENING_ROUNDS)
        # Without a single answer, the prompts didn't arrive, and no wording would change that.
        if not run.is_dearest and (not opening or _score(opening) >= good_enough):
            return running[0]
        if not run.is_dry:
            note(f"{run.manifest.name} misses on short guides, so other ways of asking are tried first.")
        for rounds in range(1, MOST_ROUNDS + 1):
            for way in running:
                if way != self._ways[0] or rounds > OPENING_ROUNDS:
                    yield from self._round(run, way, rounds)
            if run.is_dry:
                continue
            marks = {way: self._marks(run, way, rounds) for way in running}
            best = max(marks.values(), key=_score)
            clear = CLEAR_EARLY if rounds < MOST_ROUNDS else CLEAR_AT_THE_END
            running = [way for way in running if _chance_of_gap(marks[way], best) > clear]
            close = [way for way in running if _score(marks[way]) >= _score(best) - CLOSE - 1e-9]
            needed = OPENING_ROUNDS if _score(best) >= 1 - CLOSE else ROUNDS_FOR_A_TIE
            if len(running) == 1 or not _score(best) or (close[0] == running[0] and rounds >= needed):
                break
            if rounds >= ROUNDS_FOR_A_TIE:  # only the preferred way and its best rival are still in question
                running = [running[0], close[0]]
        return self._ways[-1] if run.is_dry else self._ways[0] if self._ways[0] in running else close[0]

    def _marks(self, run: RunState, way: PromptFormat, rounds: int) -> Marks:
        def wanted(cell: Cell) -> bool:
            return (cell.purpose, cell.strategy) == (
                "control",
                way.name,
            ) and cell.trial <= rounds * self._guides_a_round

        # A way that met an outage must not lose by it.
        return {
            (graded.record.cell.trial, answer.question.key): answer.outcome == "correct"
            for graded in run.graded(wanted, complete=True)
            for answer in graded.answers
            if graded.delivery in INTACT and answer.outcome != "unscored"
        }

    def _round(self, run: RunState, way: PromptFormat, number: int) -> Iterator[Batch]:
        spec, seed, task = self._spec, self._seed, TASKS["lookup"]
        for trial in range((number - 1) * self._guides_a_round + 1, number * self._guides_a_round + 1):
            sample = task.generate(
                self._source.guide(self._cards, seed, trial), self._source, SeededRandom(seed, trial), spec
            )
            cell, whole = Cell(PILOT_TASK, way.name, self._cards, trial), FullGuide().prepare(sample.guide, spec)
            requests = self._prompts.requests(task, sample, cell, way, whole, one_schema=run.info.one_schema)
            yield Batch(run, [list(requests)], [self._cards] * (MOST_ROUNDS - number))


def _score(marks: Marks) -> float:
    return sum(marks.values()) / max(1, len(marks))


def _chance_of_gap(marks: Marks, best: Marks) -> float:
    """The sign test: how often equally good ways would split their disagreements as unevenly as these two did."""
    wins = [right for question, right in marks.items() if right != best.get(question, right)]
    return float(sum(math.comb(len(wins), count) for count in range(sum(wins) + 1)) / 2 ** len(wins))
