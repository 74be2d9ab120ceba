"""`compare`: the same guides go to a baseline and a candidate until it is known whether the change did harm."""

import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby, pairwise
from typing import Any, Literal

from lcbench.analysis.assessment import assess
from lcbench.analysis.change import PairedGuide, change_of, mark_guides
from lcbench.analysis.grading import Graded
from lcbench.analysis.probability import forced_chances, needs_forcing
from lcbench.analysis.sizes import Size
from lcbench.common.terminal import note
from lcbench.experiments.ladder import CLOSE, Ladder
from lcbench.experiments.plan import Plan
from lcbench.ledger.records import FORCED_TASK, Record, forced_request
from lcbench.models.base import PRIVATE_ADDRESS
from lcbench.runner.policy import Batch, RunState, server_of
from lcbench.runner.request import Request
from lcbench.runner.speed import Work
from lcbench.spec import RunSpec
from lcbench.stats.sequential import FEWEST_GUIDES, guides_to_pass
from lcbench.tasks import TASKS
from lcbench.tasks.reply_format import only_the_truth

MOST_GUIDES = 200
# The search for the sizes asks up to this many guides. They are left out of the comparison, since they were chosen
# for the baseline's misses and would flatter the candidate.
SEARCH_GUIDES, SEARCH_QUESTIONS = 2, 20
# A size is left out if the baseline scores under this much over guessing. A mistake here would hide all longer ones.
LOST = 0.2
SLIPPING = 0.8
# Both sides get the same wording, so it only has to work. Looking for the best would take longer than comparing.
WORKABLE_WORDING = 0.5
MOST_CHOICES = 50
State = Literal["holds", "slips", "lost", "doesn't fit"]


