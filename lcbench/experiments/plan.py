"""The requests of the guide benchmark. A guide is built when its turn comes, and not kept."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from lcbench.analysis.assessment import SHORT_GUIDE, Assessment, assess
from lcbench.analysis.delivery import INTACT, window_ended_reply
from lcbench.analysis.grading import REPETITION
from lcbench.common.errors import InputError
from lcbench.common.seeded_random import SeededRandom
from lcbench.experiments.pilot import FormatPilot
from lcbench.experiments.prompts import Prompts
from lcbench.ledger.records import Cell, PromptFormat
from lcbench.options import warn_of_idle_options
from lcbench.runner.policy import Batch, Policy, RunState
from lcbench.runner.request import Request
from lcbench.sources.choice import check_size, open_source
from lcbench.spec import DEFAULT_CARDS, RunSpec, known
from lcbench.tasks import TASKS
from lcbench.tasks.lookup import Lookup
from lcbench.tasks.strategies import GUIDE_STRATEGIES, Embed, can_serve

DEFAULT_TASKS = ("lookup", "count")
Series = tuple[str, str]  # a task and a strategy


class Plan(Policy):
    """What the policies about guides share: the tasks, the source, the wording, and the requests about one guide."""

    def __init__(self, spec: RunSpec) -> None:
        self.strategies = known(spec.strategy or ("full",), GUIDE_STRATEGIES, "strategy")
        retrieves = not all(GUIDE_STRATEGIES[name].sends_everything for name in self.strategies)
        if spec.ask == "together" and (retrieves or spec.question):
            cause = "Retrieval serves" if retrieves else "--question asks"
            raise InputError(f"{cause} one question a request, as in an application. Leave out --ask together.")
        if spec.tokens and "full" not in self.strategies:
            raise InputError("--tokens sizes the whole guide. Give --cards, or add the strategy full.")
        if spec.embedder and not retrieves:
            raise InputError("--embedder is for retrieval. Add --strategy full,retrieve.")
        self.source = open_source(spec, spec.lookups)
        self.all_cards = self.source.whole
        usual = ("lookup",) if spec.question or spec.command != "sweep" else DEFAULT_TASKS
        self.tasks = known(spec.tasks or [name for name in usual if TASKS[name].supports(self.source)], TASKS, "task")
        for name in self.tasks:
            if not TASKS[name].supports(self.source):
                raise InputError(f"{self.source.name} can't be asked {name} questions. Leave it out of --tasks.")
            if not isinstance(TASKS[name], Lookup):
                spec.warn_of_unused(f"on {name}, which doesn't ask by ID", "question")
        self.spec = replace(spec, tasks=self.tasks, strategy=self.strategies)
        self._name_helpers(embedder=spec.embedder)
        self.series = [(task, way) for task in self.tasks for way in self.strategies if can_serve(way, task)]
        if not self.series:
            raise InputError(
                f"{self.tasks[0]} needs the whole guide, so retrieval can't serve it. Use --strategy full."
            )
        self.fewest_cards = max(TASKS[name].fewest_cards(spec) for name in self.tasks)
        self.sizes = self._sizes()
        self._prompts = Prompts(spec, self.source)
        self.pilot = FormatPilot(spec, self.source, self._prompts, separately=retrieves)
        warn_of_idle_options(self.spec)
        if self.tasks == ("count",):
            spec.warn_of_unused("on count", "lookups")

    def identity(self) -> dict[str, object]:
        return self._prompts.identity()

    def requests(
        self,
        cards: int,
        trial: int,
        prompt_format: PromptFormat,
        series: Collection[Series] | None = None,
        *,
        one_schema: bool = False,
        embed: Embed | None = None,
    ) -> list[list[Request]]:
        """One guide's requests, in groups that share a context. `series` picks some tasks and strategies."""
        spec, guide = self.spec, self.source.guide(cards, self.spec.seed, trial)
        groups: dict[str, list[Request]] = {}
        for task, name in self.series:
            if series is None or (task, name) in series:
                sample = TASKS[task].generate(guide, self.source, SeededRandom(spec.seed, task, cards, trial), spec)
                strategy, cell = GUIDE_STRATEGIES[name], Cell(task, name, cards, trial)
                way = prompt_format if strategy.sends_everything else replace(prompt_format, ask="separately")
                select = strategy.prepare(sample.guide, spec, embed)
                for request in self._prompts.requests(TASKS[task], sample, cell, way, select, one_schema=one_schema):
                    groups.setdefault(request.prompt.context, []).append(request)
        return list(groups.values())

    def _guide(
        self,
        run: RunState,
        cards: int,
        trial: int,
        to_come: Sequence[int] = (),
        series: Collection[Series] | None = None,
        *,
        one_schema: bool = False,
    ) -> Batch:
        assert run.manifest.prompt_format
        requests = partial(self.requests, cards, trial, run.manifest.prompt_format, series)
        groups = requests(one_schema=one_schema or run.info.one_schema)
        # Embedding is billed, so it waits until something is known to be left to send.
        if (embedder := self.helpers.get("embedder")) and not all(run.has_finished(r.id) for r in chain(*groups)):
            embed = partial(run.embed, embedder.name)
            groups = requests(one_schema=one_schema or run.info.one_schema, embed=lambda texts: embed(texts)[0])
        return Batch(run, groups, to_come)

    def _assessed(self, run: RunState, series: Series) -> Assessment:
        return assess(run.graded(lambda cell: (cell.task, cell.strategy) == series), self.spec.goal)

    def _required(self, run: RunState, found: Assessment, series: Series) -> Iterator[int]:
        """The sizes that `--require-cards` and `--require-tokens` stand for."""
        if self.spec.require_cards:
            yield self.spec.require_cards
        # With other strategies a larger guide doesn't make a longer prompt.
        if self.spec.require_tokens and series[1] == "full":
            yield found.cards_for(self.spec.require_tokens, run.manifest.cards_for_tokens, series[0])

    def _range(self) -> tuple[int, int]:
        """The smallest and largest size for a command that chooses its own sizes."""
        if len(self.tasks) > 1 or len(self.strategies) > 1:
            raise InputError(
                f"{self.spec.command} takes one task with one strategy. Give one of each, or use `lcbench sweep`."
            )
        most, max_cards = self.source.max_cards, self.spec.max_cards
        smallest = min(max(DEFAULT_CARDS[0], self.fewest_cards), most)
        if max_cards is not None and not smallest <= max_cards <= most:
            raise InputError(f"--max-cards is {max_cards}. Give a size from {smallest} to {most:,}.")
        return smallest, max_cards or min(DEFAULT_CARDS[-1], most)

    def _sizes(self) -> tuple[int, ...]:
        for cards in self.spec.cards or ():
            check_size(cards, self.source)
            if cards < self.fewest_cards:
                raise InputError(
                    f"A guide of {cards} cards is too small for these questions, which need {self.fewest_cards}. "
                    "Lower --lookups, --hops or --links, or give larger --cards."
                )
        if self.spec.cards and self.spec.tokens:
            raise InputError("--cards and --tokens both give the sizes. Give one of them.")
        if self.spec.cards:
            return tuple(sorted(set(self.spec.cards)))
        # The user's own material is tested up to its whole, which takes the place of a size just under it.
        whole = self.source.whole
        usual = [*(cards for cards in DEFAULT_CARDS if cards * 1.2 <= whole), whole] if whole else DEFAULT_CARDS
        if sizes := tuple(cards for cards in usual if cards >= self.fewest_cards):
            return sizes
        raise InputError(f"{self.source.name} has too few rows for {self.fewest_cards} questions. Lower --lookups.")


def check_set_up(run: RunState, cards: int) -> None:
    """Stop if no reply about a short guide could be read: larger guides would only measure that."""
    graded = run.graded(lambda cell: cell.size == cards and cell.purpose == "answer") if cards <= SHORT_GUIDE else []
    requests = [
        request for request in graded if request.delivery in INTACT and request.answers[0].outcome != "unscored"
    ]
    answers = [answer for request in requests for answer in request.answers]
    # A model that loops is at fault itself, and is measured like any other.
    if answers and all(a.outcome in ("unreadable", "out_of_tokens") and a.reason != REPETITION for a in answers):
        fix = "check the chat template"
        if any(window_ended_reply(request.record) for request in requests):
            fix = "raise the window, which ended the replies, or set --thinking off"
        elif any(answer.outcome == "out_of_tokens" for answer in answers):
            fix = "raise --max-output or set --thinking off"
        raise InputError(
            f"No reply at {cards} cards could be read, so the set-up is at fault, not the context. "
            f"See `lcbench show {run.path}`, then {fix}."
        )
