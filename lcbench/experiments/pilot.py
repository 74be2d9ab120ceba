"""The control: before the curve, find a way of asking that this model can answer.

It uses short guides of its own, which are never scored. Choosing on scored answers would favour the lucky ones.
"""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from lcbench.analysis.assessment import SHORT_GUIDE
from lcbench.analysis.cache import has_cache
from lcbench.analysis.delivery import INTACT
from lcbench.common.errors import InputError
from lcbench.common.seeded_random import SeededRandom
from lcbench.common.terminal import note
from lcbench.experiments.prompts import Prompts
from lcbench.ledger.records import PILOT_TASK, Cell, PromptFormat
from lcbench.models.base import Prompt
from lcbench.runner.policy import Batch, RunState
from lcbench.runner.request import Request
from lcbench.runner.speed import Work
from lcbench.sources.guide import Source
from lcbench.spec import Ask, ReplyForm, RunSpec
from lcbench.tasks import TASKS
from lcbench.tasks.strategies import FullGuide

Marks = dict[tuple[int, str], bool]  # whether the answer was right, by guide and question

# A round asks about ten questions in each way that is still in the running, all about one guide.
OPENING_ROUNDS, MOST_ROUNDS = 2, 6
# Scores this close to the favourite's are as good.
CLOSE = 0.05
# The chance at which a rival's lead counts as clear.
CLEAR = 0.02
# Cards that are past a sliding window of 1,024 tokens, and past the least that a hosted API caches.
LOCAL_PROBE, HOSTED_PROBE = 60, 160


