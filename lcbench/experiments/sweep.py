"""The sweep: every size in turn, small first, until more would teach nothing."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

from lcbench.analysis.effective import SHORT_GUIDE
from lcbench.analysis.grading import REPETITION, Graded, grade
from lcbench.analysis.points import point_of
from lcbench.errors import InputError
from lcbench.experiments.plan import Plan
from lcbench.ledger.records import CONTROL_TASK, Asking, Cell
from lcbench.models.base import Prompt
from lcbench.runner.experiment import Outlook
from lcbench.runner.progress import Progress
from lcbench.runner.request import Request
from lcbench.runner.scheduler import Scheduler
from lcbench.terminal import note
from lcbench.truncation.delivery import INTACT, window_ended_reply

Series = tuple[str, str]  # task and strategy
# Writing the replies of one guide takes about as long as reading this many cards.
REPLY_WORK = 20
HOPELESS_SIZES = 2
FILL, FIRST_TRY, SIZING_STEPS = 0.95, 20, 12


class Sweep(Plan):
    command = "sweep"

    def run(self, scheduler: Scheduler) -> None:
        asking = self.control.choose(scheduler)
        known = dict(scheduler.folder.manifest().cards_for_tokens)
        sizes = self._sizes_in_cards(asking, scheduler.measure, known)
        if self.questions.tokens:
            scheduler.folder.write_manifest(replace(scheduler.folder.manifest(), cards_for_tokens=known))
        trials = range(1, self.questions.trials + 1)
        strikes = dict.fromkeys(self.series, 0)
        with Progress(scheduler.client.name, len(trials) * sum(cards + REPLY_WORK for cards in sizes)) as progress:
            for cards, series in sizes.items():
                for trial in trials:
                    submit_guide(scheduler, self, asking, cards, trial, progress, series & strikes.keys())
                if cards == min(sizes):
                    check_set_up(scheduler, cards)
                if not (self.questions.cards or self.questions.tokens) and cards != max(sizes):
                    scheduler.drain()
                    _drop_hopeless(strikes, graded_at(scheduler, cards))
                if not strikes:
                    break
            scheduler.drain()

    def _outline(self, outlook: Outlook, asking: Asking) -> Iterator[list[Request]]:
        known = dict(outlook.earlier.cards_for_tokens) if outlook.earlier else {}
        for cards, series in self._sizes_in_cards(asking, outlook.measure, known).items():
            for trial in range(1, self.questions.trials + 1):
                yield from self.requests(cards, trial, asking, series, one_schema=outlook.info.one_schema)
                if embedder := self.helpers.get("embedder"):  # each task embeds its own guide
                    whole = Prompt(self.source.guide(cards, self._seed, trial).text)
                    cells = (Cell(task, "retrieve", cards, trial) for task in sorted({task for task, _ in series}))
                    yield from ([Request(cell.request(1), cell, whole, [], 0, model=embedder.name)] for cell in cells)

    def _sizes_in_cards(
        self, asking: Asking, measure: Callable[[Request], int], known: dict[str, int]
    ) -> dict[int, set[Series]]:
        """What is asked at each size. What is worked out goes into `known`, so that a resumed run keeps its sizes."""
        if not self.questions.tokens:
            return {cards: set(self.series) for cards in self.sizes}

        @cache
        def longest(task: str, cards: int) -> int:
            # Counting may leave a guide in the server's cache, so this one is never asked about.
            groups = self.requests(cards, 0, asking, [(task, "full")])
            return measure(max((r for group in groups for r in group), key=lambda request: request.prompt.characters))

        sizes: dict[int, set[Series]] = defaultdict(set)
        for tokens in self.questions.tokens:
            for task in self.tasks:
                if (name := f"{tokens} for {task}") not in known:
                    # Some tasks add lines to a guide. The others share a size, and so a place in the server's cache.
                    taken = (cards for other, cards in known.items() if other.startswith(f"{tokens} for "))
                    shared = (cards for cards in taken if cards >= self.fewest_cards)
                    fitting = (cards for cards in shared if abs(longest(task, cards) / tokens - FILL) <= 0.025)
                    known[name] = next(fitting, 0) or self._cards_for(tokens, partial(longest, task))
                sizes[known[name]] |= {series for series in self.series if series[0] == task}
        return dict(sorted(sizes.items()))

    def _cards_for(self, tokens: int, longest: Callable[[int], int]) -> int:
        """The size at which the longest prompt takes 95% of `tokens`, which leaves room for guides to vary."""
        most = self.source.max_cards
        cards = min(max(FIRST_TRY, self.fewest_cards), most)
        for _ in range(SIZING_STEPS):
            if abs((found := longest(cards)) / tokens - FILL) <= 0.01:
                return cards
            if (following := min(max(round(cards * FILL * tokens / found), self.fewest_cards), most)) == cards:
                break
            cards = following
        if not 0.9 * tokens <= (found := longest(cards)) <= tokens:
            raise InputError(
                f"No guide of {self.source.name} comes to {tokens:,} tokens. The nearest has {cards:,} cards "
                f"and {found:,} tokens, so change --tokens."
            )
        return cards


def submit_guide(
    scheduler: Scheduler,
    plan: Plan,
    asking: Asking,
    cards: int,
    trial: int,
    progress: Progress,
    series: Collection[Series] | None,
    *,
    one_schema: bool = False,
) -> list[Request]:
    embedder = scheduler.clients[plan.helpers["embedder"].name] if plan.helpers else None
    embed = (lambda texts: embedder.embed(texts)[0]) if embedder else None
    if embed and all(
        scheduler.has_finished(r.id) for group in plan.requests(cards, trial, asking, series) for r in group
    ):
        embed = None  # nothing will be sent, and embedding the guide again would be billed again
    groups = plan.requests(
        cards, trial, asking, series, one_schema=one_schema or scheduler.client.info.one_schema, embed=embed
    )
    # The request that reads a context first does most of the work.
    work = {request.id: REPLY_WORK / sum(map(len, groups)) for group in groups for request in group}
    for group in groups:
        work[group[0].id] += cards / len(groups)

    def done(request: Request) -> None:
        progress.advance(work[request.id], f"{cards:,} cards, trial {trial}")

    for group in groups:
        progress.skip(sum(work[request.id] for request in group if scheduler.has_finished(request.id)))
        scheduler.submit(group, done)
    return [request for group in groups for request in group]


def graded_at(scheduler: Scheduler, cards: int) -> Iterator[Graded]:
    records = list(scheduler.records.values())
    return (grade(record) for record in records if record.cell.size == cards and record.cell.task != CONTROL_TASK)


def check_set_up(scheduler: Scheduler, cards: int) -> None:
    """Stop if no reply about a short guide could be read: larger guides would only measure that."""

    def scored() -> Iterator[Graded]:
        return (r for r in graded_at(scheduler, cards) if r.delivery in INTACT and r.answers[0].outcome != "unscored")

    def was_read(request: Graded) -> bool:
        # A model that loops is at fault itself, and is measured like any other.
        return any(a.outcome not in ("unreadable", "out_of_tokens") or a.reason == REPETITION for a in request.answers)

    if cards > SHORT_GUIDE or any(map(was_read, scored())):
        return
    scheduler.drain()
    if (requests := list(scored())) and not any(map(was_read, requests)):
        fix = "check the chat template"
        if any(window_ended_reply(request.record) for request in requests):
            fix = "raise the window, which ended the replies, or set --thinking off"
        elif any(request.answers[-1].outcome == "out_of_tokens" for request in requests):
            fix = "raise --max-output or set --thinking off"
        raise InputError(
            f"No reply at {cards} cards could be read, so the set-up is at fault, not the context. "
            f"See `lcbench show {scheduler.folder.path}`, then {fix}."
        )


def _drop_hopeless(strikes: dict[Series, int], graded: Iterable[Graded]) -> None:
    by_series: dict[Series, list[Graded]] = defaultdict(list)
    for request in graded:
        by_series[request.record.cell.task, request.record.cell.strategy].append(request)
    for series in list(strikes):
        requests = by_series[series]
        if requests and all(request.record.limit for request in requests):
            # Sizes that are not sent cost nothing, and the table then shows them as not fitting.
            if all(request.record.status == "too_long" for request in requests):
                del strikes[series]
            continue
        reason = _hopeless(requests) if requests else None
        strikes[series] = strikes[series] + 1 if reason else 0
        if strikes[series] >= HOPELESS_SIZES:
            del strikes[series]
            note(f"{series[0]} ({series[1]}) stayed {reason}, so larger sizes are skipped. --cards runs any size.")


def _hopeless(requests: Sequence[Graded]) -> str | None:
    point = point_of(requests)
    if point.out_of_tokens > point.scored:
        return "out of tokens"
    if point.accuracy is None:
        return None
    noise = math.sqrt(point.floor * (1 - point.floor) / point.scored)
    return "at its guessing floor" if point.accuracy <= point.floor + noise and point.accuracy < 0.7 else None
