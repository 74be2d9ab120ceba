"""The search for the effective context: one guide at a time, each of the size that the ledger calls for."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median

from lcbench import stats
from lcbench.analysis.delivery import DAMAGED, tokens_sent
from lcbench.analysis.effective import FEWEST_ANSWERS, BySize, only_guesses, resolve, samples_of
from lcbench.analysis.grading import Graded, grade
from lcbench.errors import InputError, OverBudget
from lcbench.models.base import Deployment
from lcbench.runner.plan import Plan
from lcbench.runner.progress import Progress
from lcbench.runner.sender import Request
from lcbench.runner.session import Session
from lcbench.runner.sweep import REPLY_WORK, check_set_up, submit_guide
from lcbench.settings import DEFAULT_CARDS, Settings, Target
from lcbench.stats.search import OPENING_GUIDES, PRECISION
from lcbench.terminal import note

FINEST, COARSEST = 1.1, 10
# A relative target is a share of the score at the smallest size, so that score must be well known.
BASELINE_GUIDES = 12
# A size is given up when this many times the answers that it needs were asked for, and too few came.
PATIENCE = 2
# A long search sends about this many times its largest guide, and a requirement adds as many of its own size.
LONG_SEARCH = 20
USUAL_TOKENS_PER_CARD = 36


class Limit(Plan):
    def __init__(self, settings: Settings, max_cards: int | None = None, precision: float = PRECISION) -> None:
        super().__init__(replace(settings, tasks=settings.tasks or ("lookup",)))
        if len(self.tasks) > 1 or len(self.strategies) > 1:
            raise InputError("limit searches one task with one strategy. Give one of each, or use `lcbench sweep`.")
        if not FINEST <= precision <= COARSEST:
            raise InputError(f"--precision is {precision:g}. Give a factor from {FINEST} to {COARSEST}, such as 1.5.")
        smallest, most = max(DEFAULT_CARDS[0], self.fewest_cards), self.source.max_cards
        smallest = min(smallest, most)
        if max_cards is not None and not smallest <= max_cards <= most:
            raise InputError(f"--max-cards is {max_cards}. Give a size from {smallest} to {most:,}.")
        self.max_cards = max_cards
        self._ceiling = max_cards or most
        if (settings.require_cards or 0) > self._ceiling:
            raise InputError(
                f"--require-cards is {settings.require_cards}, but no guide may pass {self._ceiling:,} cards. "
                f"Lower it{', or raise --max-cards' if max_cards else ''}."
            )
        self.target = Target.of(settings.target, settings.relative_target)
        opening = BASELINE_GUIDES if self.target.relative else OPENING_GUIDES
        self.search = stats.Search(smallest, max_cards or min(DEFAULT_CARDS[-1], most), precision, opening)

    def identity(self) -> dict[str, object]:
        # Only keys that both runs store are compared, so this must be one that a sweep has too.
        shared = super().identity()
        return shared | {"guide": f"{shared['guide']} in sizes chosen by limit"}

    def stored(self) -> dict[str, object]:
        return super().stored() | {"search": "limit", "max_cards": self.max_cards, "precision": self.search.precision}

    def outline(self, deployment: Deployment) -> Iterator[list[Request]]:
        for cards, guides in self._long_search().items():
            for trial in range(1, guides + 1):
                yield from self.requests(cards, trial, one_schema=deployment.one_schema)

    def run(self, session: Session) -> None:
        try:
            self._run(session)
        except OverBudget:
            note("The budget ended the search before it had its answer.")
            raise

    def _run(self, session: Session) -> None:
        graded: dict[str, Graded] = {}

        def ledger() -> BySize:
            by_size = defaultdict(list)
            for name, record in list(session.records.items()):
                if (record.cell.task, record.cell.strategy) == (self.tasks[0], self.strategies[0]):
                    if name not in graded or graded[name].record is not record:
                        graded[name] = grade(record)
                    by_size[record.cell.size].append(graded[name])
            return by_size

        # Nobody knows how long a search will be, so the bar allows for a few more guides of the present size.
        with Progress(session.link.name, LONG_SEARCH * (self.search.smallest + REPLY_WORK)) as progress:

            def send(cards: int, trial: int) -> None:
                progress.skip(-(cards + REPLY_WORK))
                submit_guide(session, self, cards, trial, progress, None)
                session.drain()

            # Finish what an earlier sitting began. Where that fails again, larger guides would too.
            for cards, trial in sorted({(r.record.cell.size, r.record.cell.trial) for r in _flat(ledger())}):
                if cards <= self._ceiling and not session.failed:
                    send(cards, trial)
            while True:
                by_size = ledger()
                if _trials(by_size.get(self.search.smallest, ())) >= OPENING_GUIDES:
                    check_set_up(session, self.search.smallest)
                step, shortfall = self._next(by_size)
                if step is None:
                    break
                send(step, _trials(by_size.get(step, ())) + 1)
        if shortfall:
            note(shortfall)

    def _next(self, by_size: BySize) -> tuple[int | None, str | None]:
        """The next size. At the end there is none, and perhaps a reason why the search fell short."""
        samples = samples_of(by_size)
        unmeasured = sorted(set(by_size) - {sample.size for sample in samples})
        wall = next((cards for cards in unmeasured if _is_wall(by_size[cards])), None)
        if begun := [cards for cards in unmeasured if cards < (wall or math.inf) and cards <= self._ceiling]:
            return begun[0], None
        goal = resolve(self.target, samples)
        if not samples or goal is None:
            return None if wall else self.search.smallest, None
        if len(samples[0].tallies) >= BASELINE_GUIDES and only_guesses(self.target, samples):
            return None, None

        step = self.search.step(samples, goal, wall)
        if step.size:
            return step.size, None
        for cards in self._required(by_size):
            if size := stats.settle(samples, goal, cards, wall).size:
                return size, None
        short = f"The search stopped short of a factor of {self.search.precision:g}"
        if step.short:
            return None, f"{short}: accuracy stays too close to the target to say where it crosses. Try another target."
        passing = stats.effective(samples, goal).size or 0
        if wall and not any(map(_is_blocked, by_size[wall])) and not any(passing < s.size < wall for s in samples):
            return None, f"{short}: guides of {wall:,} cards gave too few answers to score."
        if passing >= self.search.largest:
            return None, f"The largest guide, of {passing:,} cards, passed. A higher --max-cards searches further."
        return None, None

    def _required(self, by_size: BySize) -> Iterator[int]:
        if cards := self.settings.require_cards:
            yield max(cards, self.search.smallest)
        if wanted := self.settings.require_tokens:
            tokens = {cards: median(tokens_sent(r.record) for r in requests) for cards, requests in by_size.items()}
            yield min(max(_size_of(wanted, tokens), self.search.smallest), self._ceiling)

    def _long_search(self) -> dict[int, int]:
        """Guides of each size, for a model that falters only near the largest."""
        search, settings = self.search, self.settings
        guides = dict.fromkeys(search.sizes[::-2], 3)
        guides[search.smallest] = BASELINE_GUIDES
        guides[search.largest] = math.ceil(LONG_SEARCH * (math.log(PRECISION) / math.log(search.precision)) ** 2)
        for cards in (settings.require_cards, (settings.require_tokens or 0) // USUAL_TOKENS_PER_CARD):
            if cards:
                size = min(max(cards, search.smallest), self._ceiling)
                guides[size] = guides.get(size, 0) + LONG_SEARCH
        return dict(sorted(guides.items()))


def _flat(by_size: BySize) -> Iterator[Graded]:
    return (request for requests in by_size.values() for request in requests)


def _trials(requests: Sequence[Graded]) -> int:
    return max((request.record.cell.trial for request in requests), default=0)


def _is_blocked(request: Graded) -> bool:
    return request.record.limit is not None or request.delivery in DAMAGED


def _is_wall(requests: Sequence[Graded]) -> bool:
    """Whether a size that has no score yet is past hope of one."""
    asked = sum(len(request.answers) for request in requests)
    return any(map(_is_blocked, requests)) or (asked >= PATIENCE * FEWEST_ANSWERS and _trials(requests) >= PATIENCE)


def _size_of(wanted: int, tokens: Mapping[int, float]) -> int:
    """A size whose prompts just reach a number of tokens: a tested one, or else one scaled from the nearest."""
    if close := [cards for cards in tokens if wanted <= tokens[cards] <= 1.1 * wanted]:
        return min(close)
    nearest = min(tokens, key=lambda cards: abs(math.log(tokens[cards] / wanted)))
    size = math.ceil(1.03 * nearest * wanted / tokens[nearest])
    return size + (size in tokens and tokens[size] < wanted)
