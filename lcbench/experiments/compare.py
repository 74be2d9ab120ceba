"""`compare`: the same guides go to a baseline and a candidate until it is known whether the change did harm."""

import math
from collections.abc import Generator, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from lcbench.analysis.assessment import assess
from lcbench.analysis.change import ABOVE_THE_FLOOR, PairedGuide, change_of, mark_guides
from lcbench.analysis.grading import Graded
from lcbench.analysis.probability import forced_chances, needs_forcing
from lcbench.common.errors import InputError
from lcbench.common.terminal import note
from lcbench.experiments.plan import Plan
from lcbench.ledger.records import FORCED_TASK, Record, forced_request
from lcbench.models.base import PRIVATE_ADDRESS
from lcbench.runner.policy import Batch, RunState, server_of
from lcbench.runner.request import Request
from lcbench.spec import DEFAULT_CARDS, RunSpec
from lcbench.stats.sequential import FEWEST_GUIDES
from lcbench.tasks.reply_format import only_the_truth

MOST_GUIDES = 200
# The search for a size asks this many guides of each. They are left out of the comparison, since they were chosen
# for the baseline's misses and would flatter the candidate.
SEARCH_GUIDES = 2
SLIPPING = 0.8
# Both sides get the same wording, so it only has to work. Looking for the best would take longer than comparing.
WORKABLE_WORDING = 0.5
MOST_CHOICES = 50


class Compare(Plan):
    def __init__(self, spec: RunSpec) -> None:
        super().__init__(spec)
        if len(spec.cards or ()) > 1 or (spec.cards and spec.max_cards):
            raise InputError("compare works at one size. Give one --cards N, or --max-cards N to have it find one.")
        smallest, largest = self._range()
        self._ladder = sorted({smallest, *(n for n in DEFAULT_CARDS if smallest < n < largest / 1.2), largest})
        self._forcing_works = True
        self.cards = spec.cards[0] if spec.cards else None  # the size of the comparison, once that is known
        self.never_slipped = False

    def requests(self, *arguments: Any, **options: Any) -> list[list[Request]]:
        choices = tuple(self.source.choices) if len(self.source.choices) <= MOST_CHOICES else ()

        def with_probabilities(request: Request) -> Request:
            # A set can be written in any order, so it has no one probability.
            if request.questions[0].kind.type == "ids":
                return request
            questions = [one if one.is_count else replace(one, choices=choices) for one in request.questions]
            return replace(request, questions=questions, logprobs=True)

        return [list(map(with_probabilities, group)) for group in super().requests(*arguments, **options)]

    def batches(self, *runs: RunState) -> Iterator[Batch]:
        """The baseline alone settles the wording and the size."""
        baseline, candidate = runs
        if candidate.info.is_function:
            baseline.remember(prompt_format=self.pilot.for_a_function())
        prompt_format = yield from self.pilot.choose(baseline, WORKABLE_WORDING)
        candidate.remember(prompt_format=prompt_format)
        cards = self.spec.cards[0] if self.spec.cards else (yield from self._find_size(baseline))
        one_schema = any(run.info.one_schema for run in runs)
        step = math.ceil(self.spec.concurrency / len(self.requests(cards, 1, prompt_format)[0]))
        # Models that take turns on one machine get several guides a turn, since each turn may reload them.
        servers = [server_of(run.info) for run in runs]
        take_turns = servers[0] == servers[1] or PRIVATE_ADDRESS in servers
        guides: list[PairedGuide] = []
        trials = (
            range(1, MOST_GUIDES + 1) if self.spec.cards else range(SEARCH_GUIDES + 1, SEARCH_GUIDES + MOST_GUIDES + 1)
        )
        while trials:
            count = max(step, (2 + len(guides) // 5 if guides else FEWEST_GUIDES) if take_turns else 1)
            turn, trials, before = trials[:count], trials[count:], []
            for start in range(0, len(turn), step):
                before += yield from self._ask(baseline, cards, turn[start : start + step], one_schema, force=True)
            for start in range(0, len(turn), step):
                after = yield from self._ask(candidate, cards, turn[start : start + step], one_schema, force=True)
                guides += mark_guides(before, after, [run.records for run in runs])
                if guides and change_of(guides, self.spec.margin).is_settled:
                    return

    def _ask(
        self, run: RunState, cards: int, trials: range, one_schema: bool = False, *, force: bool = False
    ) -> Generator[Batch, None, list[Graded]]:
        requests: dict[str, Request] = {}
        for trial in trials:
            yield (batch := self._guide(run, cards, trial, [cards] * FEWEST_GUIDES, one_schema=one_schema))
            requests |= {request.id: request for request in chain(*batch.groups)}
        graded = run.graded({request.cell for request in requests.values()}.__contains__, complete=True)
        if force and self._forcing_works and not one_schema:
            # The guide is still in the server's cache. It is asked again with a schema that allows only the truth.
            wanted = [one for one in graded if _can_force(one.record) and needs_forcing(one)]
            names = requests if run.is_dry else [one.record.request for one in wanted]
            yield Batch(run, [[_forced(requests[name])] for name in names if requests[name].prompt.schema])
            run.drain()
            self._forcing_works = not wanted or any(forced_chances(one, run.records) for one in wanted)
        return graded

    def _find_size(self, baseline: RunState) -> Generator[Batch, None, int]:
        """Harm shows where a model has begun to miss, and not where it is flawless or only guesses."""

        def state(cards: int) -> Generator[Batch, None, str]:
            if not (graded := (yield from self._ask(baseline, cards, range(1, SEARCH_GUIDES + 1)))):
                return "holds"  # a dry run climbs to the largest size
            if (size := assess(graded, self.spec.goal).sizes[cards]).blocked or not size.answered:
                return "doesn't fit"
            accuracy, floor = size.sample.accuracy, size.sample.floor
            return "holds" if accuracy > SLIPPING else "slips" if accuracy >= floor + ABOVE_THE_FLOOR else "lost"

        holds = None
        for cards in self._ladder:
            if (found := (yield from state(cards))) != "holds":
                break
            holds = cards
        while found == "lost" and holds and cards > 1.2 * holds:
            middle = round(math.sqrt(holds * cards))
            if (between := (yield from state(middle))) == "holds":
                holds = middle
            else:
                cards, found = middle, between
        cards = cards if found == "slips" or not holds else holds
        if not baseline.is_dry:
            self.cards, self.never_slipped = cards, bool(holds) and found in ("holds", "doesn't fit")
            note(f"Comparing at {cards:,} cards.")
        return cards


def _forced(request: Request) -> Request:
    prompt, cell = (
        replace(request.prompt, schema=only_the_truth(request.questions)),
        replace(request.cell, task=FORCED_TASK),
    )
    return replace(request, id=forced_request(request.id), cell=cell, prompt=prompt, questions=[])


def _can_force(record: Record) -> bool:
    """A model that thinks would have settled on its answer before the schema began."""
    is_held = record.prompt.schema and record.reply and not record.reply.thinking
    return bool(is_held) and all(question.truth is not None for question in record.questions)