class FormatPilot:
    def __init__(self, spec: RunSpec, source: Source, prompts: Prompts, *, separately: bool) -> None:
        self._source, self._prompts = source, prompts
        self._seed = SeededRandom(spec.seed, PILOT_TASK).below(2**50)
        self._cards = min(SHORT_GUIDE, source.max_cards)
        self._lookups = spec.lookups
        self._spec = replace(spec, lookups=min(spec.lookups, self._cards))
        self._guides_a_round = math.ceil(SHORT_GUIDE / self._spec.lookups)
        asks: list[Ask] = ["separately"] if separately or spec.question else ["together", "separately"]
        replies: list[ReplyForm] = ["plain"] if spec.question else ["json", "plain"]
        if spec.tasks and all(TASKS[name].has_own_format for name in spec.tasks):
            replies, asks = ["plain"], ["separately"]
        elif spec.reply != "auto":
            replies, asks = [spec.reply], asks[:1]
        # In order of preference: the fewest requests first, then the reply that is surest to be read.
        self._ways = [PromptFormat(reply, ask) for ask in ([spec.ask] if spec.ask else asks) for reply in replies]

    def choose(
        self, run: RunState, good_enough: float = 1 - CLOSE, probe_up_to: int = 0
    ) -> Generator[Batch, None, PromptFormat]:
        """The way that the run has recorded, or else the one that wins now. A `good_enough` first way has no rivals.

        If guides may reach `probe_up_to` cards, the server's cache is tried first, since the choice depends on it.
        """
        if run.manifest.prompt_format:
            return run.manifest.prompt_format
        if run.info.is_function:
            run.remember(prompt_format=(prompt_format := self.for_a_function()))
            return prompt_format
        cards = LOCAL_PROBE if run.info.billing == "free" else HOSTED_PROBE
        if is_probed := 2 * cards <= probe_up_to and self._ways[0].ask == "together":
            yield from self._probe(run, cards)
        prompt_format = self._ways[0] if len(self._ways) == 1 else (yield from self._best(run, good_enough))
        # Documents hold too few cards for a longer list, and the user's own numbers are kept.
        may_double = is_probed and self._lookups == RunSpec.lookups and not (self._spec.filler or self._spec.max_output)
        is_doubled = may_double and prompt_format.ask == "together" and _has_cache(run) is False
        run.remember(prompt_format=prompt_format, lookups=2 * self._lookups if is_doubled else None)
        return prompt_format

    def for_a_function(self) -> PromptFormat:
        """The user's own code takes one question a call, and has a prompt of its own."""
        spec = self._spec
        if spec.ask == "together":
            raise InputError("Your function takes one question a call. Leave out --ask together.")
        if any(TASKS[name].calls_tools for name in spec.tasks or ()):
            raise InputError("Your function returns text, so it can't be asked for a tool call. Name a model instead.")
        spec.warn_of_unused("on your own function", "system", "guide_in")
        return PromptFormat("plain" if spec.reply == "auto" else spec.reply, "separately")

    def _best(self, run: RunState, good_enough: float) -> Generator[Batch, None, PromptFormat]:
        first = self._ways[0]
        for rounds in range(1, OPENING_ROUNDS + 1):
            yield from self._round(run, [first], rounds)
            opening = self._marks(run, first, rounds)
            if len(opening) - sum(opening.values()) > (1 - good_enough + 1e-9) * len(opening) * OPENING_ROUNDS / rounds:
                break
        else:
            # Without a single answer, the prompts didn't arrive, and no wording would change that.
            if not run.is_dearest:
                return first
        if not run.is_dry:
            note(f"{run.manifest.name} misses on short guides, so other ways of asking are tried first.")
        running, favourite = self._ways, None
        for rounds in range(1, MOST_ROUNDS + 1):
            yield from self._round(run, running, rounds)
            if run.is_dry:
                continue
            # A model that misses does best with one question and a free reply. That is cheap only with a local cache.
            favourite = favourite or (running[-1] if run.info.billing == "free" and _has_cache(run) else first)
            marks = {way: self._marks(run, way, rounds) for way in running}
            scores = {way: _score(marks[way]) for way in running}
            if rounds >= OPENING_ROUNDS and (good := [way for way in running if scores[way] >= 1 - CLOSE - 1e-9]):
                return good[0]
            # One round can't show a lead of a few points, so a tie is enough to stay for the second.
            needed = scores[favourite] + (CLOSE + 1e-9 if rounds > 1 else 0)
            rivals = [way for way in running if way != favourite and scores[way] >= needed and scores[way]]
            best = max(rivals, key=scores.__getitem__, default=favourite)
            if rounds > 1 and _chance_of_gap(marks[favourite], marks[best]) <= CLEAR:
                favourite, rivals = best, [way for way in rivals if way != best and scores[way] > scores[best] + CLOSE]
            running = [way for way in running if way == favourite or way in rivals]
            if len(running) == 1:
                break
        return self._ways[-1] if run.is_dry else best

    def _probe(self, run: RunState, cards: int) -> Iterator[Batch]:
        """Two questions about one guide, for their counts and timings."""
        guide = self._source.guide(cards, self._seed, 0)
        context = f"{self._source.wording.intro}\n\n{guide.text}\n\n"
        cell = Cell("probe", "cache", cards, 1)
        prompts = [Prompt(f"{number}?", context, context_in=self._spec.guide_in) for number in (1, 2)]
        yield Batch(run, [[Request(cell.request(n), cell, prompt, [], 0) for n, prompt in enumerate(prompts, 1)]])

    def _marks(self, run: RunState, way: PromptFormat, rounds: int) -> Marks:
        last_trial = rounds * self._guides_a_round

        def wanted(cell: Cell) -> bool:
            return cell.purpose == "control" and cell.strategy == way.name and cell.trial <= last_trial

        # A way that met an outage must not lose by it.
        return {
            (graded.record.cell.trial, answer.question.key): answer.outcome == "correct"
            for graded in run.graded(wanted, complete=True)
            for answer in graded.answers
            if graded.delivery in INTACT and answer.outcome != "unscored"
        }

    def _round(self, run: RunState, ways: Sequence[PromptFormat], number: int) -> Iterator[Batch]:
        """All ways share the server's one reading of each guide."""
        spec, seed, task = self._spec, self._seed, TASKS["lookup"]
        for trial in range((number - 1) * self._guides_a_round + 1, number * self._guides_a_round + 1):
            guide = self._source.guide(self._cards, seed, trial)
            rounds = [next(task.generate(guide, self._source, SeededRandom(seed, trial), spec))]
            requests = partial(self._prompts.requests, task, rounds, select=FullGuide().prepare(guide, spec))
            cells = {way: Cell(PILOT_TASK, way.name, self._cards, trial) for way in ways}
            group = chain(*(requests(cells[way], way, one_schema=run.info.one_schema) for way in ways))
            yield Batch(run, [list(group)], [Work(self._cards, self._cards, spec.lookups * len(ways))])


def _has_cache(run: RunState) -> bool | None:
    run.drain()
    return has_cache((r for r in run.records.values() if r.cell.purpose in ("control", "probe")), run.manifest)


def _score(marks: Marks) -> float:
    return sum(marks.values()) / max(1, len(marks))


def _chance_of_gap(marks: Marks, best: Marks) -> float:
    """The sign test: how often equally good ways would split their disagreements as unevenly as these two did."""
    wins = [right for question, right in marks.items() if right != best.get(question, right)]
    return float(sum(math.comb(len(wins), count) for count in range(sum(wins) + 1)) / 2 ** len(wins))
