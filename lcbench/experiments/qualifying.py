"""What `choose` asks of one candidate: is it reliable on prompts of this many tokens?"""

import math
from collections.abc import Generator, Iterator
from dataclasses import replace

from lcbench.analysis.assessment import REFUTED, SHORT_GUIDE, Assessment
from lcbench.common.errors import InputError
from lcbench.experiments.deciding import is_open
from lcbench.experiments.ladder import Ladder
from lcbench.experiments.plan import Plan
from lcbench.experiments.search import guides_if_flawless, questions_a_guide
from lcbench.experiments.sweep import RunSubject
from lcbench.models.base import USUAL_RATIO, ServerInfo
from lcbench.runner.policy import Batch, RunState
from lcbench.runner.speed import Work
from lcbench.spec import RunSpec

SHORT_SHARE = 1 / 8  # of the prompt's size, for the guides that screen out weak candidates
MOST_SHORT_GUIDES, MOST_GUIDES = 3, 24
AIM = 1.01  # Guides vary in length, and their prompts must be no shorter than the user's.


class Qualifying(Plan):
    def __init__(self, spec: RunSpec) -> None:
        if not spec.tokens or len(spec.tokens) > 1:
            raise InputError("choose needs the one size of your prompts. Give it as in --tokens 12k.")
        super().__init__(spec)
        self.tokens, self._max_memory = spec.tokens[0], spec.max_memory
        # Each candidate's run is an ordinary sweep, which `report` reads and `sweep` can extend.
        self.spec = replace(self.spec, command="sweep")
        fewest = min(max(SHORT_GUIDE, self.fewest_cards), self.source.max_cards)
        self._tokens_a_card = USUAL_RATIO * len(self.source.guide(fewest, spec.seed, 1).text) / fewest
        if fewest * self._tokens_a_card > self.tokens:
            raise InputError(f"The shortest guide has over {self.tokens:,} tokens. Raise --tokens, or lower --lookups.")
        self.short = max(fewest, round(SHORT_SHARE * self.tokens / self._tokens_a_card))
        self._check_reach(self.tokens / self._tokens_a_card / 2)

    def memory_fault(self, info: ServerInfo) -> str | None:
        """Why a loaded model is not shown to fit in --max-memory."""
        if not self._max_memory or info.billing != "free":
            return None
        if info.loaded.memory_bytes is None:
            return None if info.simulated else "memory unknown"
        return "too much memory" if info.loaded.memory_bytes > self._max_memory * 1e9 else None

    def batches(self, *runs: RunState) -> Iterator[Batch]:
        (run,), (series,) = runs, self.series
        if not run.is_dry and self.memory_fault(run.info):
            return
        yield from self.pilot.choose(run)
        yield from self.screen(run)
        longest = round(self.tokens / self._tokens_a_card)
        subject = RunSubject(self, run, {series: Ladder.of([self.short, longest])})

        def ask(trial: int, cards: int, *, in_depth: bool = True) -> Generator[Batch, None, Assessment]:
            questions = questions_a_guide(subject, series, cards) if in_depth else 1
            to_come = [Work(longest, longest, questions)]
            yield from subject.ask(trial, {cards: {series: questions}}, to_come, goes_on=True)
            return subject.assess(series)

        cards = self.short
        for trial in range(1, MOST_SHORT_GUIDES + 1):
            found = yield from ask(trial, cards)
            if not (_falls_short(found, cards) and is_open(found, cards)):
                break
        while self._may_pass(found, cards) and (longer := self._next_size(found, cards)):
            found = yield from ask(trial, cards := longer, in_depth=False)
            if _falls_short(found, cards) or not self._next_size(found, cards):
                found = yield from ask(trial, cards)
        if not self._may_pass(found, cards):
            return
        run.remember(cards_for_tokens={f"{self.tokens} for {series[0]}": cards})
        most = MOST_GUIDES if found.sizes or run.is_dearest else guides_if_flawless(subject, series, cards)
        for later in range(trial + 1, trial + most):
            if found.sizes and not (is_open(found, cards) and found.is_complete):
                return
            found = yield from ask(later, cards)

    def _may_pass(self, found: Assessment, cards: int) -> bool:
        return found.is_complete and not found.wall and found.status(cards) not in ("unreadable", *REFUTED)

    def _next_size(self, found: Assessment, cards: int) -> int | None:
        """The guide doubles until its prompts have the tokens that were asked for. A dry run has no counts."""
        counts = [float(size.tokens) for size in found.sizes.values()] or [cards * self._tokens_a_card]
        first, earlier, now = min(found.sizes, default=cards), counts[0], counts[-1]
        if now >= self.tokens:
            return None
        # Prompts also differ by their questions, so two sizes that lie close say nothing of a card's length.
        a_card = (now - earlier) / (cards - first) if cards >= 2 * first and now > earlier else now / cards
        needed = cards + math.ceil((AIM * self.tokens - now) / a_card)
        self._check_reach(cards + 1)
        return min(needed if needed <= 2.5 * cards else 2 * cards, self.source.max_cards)

    def _check_reach(self, cards: float) -> None:
        if cards > self.source.max_cards:
            raise InputError(f"{self.source.name} is too short for prompts of {self.tokens:,} tokens. Lower --tokens.")


def _falls_short(found: Assessment, cards: int) -> bool:
    sample = found.sizes[cards].sample if cards in found.sizes else None
    return bool(sample and sample.correct < (found.goal or 0) * sample.scored)
