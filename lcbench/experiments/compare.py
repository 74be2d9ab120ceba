"""`compare`: the same guides go to a baseline and a candidate until it is known whether the change did harm."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lcbench.analysis.change import ABOVE_THE_FLOOR, PairedGuide, change_of, mark_guides
from lcbench.analysis.grading import Graded, grade
from lcbench.analysis.points import point_of
from lcbench.analysis.probability import forced_chances, needs_forcing
from lcbench.errors import InputError
from lcbench.experiments.plan import Plan
from lcbench.experiments.sweep import REPLY_WORK, submit_guide
from lcbench.ledger.records import FORCED_TASK, Asking, Record, forced_request
from lcbench.runner.experiment import Outlook
from lcbench.runner.progress import Progress
from lcbench.runner.request import Request
from lcbench.runner.scheduler import Scheduler
from lcbench.settings import DEFAULT_CARDS, Settings
from lcbench.stats.sequential import FEWEST_GUIDES
from lcbench.tasks.reply_format import only_the_truth
from lcbench.terminal import note
from lcbench.truncation.delivery import INTACT

MARGIN = 0.05
MOST_GUIDES = 200
# The search for a size asks this many guides of each. They are left out of the comparison, since they were chosen
# for the baseline's misses and would flatter the candidate.
SEARCH_GUIDES = 2
SLIPPING = 0.8
# Both sides get the same wording, so it only has to work. Looking for the best would take longer than comparing.
WORKABLE_WORDING = 0.5
MOST_CHOICES = 50


@dataclass(frozen=True)
class Size:
    cards: int
    never_slipped: bool = False


def check_margin(margin: float) -> None:
    if not 0.005 <= margin <= 0.5:
        raise InputError(f"--margin is {margin:g}. Give a share from 0.005 to 0.5: five points is 0.05.")


class Compare(Plan):
    command = "compare"

    def __init__(self, settings: Settings, margin: float = MARGIN, max_cards: int | None = None) -> None:
        check_margin(margin)
        super().__init__(settings)
        if len(self.questions.cards or ()) > 1 or (self.questions.cards and max_cards):
            raise InputError("compare works at one size. Give one --cards N, or --max-cards N to have it find one.")
        self.margin = margin
        self._smallest, self._largest = self._range(max_cards)
        self._first_trial = 1 if self.questions.cards else SEARCH_GUIDES + 1
        self._stored = {"margin": margin, "max_cards": max_cards}
        self._forcing_works = True
        self.size = Size(self.questions.cards[0]) if self.questions.cards else None

    def stored(self) -> dict[str, object]:
        return dict(self._stored)

    def requests(self, *arguments: Any, **options: Any) -> list[list[Request]]:
        choices = tuple(self.source.choices) if len(self.source.choices) <= MOST_CHOICES else ()

        def with_probabilities(request: Request) -> Request:
            # A set can be written in any order, so it has no one probability.
            if request.questions[0].kind.type == "ids":
                return request
            questions = [one if one.is_count else replace(one, choices=choices) for one in request.questions]
            return replace(request, questions=questions, logprobs=True)

        return [list(map(with_probabilities, group)) for group in super().requests(*arguments, **options)]

    def _outline(self, outlook: Outlook, asking: Asking) -> Iterator[list[Request]]:
        sizes = [] if self.size else self._ladder()
        guides = [(cards, trial) for cards in sizes for trial in range(1, self._first_trial)]
        guides += [(self.size.cards if self.size else sizes[-1], self._first_trial + n) for n in range(MOST_GUIDES)]
        for cards, trial in guides:
            for group in self.requests(cards, trial, asking, one_schema=outlook.info.one_schema):
                may_be_forced = [one for one in group if one.prompt.schema and not outlook.info.one_schema]
                yield [*group, *(replace(one, id=forced_request(one.id)) for one in may_be_forced)]

    def run(self, scheduler: Scheduler, *, against_a_function: bool = False) -> None:
        """The baseline alone settles the wording and the size."""
        if against_a_function:
            scheduler.folder.write_manifest(replace(scheduler.folder.manifest(), asking=self.control.for_a_function()))
        asking = self.control.choose(scheduler, WORKABLE_WORDING)
        self.size = self.size or self._find_size(scheduler, asking)

    def run_both(self, baseline: Scheduler, candidate: Scheduler, *, take_turns: bool, unload: bool) -> None:
        """Models that `take_turns` on one machine get several guides a turn, since each turn may reload them."""
        asking = baseline.folder.manifest().asking
        assert asking and self.size
        candidate.folder.write_manifest(replace(candidate.folder.manifest(), asking=asking))
        cards, sides = self.size.cards, (baseline, candidate)
        one_schema = any(side.client.info.one_schema for side in sides)
        step = math.ceil(self.settings.limits.concurrency / len(self.requests(cards, 1, asking)[0]))
        guides: list[PairedGuide] = []
        trial, last = self._first_trial, self._first_trial + MOST_GUIDES
        with Progress(f"{candidate.client.name} against {baseline.client.name}", 0) as progress:
            while trial < last:
                turn = max(step, (FEWEST_GUIDES if not guides else 2 + len(guides) // 5) if take_turns else 1)
                trials, trial = range(trial, min(last, trial + turn)), trial + turn
                progress.skip(-2 * len(trials) * (cards + REPLY_WORK))
                before = self._ask(baseline, asking, cards, trials, progress, one_schema, force=True)
                if unload:
                    baseline.client.unload()
                for start in range(0, len(trials), step):
                    some = trials[start : start + step]
                    after = self._ask(candidate, asking, cards, some, progress, one_schema, force=True)
                    guides += mark_guides(before, after, [side.records for side in sides])
                    if self.has_enough(guides):
                        return
                if unload:
                    candidate.client.unload()

    def has_enough(self, guides: Sequence[PairedGuide]) -> bool:
        return change_of(guides, self.margin).is_settled

    def _ask(
        self,
        side: Scheduler,
        asking: Asking,
        cards: int,
        trials: Sequence[int],
        progress: Progress,
        one_schema: bool,
        *,
        force: bool = False,
    ) -> list[Graded]:
        graded: list[Graded] = []
        step = self.settings.limits.concurrency
        for start in range(0, len(trials), step):
            requests = [
                request
                for trial in trials[start : start + step]
                for request in submit_guide(side, self, asking, cards, trial, progress, None, one_schema=one_schema)
            ]
            side.drain()
            answered = {request.id: grade(side.records[request.id]) for request in requests}
            graded += answered.values()
            # The guide is still in the server's cache.
            if force and self._forcing_works and not one_schema:
                self._force(side, requests, answered)
            if failures := side.failures():
                raise failures
        return graded

    def _force(self, side: Scheduler, requests: Sequence[Request], graded: Mapping[str, Graded]) -> None:
        """Ask again with a schema that allows only the truth, until a server shows that this tells nothing."""
        wanted = [one for one in requests if _can_force(graded[one.id].record) and needs_forcing(graded[one.id])]
        for request in wanted:
            prompt = replace(request.prompt, schema=only_the_truth(request.questions))
            cell = replace(request.cell, task=FORCED_TASK)
            side.submit([replace(request, id=forced_request(request.id), cell=cell, prompt=prompt, questions=[])])
        side.drain()
        if wanted and not any(forced_chances(graded[request.id], side.records) for request in wanted):
            self._forcing_works = False

    def _ladder(self) -> list[int]:
        above = [cards for cards in DEFAULT_CARDS if self._smallest < cards < self._largest / 1.2]
        return sorted({self._smallest, *above, self._largest})

    def _find_size(self, baseline: Scheduler, asking: Asking) -> Size:
        """Harm shows where a model has begun to miss, and not where it is flawless or only guesses."""
        with Progress(f"{baseline.client.name}, looking for a size", 0) as progress:

            def state(cards: int) -> str:
                progress.skip(-SEARCH_GUIDES * (cards + REPLY_WORK))
                graded = self._ask(
                    baseline, asking, cards, range(1, SEARCH_GUIDES + 1), progress, baseline.client.info.one_schema
                )
                point = point_of(graded)
                if point.accuracy is None or any(request.delivery not in INTACT for request in graded):
                    return "doesn't fit"
                accuracy = point.correct / (point.scored + point.out_of_tokens)
                return (
                    "holds" if accuracy > SLIPPING else "slips" if accuracy >= point.floor + ABOVE_THE_FLOOR else "lost"
                )

            holds = None
            for cards in self._ladder():
                if (found := state(cards)) != "holds":
                    break
                holds = cards
            while found == "lost" and holds and cards > 1.2 * holds:
                middle = round(math.sqrt(holds * cards))
                if (between := state(middle)) == "holds":
                    holds = middle
                else:
                    cards, found = middle, between
        size = Size(cards) if found == "slips" or not holds else Size(holds, never_slipped=found != "lost")
        note(f"Comparing at {size.cards:,} cards.")
        return size


def _can_force(record: Record) -> bool:
    """A model that thinks would have settled on its answer before the schema began."""
    is_held = record.prompt.schema and record.reply and not record.reply.thinking
    return bool(is_held) and all(question.truth is not None for question in record.questions)
