"""The search for the effective context: one guide at a time, each of the size that the ledger calls for."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from lcbench import stats
from lcbench.analysis.effective import FEWEST_ANSWERS, BySize, only_guesses, resolve, samples_of
from lcbench.analysis.grading import Graded, grade
from lcbench.errors import InputError, OverBudget
from lcbench.experiments.plan import Plan
from lcbench.experiments.sweep import REPLY_WORK, check_set_up, submit_guide
from lcbench.ledger.records import Asking
from lcbench.runner.experiment import Outlook
from lcbench.runner.progress import Progress
from lcbench.runner.request import Request
from lcbench.runner.scheduler import Scheduler
from lcbench.settings import Settings, Target
from lcbench.stats.confirmation import passing_size
from lcbench.stats.search import OPENING_GUIDES, PRECISION
from lcbench.terminal import note
from lcbench.truncation.delivery import DAMAGED, tokens_sent

FINEST, COARSEST = 1.1, 10
# A relative target is a share of the score at the smallest size, so that score must be well known.
BASELINE_GUIDES = 12
# A size is given up when this many times the answers that it needs were asked for, and too few came.
PATIENCE = 2
# A long search sends about this many times its largest guide, and a requirement adds as many of its own size.
LONG_SEARCH = 20
USUAL_TOKENS_PER_CARD = 36


class Limit(Plan):
    command = "limit"

    def __init__(self, settings: Settings, max_cards: int | None = None, precision: float = PRECISION) -> None:
        super().__init__(settings)
        goal = settings.goal
        smallest, largest = self._range(max_cards)
        if not FINEST <= precision <= COARSEST:
            raise InputError(f"--precision is {precision:g}. Give a factor from {FINEST} to {COARSEST}, such as 1.5.")
        self.max_cards = max_cards
        self._ceiling = max_cards or self.source.max_cards
        if (goal.require_cards or 0) > self._ceiling:
            raise InputError(
                f"--require-cards is {goal.require_cards}, but no guide may pass {self._ceiling:,} cards. "
                f"Lower it{', or raise --max-cards' if max_cards else ''}."
            )
        self.target = Target.of(goal.target, goal.relative_target)
        opening = BASELINE_GUIDES if self.target.relative else OPENING_GUIDES
        self.search = stats.Search(smallest, largest, precision, opening)

    def stored(self) -> dict[str, object]:
        return {"max_cards": self.max_cards, "precision": self.search.precision}

    def _outline(self, outlook: Outlook, asking: Asking) -> Iterator[list[Request]]:
        for cards, guides in self._long_search().items():
            for trial in range(1, guides + 1):
                yield from self.requests(cards, trial, asking, one_schema=outlook.info.one_schema)

    def run(self, scheduler: Scheduler) -> None:
        asking = self.control.choose(scheduler)
        ledger = _Ledger(scheduler, self.tasks[0], self.strategies[0])
        with Progress(scheduler.client.name, 0) as progress:
            guide = _Guides(scheduler, self, asking, progress)
            try:
                # Finish what an earlier command began. Where that fails again, larger guides would too.
                for cards, requests in sorted(ledger.by_size().items()):
                    for trial in range(1, _trials(requests) + 1):
                        if cards <= self._ceiling and not scheduler.failed:
                            guide.send(cards, trial)
                while True:
                    by_size = ledger.by_size()
                    if _trials(by_size.get(self.search.smallest, ())) >= OPENING_GUIDES:
                        check_set_up(scheduler, self.search.smallest)
                    step = self._step(by_size)
                    if step.size is None:
                        break
                    guide.send(step.size, _trials(by_size.get(step.size, ())) + 1)
            except OverBudget:
                note("The budget ended the search early, so the result is less sure than was asked for.")
                raise
        if remark := self._remark(by_size, short=step.short):
            note(remark)

    def _step(self, by_size: BySize) -> stats.Step:
        samples = samples_of(by_size)
        wall = _wall(by_size, samples)
        # A size counts only once it has enough answers, which can take several guides.
        for cards in _unmeasured(by_size, samples):
            if cards < (wall or math.inf) and cards <= self._ceiling:
                return stats.Step(cards)
        goal = resolve(self.target, samples)
        if not samples or goal is None:
            return stats.Step(None if wall else self.search.smallest)
        if len(samples[0].tallies) >= BASELINE_GUIDES and only_guesses(self.target, samples):
            return stats.Step(None)
        step = self.search.step(samples, goal, wall)
        if step.size:
            return step
        settling = (stats.settle(samples, goal, cards, wall) for cards in self._required(by_size))
        return next((stats.Step(size) for size in settling if size), step)

    def _remark(self, by_size: BySize, *, short: bool) -> str | None:
        samples = samples_of(by_size)
        goal, wall = resolve(self.target, samples), _wall(by_size, samples)
        passing = (passing_size(samples, goal) if goal is not None else None) or 0
        stopped = f"The search stopped short of a factor of {self.search.precision:g}"
        if wall and not any(map(_is_blocked, by_size[wall])) and not any(passing < s.size < wall for s in samples):
            return f"{stopped}: guides of {wall:,} cards gave too few answers to score."
        if short:
            return f"{stopped}: many guides could not show where accuracy crosses the target. It may lie close to it."
        if passing >= self.search.largest and not wall:
            return f"The largest guide, of {passing:,} cards, passed. A higher --max-cards searches further."
        return None

    def _required(self, by_size: BySize) -> Iterator[int]:
        if cards := self.settings.goal.require_cards:
            yield max(cards, self.search.smallest)
        # With other strategies a larger guide doesn't make a longer prompt.
        if (wanted := self.settings.goal.require_tokens) and self.strategies == ("full",):
            tokens = {cards: median(tokens_sent(r.record) for r in requests) for cards, requests in by_size.items()}
            yield min(max(_size_of(wanted, tokens), self.search.smallest), self._ceiling)

    def _long_search(self) -> dict[int, int]:
        """Guides of each size, for a model that falters only near the largest."""
        search, goal = self.search, self.settings.goal
        guides = dict.fromkeys(search.sizes[::-2], 3)
        guides[search.smallest] = BASELINE_GUIDES
        guides[search.largest] = math.ceil(LONG_SEARCH * (math.log(PRECISION) / math.log(search.precision)) ** 2)
        for cards in (goal.require_cards, (goal.require_tokens or 0) // USUAL_TOKENS_PER_CARD):
            if cards:
                size = min(max(cards, search.smallest), self._ceiling)
                guides[size] = guides.get(size, 0) + LONG_SEARCH
        return dict(sorted(guides.items()))


class _Ledger:
    """The requests of one task and strategy, each graded once."""

    def __init__(self, scheduler: Scheduler, task: str, strategy: str) -> None:
        self._records, self._series = scheduler.records, (task, strategy)
        self._graded: dict[str, Graded] = {}

    def by_size(self) -> BySize:
        by_size = defaultdict(list)
        for name, record in self._records.items():
            if (record.cell.task, record.cell.strategy) == self._series:
                if name not in self._graded or self._graded[name].record is not record:
                    self._graded[name] = grade(record)
                by_size[record.cell.size].append(self._graded[name])
        return dict(by_size)


class _Guides:
    """Sends one guide at a time. Nobody knows how many are to come, so the bar is shown a guess."""

    def __init__(self, scheduler: Scheduler, plan: Plan, asking: Asking, progress: Progress) -> None:
        self._scheduler, self._plan, self._asking, self._progress = scheduler, plan, asking, progress
        self._sent = self._ahead = 0

    def send(self, cards: int, trial: int) -> None:
        work = cards + REPLY_WORK
        self._sent += work
        ahead = max(2 * work, LONG_SEARCH * work - self._sent)
        self._progress.skip(self._ahead - ahead - work)
        self._ahead = ahead
        submit_guide(self._scheduler, self._plan, self._asking, cards, trial, self._progress, None)
        self._scheduler.drain()


def _trials(requests: Sequence[Graded]) -> int:
    return max((request.record.cell.trial for request in requests), default=0)


def _is_blocked(request: Graded) -> bool:
    return request.record.limit is not None or request.delivery in DAMAGED


def _unmeasured(by_size: BySize, samples: Sequence[stats.Sample]) -> list[int]:
    return sorted(set(by_size) - {sample.size for sample in samples})


def _wall(by_size: BySize, samples: Sequence[stats.Sample]) -> int | None:
    """The smallest size that is past hope of a score: it doesn't fit, or its requests keep failing."""
    for cards in _unmeasured(by_size, samples):
        requests = by_size[cards]
        asked = sum(len(request.answers) for request in requests)
        if any(map(_is_blocked, requests)) or (asked >= PATIENCE * FEWEST_ANSWERS and _trials(requests) >= PATIENCE):
            return cards
    return None


def _size_of(wanted: int, tokens: Mapping[int, float]) -> int:
    """A size whose prompts just reach a number of tokens: a tested one, or else one scaled from the nearest."""
    if close := [cards for cards in tokens if wanted <= tokens[cards] <= 1.1 * wanted]:
        return min(close)
    nearest = min(tokens, key=lambda cards: abs(math.log(tokens[cards] / wanted)))
    size = math.ceil(1.03 * nearest * wanted / tokens[nearest])
    return size + (size in tokens and tokens[size] < wanted)