class Compare(Plan):
    def __init__(self, spec: RunSpec) -> None:
        super().__init__(spec)
        self._ladder = sorted(set(spec.cards)) if spec.cards else Ladder.between(*self._range()).coarse
        self._forcing_works = True
        self.sizes: Sequence[int] = self._ladder if spec.cards else ()  # of the comparison, once they are known
        self.never_slipped = False

    def requests(self, *arguments: Any, **options: Any) -> list[list[Request]]:
        choices = tuple(self.source.choices) if len(self.source.choices) <= MOST_CHOICES else ()

        def with_probabilities(request: Request) -> Request:
            # A set can be written in any order, so it has no one probability. Nor has a call, or a free answer.
            if request.questions[0].kind.type == "ids" or TASKS[request.cell.task].has_own_format:
                return request
            questions = [one if one.is_count else replace(one, choices=choices) for one in request.questions]
            return replace(request, questions=questions, logprobs=True)

        return [list(map(with_probabilities, group)) for group in super().requests(*arguments, **options)]

    def batches(self, *runs: RunState) -> Iterator[Batch]:
        """The baseline alone settles the wording and the sizes."""
        baseline, candidate = runs
        if candidate.info.is_function:
            baseline.remember(prompt_format=self.pilot.for_a_function())
        prompt_format = yield from self.pilot.choose(baseline, WORKABLE_WORDING)
        yield from self.screen(baseline)
        kept = baseline.manifest
        candidate.remember(prompt_format=prompt_format, left_out=kept.left_out, own_questions=kept.own_questions)
        sizes = self._ladder if self.spec.cards else (yield from self._find_sizes(baseline))
        one_schema = any(run.info.one_schema for run in runs)
        step = math.ceil(self.spec.concurrency / len(self.requests(sizes[0], 1, prompt_format)[0]))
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
                before += yield from self._ask(baseline, sizes, turn[start : start + step], one_schema, force=True)
            for start in range(0, len(turn), step):
                after = yield from self._ask(candidate, sizes, turn[start : start + step], one_schema, force=True)
                guides += mark_guides(before, after, [run.records for run in runs])
                if guides and change_of(guides, self.spec.margin).is_settled:
                    return

    def _ask(
        self, run: RunState, sizes: Sequence[int], trials: range, one_schema: bool = False, *, force: bool = False
    ) -> Generator[Batch, None, list[Graded]]:
        """These trials' guides grow through the sizes side by side."""
        found, longest = [], sizes[-1] if force else self._ladder[-1]
        to_come = [Work(cards, cards - last, self.spec.lookups) for last, cards in pairwise([0, *sizes])]
        to_come *= 2 * max(FEWEST_GUIDES, guides_to_pass(self.spec.margin) - trials[-1])
        for cards in sizes:
            requests: dict[str, Request] = {}
            for trial in trials:
                groups = self.groups(
                    run,
                    trial,
                    {cards: dict.fromkeys(self.series, 1 if force else SEARCH_QUESTIONS)},
                    longest,
                    one_schema=one_schema,
                )
                yield Batch(run, groups, to_come, goes_on=groups[0][0].cell.is_prefix and longest > sizes[0])
                yield from self.judged(run, groups)
                requests |= {request.id: request for request in chain(*groups)}
            graded = run.graded({request.cell for request in requests.values()}.__contains__, complete=True)
            if force and self._forcing_works and not one_schema:
                # The guide is still in the server's cache. It is asked again with a schema that allows only the truth.
                wanted = [one for one in graded if _can_force(one.record) and needs_forcing(one)]
                names = [one.record.request for one in wanted] if graded else requests
                forced = (_forced(requests[name]) for name in names if requests[name].prompt.schema)
                groups = [list(group) for _, group in groupby(forced, lambda request: request.prompt.context)]
                yield Batch(run, groups, to_come)
                run.drain()
                self._forcing_works = not wanted or any(forced_chances(one, run.records) for one in wanted)
            found += graded
        return found

    def _find_sizes(self, baseline: RunState) -> Generator[Batch, None, Sequence[int]]:
        """Up to the longest guide that the baseline handles. Where it only guesses, it has nothing to lose."""
        states: dict[int, State] = {}

        def handles(cards: int) -> Generator[Batch, None, bool]:
            # Only the first guide grows. The second is read where that one may have been unlucky.
            for trials in range(1, SEARCH_GUIDES + 1):
                graded = yield from self._ask(baseline, [cards], range(1, trials + 1))
                states[cards] = _state(assess(graded, self.spec.goal).sizes[cards]) if graded else "holds"
                if states[cards] != "lost":
                    break
            return states[cards] in ("holds", "slips")

        sizes: list[int] = []
        for beyond in self._ladder:
            if not (yield from handles(beyond)):
                break
            sizes.append(beyond)
        longest = sizes[-1] if sizes else beyond
        while beyond > 1.5 * longest or (beyond > CLOSE * longest and states[longest] == "holds"):
            middle = round(math.sqrt(longest * beyond))
            longest, beyond = (middle, beyond) if (yield from handles(middle)) else (longest, middle)
        sizes = sorted({*sizes, longest})
        if not baseline.is_dry:
            self.sizes = sizes
            self.never_slipped = all(states[cards] == "holds" for cards in sizes) and "lost" not in states.values()
            note(f"Comparing at {', '.join(f'{cards:,}' for cards in sizes)} cards.")
        return sizes


def _state(size: Size) -> State:
    if size.blocked or not size.answered:
        return "doesn't fit"
    accuracy, floor = size.sample.accuracy, size.sample.floor
    return "holds" if accuracy > SLIPPING else "lost" if accuracy < floor + LOST and size.is_measured else "slips"


def _forced(request: Request) -> Request:
    prompt = replace(request.prompt, schema=only_the_truth(request.questions))
    cell = replace(request.cell, task=FORCED_TASK)
    return replace(request, id=forced_request(request.id), cell=cell, prompt=prompt, questions=[])


def _can_force(record: Record) -> bool:
    """A model that thinks would have settled on its answer before the schema began."""
    is_held = record.prompt.schema and record.reply and not record.reply.thinking
    return bool(is_held) and all(question.truth is not None for question in record.questions)
