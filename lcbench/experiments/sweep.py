"""`sweep` and `limit`: which sizes each task gets, and the run as their search sees it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain

from lcbench.analysis.assessment import SHORT_GUIDE, Assessment, assess
from lcbench.analysis.cache import has_cache
from lcbench.analysis.delivery import INTACT, window_ended_reply
from lcbench.analysis.grading import REPETITION
from lcbench.common.errors import InputError
from lcbench.experiments.ladder import Ladder
from lcbench.experiments.plan import Plan, Series, Wanted
from lcbench.experiments.search import Rounds, Search
from lcbench.runner.policy import Batch, RunState
from lcbench.runner.speed import Work
from lcbench.spec import DEFAULT_TRIALS, RunSpec
from lcbench.tasks import TASKS
from lcbench.tasks.count import counts_a_round
from lcbench.tasks.tool_call import NO_HISTORY

FILL = 0.95  # the share of a size in tokens that its longest prompt takes, which leaves room for guides to vary
FIRST_TRY = 20  # cards
SIZING_STEPS = 12
USUAL_TOKENS_A_CARD = 36  # for a dry run, which has measured none
USUAL_CACHED_PRICE = 0.1  # as a share of the price of a token that is read anew


class Sweep(Plan):
    def __init__(self, spec: RunSpec) -> None:
        super().__init__(spec)
        self._ladder = None if spec.cards or spec.tokens else Ladder.between(*self._range(), spec.precision)
        if spec.command == "limit" and (spec.require_cards or 0) > self.ceiling:
            raise InputError(
                f"--require-cards is {spec.require_cards}, but no guide may pass {self.ceiling:,} cards. "
                f"Lower it{', or raise --max-cards' if spec.max_cards else ''}."
            )

    def batches(self, *runs: RunState) -> Iterator[Batch]:
        (run,) = runs
        longest = self._ladder.fine[-1] if self._ladder else max(self.spec.cards or [self.source.max_cards])
        yield from self.pilot.choose(run, probe_up_to=0 if self.spec.trials else longest)
        yield from self.screen(run)
        # A server may keep only one guide, so those that share their guides finish before the others begin.
        families: dict[object, dict[Series, Ladder]] = defaultdict(dict)
        for (task, strategy), ladder in self._ladders(run).items():
            if TASKS[task].calls_tools:  # A model that can't do it with no history has no limit to find.
                ladder = ladder.starting_at(NO_HISTORY)
            shares_guide = strategy == "full" and TASKS[task].grows and not TASKS[task].calls_tools
            families[shares_guide or (task, strategy)][task, strategy] = ladder
        for ladders in families.values():
            subject = RunSubject(self, run, ladders)
            yield from (search := Search(self.spec, subject, ladders)).batches()
            yield from subject.finish()
            settled = {" ".join(series): series not in search.unsettled for series in ladders}
            others = {name: was for name, was in run.manifest.settled.items() if name not in settled}
            run.remember(settled=others if self.spec.trials else others | settled)

    def _ladders(self, run: RunState) -> dict[Series, Ladder]:
        if not (usual := self._ladder):
            sizes = self._sizes_in_cards(run)
            return {one: Ladder.of([cards for cards in sizes if one in sizes[cards]]) for one in self.series}
        if run.is_dry and run.info.billing == "free" and (window := run.info.advertised_tokens):
            # The time of a local model's search is that of the longest guide that fits.
            fitting = min(usual.fine[-1], max(usual.fine[0], int(FILL * window) // USUAL_TOKENS_A_CARD))
            usual = usual if run.records else Ladder.between(usual.fine[0], fitting, self.spec.precision)
        # Sizes in between are nearly free only where a round is asked of a guide that the server has read.
        is_fine = {(t, s): TASKS[t].grows and s == "full" and not TASKS[t].one_at_a_time for t, s in self.series}
        coarse = replace(usual, fine=usual.coarse)
        return {one: usual if is_fine[one] and not self.spec.trials else coarse for one in self.series}

    def _sizes_in_cards(self, run: RunState) -> dict[int, set[Series]]:
        """What is asked at each size. The run keeps what its sizes in tokens came to."""
        if not self.spec.tokens:
            return {cards: set(self.series) for cards in sorted(self.spec.cards or ())}
        prompt_format, known = run.manifest.prompt_format, dict(run.manifest.cards_for_tokens)
        assert prompt_format

        @cache
        def longest(task: str, cards: int) -> int:
            # Counting may leave a guide in the server's cache, so this one is never asked about.
            groups = self.requests(cards, 0, prompt_format, {(task, "full"): 1}, lookups=run.manifest.lookups)
            return run.measure(max(chain(*groups), key=lambda request: request.prompt.characters))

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
        # A session is cut only between its steps, which may be long.
        while self.spec.session and cards > self.fewest_cards and longest(cards) > tokens:
            cards = int(FILL * cards)
        if not (0 if self.spec.session else 0.9 * tokens) <= (found := longest(cards)) <= tokens:
            raise InputError(
                f"No guide of {self.source.name} comes to {tokens:,} tokens. The nearest has {cards:,} cards "
                f"and {found:,} tokens, so change --tokens."
            )
        return cards


class RunSubject:
    """It shows a search only the answers that it has asked for, since a resumed run already holds later ones."""

    def __init__(self, plan: Plan, run: RunState, ladders: Mapping[Series, Ladder]) -> None:
        self._plan, self._run, self._ladders = plan, run, ladders
        run.drain()
        self._longest = max(ladder.fine[-1] for ladder in ladders.values())
        self._asked = dict.fromkeys(name for name, r in run.records.items() if r.cell.purpose in ("control", "probe"))
        self._assessed: dict[Series, Assessment] = {}
        self._repeat_cost: float | None = None
        task, self._strategy = next(iter(ladders))
        self._grows = TASKS[task].grows

    def ask(self, trial: int, wanted: Wanted, to_come: Sequence[Work], *, goes_on: bool) -> Iterator[Batch]:
        groups = self._plan.groups(self._run, trial, wanted, self._longest)
        self._asked |= dict.fromkeys(request.id for request in chain(*groups))
        self._assessed.clear()
        if not self._plan.spec.trials or trial == 1:
            self._repeat_cost = None
        yield Batch(self._run, groups, to_come, goes_on and self._grows and self._strategy == "full")
        yield from self._plan.judged(self._run, groups)

    def finish(self) -> Iterator[Batch]:
        """Retry what failed on a course that the search has left, now that it has other answers."""
        self._run.drain()
        left = [r.cell for r in self._run.records.values() if r.status == "failed" and r.request not in self._asked]
        for cell in dict.fromkeys(left):
            if (series := (cell.task, cell.strategy)) in self._ladders and cell.size in self._ladders[series].finest:
                questions = sum(len(record.questions) for record in self._run.records.values() if record.cell == cell)
                yield from self.ask(cell.trial, {cell.size: {series: questions}}, (), goes_on=False)

    def assess(self, series: Series) -> Assessment:
        if series not in self._assessed:
            graded = self._run.graded(lambda cell: (cell.task, cell.strategy) == series)
            self._assessed[series] = assess(
                (g for g in graded if g.record.request in self._asked), self._plan.spec.goal
            )
        return self._assessed[series]

    def required(self, series: Series, found: Assessment) -> list[int]:
        spec, ladder = self._plan.spec, self._ladders[series]
        sizes = [spec.require_cards] if spec.require_cards else []
        # With other strategies a larger guide doesn't make a longer prompt.
        if spec.require_tokens and not found.sizes:
            sizes.append(spec.require_tokens // USUAL_TOKENS_A_CARD)
        elif spec.require_tokens and series[1] == "full":
            sizes.append(found.cards_for(spec.require_tokens, self._run.manifest.cards_for_tokens, series[0]))
        shortest = found.reference.size + 1 if found.reference else ladder.fine[0]
        if ladder.may_stop:
            most = self._plan.ceiling if spec.command == "limit" else ladder.fine[-1]
            return [min(max(cards, shortest), most) for cards in sizes]
        larger = (min((size for size in ladder.fine if size >= max(cards, shortest)), default=0) for cards in sizes)
        return list(filter(None, larger))

    def costs(self, cards: int) -> tuple[float, float]:
        if self._strategy != "full":  # The guide is not sent, though it may be embedded.
            return cards * bool(self._plan.spec.embedder), 0
        if self._repeat_cost is None:
            run, price = self._run, self._run.manifest.prices.get(self._run.manifest.name)
            run.drain()
            records = (run.records[name] for name in self._asked if name in run.records)
            if run.lacks_cache or has_cache(records, run.manifest) is False:
                self._repeat_cost = 1
            elif price and (rates := price.tiers[0]).input:
                self._repeat_cost = min(1, max(USUAL_CACHED_PRICE, rates.cache_read / rates.input))
            else:
                self._repeat_cost = 0 if run.info.billing == "free" else USUAL_CACHED_PRICE
        return (1 - self._repeat_cost) * cards, self._repeat_cost * cards

    def rounds(self, series: Series) -> Rounds:
        manifest, spec = self._run.manifest, self._plan.spec
        a_round = counts_a_round(spec) if series[0] == "count" else (self._grows and manifest.lookups) or spec.lookups
        together = manifest.prompt_format and manifest.prompt_format.ask == "together" and series[1] == "full"
        rounds = Rounds(a_round if together and not TASKS[series[0]].one_at_a_time else 1, a_round)
        return rounds if self._grows and not spec.filler else rounds._replace(most=a_round)

    def is_unreadable(self, cards: int) -> bool:
        """Raises once enough guides have shown it: larger ones would only measure that."""
        wanted = cards <= SHORT_GUIDE and self._run.graded(lambda cell: (cell.size, cell.purpose) == (cards, "answer"))
        if any(TASKS[task].calls_tools for task, _ in self._ladders):
            return False  # Calls that can't be read are a finding of that task.
        requests = [r for r in wanted or () if r.delivery in INTACT and r.answers[0].outcome != "unscored"]
        answers = [answer for request in requests for answer in request.answers]
        # A model that loops is at fault itself, and is measured like any other.
        if not answers or any(
            a.outcome not in ("unreadable", "out_of_tokens") or a.reason == REPETITION for a in answers
        ):
            return False
        if len({request.record.cell.trial for request in requests}) < min(self._plan.spec.trials or 3, DEFAULT_TRIALS):
            return True
        fix = "check the chat template"
        if any(window_ended_reply(request.record) for request in requests):
            fix = "raise the window, which ended the replies, or set --thinking off"
        elif any(answer.outcome == "out_of_tokens" for answer in answers):
            fix = "raise --max-output or set --thinking off"
        raise InputError(
            f"No reply at {cards} cards could be read, so the set-up is at fault, not the context. "
            f"See `lcbench show {self._run.path}`, then {fix}."
        )

    def is_dearest(self) -> bool:
        return self._run.is_dearest
