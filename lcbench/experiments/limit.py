"""The search for the effective context: one guide at a time, each of the size that the answers so far call for."""

import math
from collections.abc import Iterator

from lcbench import stats
from lcbench.analysis.assessment import Assessment
from lcbench.common.errors import InputError
from lcbench.common.terminal import note
from lcbench.experiments.plan import Plan, check_set_up
from lcbench.runner.policy import Batch, RunState
from lcbench.spec import RunSpec
from lcbench.stats.search import OPENING_GUIDES, PRECISION

# A relative target is a share of the score at the smallest size, so that score must be well known.
REFERENCE_GUIDES = 12
# A long search sends about this many times its largest guide, and a requirement adds as many of its own size.
LONG_SEARCH = 20
USUAL_TOKENS_PER_CARD = 36


class Limit(Plan):
    def __init__(self, spec: RunSpec) -> None:
        super().__init__(spec)
        opening = REFERENCE_GUIDES if spec.goal.relative else OPENING_GUIDES
        self.search = stats.Search(*self._range(), spec.precision, opening)
        self._ceiling = spec.max_cards or self.source.max_cards
        if (spec.require_cards or 0) > self._ceiling:
            raise InputError(
                f"--require-cards is {spec.require_cards}, but no guide may pass {self._ceiling:,} cards. "
                f"Lower it{', or raise --max-cards' if spec.max_cards else ''}."
            )

    def batches(self, *runs: RunState) -> Iterator[Batch]:
        (run,), (series,), smallest = runs, self.series, self.search.smallest
        yield from self.pilot.choose(run)
        if run.is_dry:
            for cards, guides in self._long_search().items():
                yield from (self._guide(run, cards, trial) for trial in range(1, guides + 1))
            return
        # Finish what an earlier command began. Where that fails again, larger guides would too.
        for cards, size in self._assessed(run, series).sizes.items():
            for trial in range(1, size.trials + 1):
                if cards <= self._ceiling and not run.failed:
                    yield self._guide(run, cards, trial)
                    run.drain()
        while True:
            found = self._assessed(run, series)
            trials = {cards: size.trials for cards, size in found.sizes.items()}
            if trials.get(smallest, 0) >= OPENING_GUIDES:
                check_set_up(run, smallest)
            if (step := self._step(run, found)).size is None:
                break
            # Nobody knows how many guides are to come, so the time that is left is a guess.
            to_come = max(2, LONG_SEARCH - sum(cards * count for cards, count in trials.items()) // step.size)
            yield self._guide(run, step.size, trials.get(step.size, 0) + 1, [step.size] * to_come)
        if remark := self._remark(found, short=step.short):
            note(remark)

    def _step(self, run: RunState, found: Assessment) -> stats.Step:
        samples, wall = found.samples, found.wall
        # A size counts only once it has enough answers, which can take several guides.
        for cards, size in found.sizes.items():
            if not size.is_measured and cards < (wall or math.inf) and cards <= self._ceiling:
                return stats.Step(cards)
        samples = [sample for sample in samples if sample.size < (wall or math.inf)]
        if not samples or found.goal is None:
            return stats.Step(None if wall else self.search.smallest)
        if found.target.relative and len(samples[0].tallies) >= REFERENCE_GUIDES and found.cause == "baseline":
            return stats.Step(None)
        if (step := self.search.step(samples, found.goal, wall)).size:
            return step
        required = map(self._within_range, self._required(run, found, self.series[0]))
        return next((stats.Step(size) for size in map(found.to_settle, required) if size), step)

    def _remark(self, found: Assessment, *, short: bool) -> str | None:
        passing, wall = found.estimate or 0, found.wall
        stopped = f"The search stopped short of a factor of {self.search.precision:g}"
        if wall and not found.sizes[wall].blocked and not any(passing < s.size < wall for s in found.samples):
            return f"{stopped}: guides of {wall:,} cards gave too few answers to score."
        if short:
            return f"{stopped}: many guides could not show where accuracy crosses the target. It may lie close to it."
        if passing >= self.search.largest and not wall:
            return f"It did not fail at the largest guide, of {passing:,} cards. A higher --max-cards searches further."
        return None

    def _within_range(self, cards: int) -> int:
        return min(max(cards, self.search.smallest), self._ceiling)

    def _long_search(self) -> dict[int, int]:
        """Guides of each size, for a model that falters only near the largest."""
        search, spec = self.search, self.spec
        guides = dict.fromkeys(search.sizes[::-2], 3)
        guides[search.smallest] = REFERENCE_GUIDES
        guides[search.largest] = math.ceil(LONG_SEARCH * (math.log(PRECISION) / math.log(search.precision)) ** 2)
        for cards in filter(None, (spec.require_cards, (spec.require_tokens or 0) // USUAL_TOKENS_PER_CARD)):
            guides[self._within_range(cards)] = guides.get(self._within_range(cards), 0) + LONG_SEARCH
        return dict(sorted(guides.items()))
