"""The sweep: every size in turn, small first, until more would teach nothing."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial

from lcbench.analysis.assessment import MOST_GUIDES_TO_SETTLE, assess
from lcbench.common.errors import InputError
from lcbench.common.terminal import note
from lcbench.experiments.plan import Plan, Series, check_set_up
from lcbench.runner.policy import Batch, RunState
from lcbench.spec import DEFAULT_TRIALS

HOPELESS_SIZES = 2
FILL = 0.95  # the share of a size in tokens that its longest prompt takes, which leaves room for guides to vary
FIRST_TRY = 20  # cards
SIZING_STEPS = 12


class Sweep(Plan):
    def batches(self, *runs: RunState) -> Iterator[Batch]:
        (run,), trials = runs, self.spec.trials or DEFAULT_TRIALS
        yield from self.pilot.choose(run)
        sizes = self._sizes_in_cards(run)
        strikes = dict.fromkeys(self.series, 0)
        to_come = [cards for cards in sizes for _ in range(trials)]
        for cards, series in sizes.items():
            for trial in range(1, trials + 1):
                del to_come[0]
                yield self._guide(run, cards, trial, to_come, series & strikes.keys())
            if cards == min(sizes):
                check_set_up(run, cards)
            if not (self.spec.cards or self.spec.tokens) and cards != max(sizes):
                self._drop_hopeless(run, strikes, cards)
            if not strikes:
                break
        if self.spec.is_gate and not self.spec.trials:
            for one in self.series:
                yield from self._settle(run, one, [cards for cards in sizes if one in sizes[cards]])

    def _settle(self, run: RunState, series: Series, sizes: list[int]) -> Iterator[Batch]:
        """More guides at the swept sizes that a requirement rests on, until it is confirmed or refuted."""
        if run.is_dearest:
            cards = min((cards for cards in sizes if cards >= (self.spec.require_cards or sizes[-1])), default=0)
            trials = range(DEFAULT_TRIALS + 1, MOST_GUIDES_TO_SETTLE + 1) if cards else ()
            yield from (self._guide(run, cards, trial, series=[series]) for trial in trials)
        while (found := self._assessed(run, series)).sizes:
            required = self._required(run, found, series)
            swept = (min((size for size in sizes if size >= cards), default=0) for cards in required)
            if not (cards := next(filter(None, map(found.to_settle, filter(None, swept))), 0)):
                return
            yield self._guide(run, cards, found.sizes[cards].trials + 1 if cards in found.sizes else 1, series=[series])

    def _drop_hopeless(self, run: RunState, strikes: dict[Series, int], cards: int) -> None:
        for series in list(strikes):
            graded = run.graded(lambda cell: (cell.task, cell.strategy, cell.size) == (*series, cards))  # noqa: B023
            if all(request.record.limit for request in graded):
                # Sizes that are not sent cost nothing, and the table then shows them as not fitting.
                if graded and all(request.record.status == "too_long" for request in graded):
                    del strikes[series]
                continue
            size = assess(graded, self.spec.goal).sizes[cards]
            strikes[series] = strikes[series] + 1 if size.is_mostly_out_of_tokens or size.is_at_floor else 0
            if strikes[series] >= HOPELESS_SIZES:
                del strikes[series]
                reason = "out of tokens" if size.is_mostly_out_of_tokens else "at its guessing floor"
                note(f"{series[0]} ({series[1]}) stayed {reason}, so larger sizes are skipped. --cards runs any size.")

    def _sizes_in_cards(self, run: RunState) -> dict[int, set[Series]]:
        """What is asked at each size. The run keeps what its sizes in tokens came to."""
        if not self.spec.tokens:
            return {cards: set(self.series) for cards in self.sizes}
        prompt_format, known = run.manifest.prompt_format, dict(run.manifest.cards_for_tokens)
        assert prompt_format

        @cache
        def longest(task: str, cards: int) -> int:
            # Counting may leave a guide in the server's cache, so this one is never asked about.
            groups = self.requests(cards, 0, prompt_format, [(task, "full")])
            return run.measure(
                max((r for group in groups for r in group), key=lambda request: request.prompt.characters)
            )

        sizes: dict[int, set[Series]] = defaultdict(set)
        for tokens in self.spec.tokens:
            for task in self.tasks:
                if (name := f"{tokens} for {task}") not in known:
                    # Some tasks add lines to a guide. The others share a size, and so a place in the server's cache.
                    taken = (cards for other, cards in known.items() if other.startswith(f"{tokens} for "))
                    shared = (cards for cards in taken if cards >= self.fewest_cards)
                    fitting = (cards for cards in shared if abs(longest(task, cards) / tokens - FILL) <= 0.025)
                    known[name] = next(fitting, 0) or self._cards_for(tokens, partial(longest, task))
                sizes[known[name]] |= {series for series in self.series if series[0] == task}
        run.remember(cards_for_tokens=known)
        return dict(sorted(sizes.items()))

    def _cards_for(self, tokens: int, longest: Callable[[int], int]) -> int:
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
