"""The requests of the guide benchmark. A guide is built when its turn comes, and not kept."""

from collections.abc import Collection, Iterator, Mapping, Set
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import chain

from lcbench.common.errors import InputError
from lcbench.common.files import GENERATORS, read_data
from lcbench.common.seeded_random import SeededRandom
from lcbench.experiments.pilot import FormatPilot
from lcbench.experiments.prompts import Prompts
from lcbench.ledger.records import Cell, PromptFormat
from lcbench.options import warn_of_idle_options
from lcbench.runner.judging import Judge
from lcbench.runner.policy import Batch, Groups, Policy, RunState
from lcbench.runner.request import Request
from lcbench.sources.choice import check_size, open_source
from lcbench.sources.question_guides import QuestionSource
from lcbench.spec import DEFAULT_CARDS, RunSpec, known
from lcbench.tasks import TASKS
from lcbench.tasks.base import Sample
from lcbench.tasks.lookup import Lookup
from lcbench.tasks.questions import question_of
from lcbench.tasks.strategies import GUIDE_STRATEGIES, Embed, can_serve

DEFAULT_TASKS = ("lookup", "count")
Series = tuple[str, str]  # a task and a strategy
Wanted = Mapping[int, Mapping[Series, int]]  # the fewest questions to ask, by size in the order of asking


class Plan(Policy):
    """What the policies about guides share: the tasks, the source, the wording, and the requests about one guide."""

    def __init__(self, spec: RunSpec) -> None:
        self.strategies = known(spec.strategy or ("full",), GUIDE_STRATEGIES, "strategy")
        retrieves = not all(GUIDE_STRATEGIES[name].sends_everything for name in self.strategies)
        if spec.ask == "together" and (spec.question or "full" not in self.strategies):
            cause = "--question asks" if spec.question else "Retrieval serves"
            raise InputError(f"{cause} one question a request, as in an application. Leave out --ask together.")
        if spec.tokens and "full" not in self.strategies:
            raise InputError("--tokens sizes the whole guide. Give --cards, or add the strategy full.")
        if spec.embedder and not retrieves:
            raise InputError("--embedder is for retrieval. Add --strategy full,retrieve.")
        self.source = open_source(spec, spec.lookups)
        self.all_cards, self.ceiling = self.source.whole, spec.max_cards or self.source.max_cards
        usual: tuple[str, ...] = ("lookup",) if spec.question or spec.command != "sweep" else DEFAULT_TASKS
        usual = ("questions",) if spec.questions else usual
        self.tasks = known(spec.tasks or [name for name in usual if TASKS[name].supports(self.source)], TASKS, "task")
        if ("questions" in self.tasks or spec.questions) and not (spec.questions and self.tasks == ("questions",)):
            raise InputError("--questions FILE and the task questions go together. Give the file, and no --tasks.")
        for name in self.tasks:
            if not TASKS[name].supports(self.source):
                raise InputError(f"{self.source.name} can't be asked {name} questions. Leave it out of --tasks.")
            if not isinstance(TASKS[name], Lookup):
                spec.warn_of_unused(f"on {name}, which doesn't ask by ID", "question")
        self.spec = replace(spec, tasks=self.tasks, strategy=self.strategies)
        self._name_helpers(embedder=spec.embedder, judge=spec.judge if spec.questions else None)
        if not spec.questions:
            spec.warn_of_unused("without --questions", "judge")
        self.series = [(task, way) for task in self.tasks for way in self.strategies if can_serve(way, task)]
        if not self.series:
            raise InputError(
                f"{self.tasks[0]} needs the whole guide, so retrieval can't serve it. Use --strategy full."
            )
        self.fewest_cards = max(self.source.fewest_cards, *(TASKS[name].fewest_cards(spec) for name in self.tasks))
        self._check_sizes()
        if spec.command != "sweep" and (len(self.tasks) > 1 or len(self.strategies) > 1):
            raise InputError(
                f"{spec.command} takes one task with one strategy. Give one of each, or use `lcbench sweep`."
            )
        self._prompts = Prompts(spec, self.source)
        self.pilot = FormatPilot(self.spec, self.source, self._prompts, separately=retrieves)
        warn_of_idle_options(self.spec)
        if spec.session or self.tasks == ("tool-call",):
            spec.warn_of_unused("on a history", "guide_in")
        if all(TASKS[name].has_own_format for name in self.tasks):
            spec.warn_of_unused(f"on {self.tasks[0]}", "reply", "ask", "schema")
        if self.tasks == ("count",):
            spec.warn_of_unused("on count", "lookups")

    def identity(self) -> dict[str, object]:
        return self._prompts.identity()

    def requests(
        self,
        cards: int,
        trial: int,
        prompt_format: PromptFormat,
        questions: Mapping[Series, int] | None = None,
        *,
        lookups: int | None = None,
        one_schema: bool = False,
        embed: Embed | None = None,
        cut_texts: Set[str] = frozenset(),
        left_out: Collection[str] = (),
    ) -> list[list[Request]]:
        """The requests at one size of a trial, in groups that share a context.

        Each task and strategy gets the rounds that hold at least its `questions`, as far as the guide has them.
        """
        groups: dict[object, list[Request]] = {}
        source = self.source.without(left_out) if isinstance(self.source, QuestionSource) else self.source
        guide_of = cache(partial(source.guide, cards, trial=trial))
        for (name, way), fewest in (questions or dict.fromkeys(self.series, 1)).items():
            task, strategy, seed = TASKS[name], GUIDE_STRATEGIES[way], self.spec.seed
            spec = replace(self.spec, lookups=lookups) if lookups and task.grows else self.spec
            guide = guide_of(seed if task.grows else SeededRandom(seed, cards).below(2**50))
            rounds: list[Sample] = []
            for sample in task.generate(guide, self.source, SeededRandom(seed, name, cards, trial), spec):
                rounds.append(sample)
                if sum(len(one.questions) for one in rounds) >= fewest:
                    break
            form = prompt_format if strategy.sends_everything else replace(prompt_format, ask="separately")
            select, cell = strategy.prepare(rounds[0].guide, spec, embed), Cell(name, way, cards, trial, task.grows)
            found = self._prompts.requests(task, rounds, cell, form, select, one_schema=one_schema, cut_texts=cut_texts)
            for request in found:
                groups.setdefault((request.prompt.context, request.prompt.history), []).append(request)
        return list(groups.values())

    def groups(
        self, run: RunState, trial: int, wanted: Wanted, longest: int, *, one_schema: bool = False
    ) -> list[list[Request]]:
        """One trial's requests, size after size, as this run asks them. Its guides may reach `longest` cards."""
        groups, manifest = [], run.manifest
        assert manifest.prompt_format
        for cards, questions in wanted.items():
            requests = partial(
                self.requests,
                *(cards, trial, manifest.prompt_format, questions),
                lookups=manifest.lookups,
                left_out=manifest.left_out,
                one_schema=one_schema or run.info.one_schema,
            )
            found = requests()
            # Embedding is billed, so it waits until something is known to be left to send.
            if (embedder := self.helpers.get("embedder")) and not all(run.has_finished(r.id) for r in chain(*found)):
                found = requests(
                    embed=partial(run.vectors, embedder.name, trial), cut_texts=run.cut_texts(embedder.name)
                )
            groups += [[replace(request, growth=longest / cards) for request in group] for group in found]
        return groups

    def screen(self, run: RunState) -> Iterator[Batch]:
        """Leave out those of the user's own questions that the model can answer with no guide."""
        if not isinstance(source := self.source, QuestionSource):
            return
        questions = [question_of(own, source) for own in source.questions]
        if long := [(one.text, one.truth or "", one.rubric) for one in questions if one.rubric]:
            yield from self._judge.test(run, long)
        groups = [[request] for request in self._prompts.unaided(TASKS["questions"], questions)]
        yield Batch(run, groups)
        yield from self.judged(run, groups)
        graded = run.graded(lambda cell: cell.purpose == "unaided", complete=True)
        known = {one.answers[0].question.key for one in graded if one.answers[0].outcome == "correct"}
        if len(known) == len(questions):
            raise InputError(
                f"{run.manifest.name} answers every question with no guide, so none can show what it reads. "
                "Ask about what only your material tells. A function must answer from the documents that it is given."
            )
        why = {one.key: "it is answered rightly with no guide" for one in questions if one.key in known}
        run.remember(left_out=source.left_out | why, own_questions=len(questions) - len(known))

    def judged(self, run: RunState, groups: Groups) -> Iterator[Batch]:
        """Have the judge grade those of these requests that only it can."""
        if "judge" in self.helpers:
            run.drain()
            # With another judge, other questions may be left out, so a stored answer is judged by its own question.
            own = ((r, run.records.get(r.id, r).questions[0]) for r in chain(*groups))
            yield self._judge.on(run, [(r.id, r.cell, one, one.rubric) for r, one in own if one.rubric])

    @cached_property
    def _judge(self) -> Judge:
        wording = read_data(GENERATORS / f"conversation-{self.source.wording.language}.toml")["wording"]
        return Judge(self.helpers["judge"].name, wording["judge"])

    def _range(self) -> tuple[int, int]:
        """The smallest and largest size for a command that chooses its own sizes."""
        most, max_cards = self.source.max_cards, self.spec.max_cards
        smallest = next((n for n in DEFAULT_CARDS if n >= self.fewest_cards), self.fewest_cards)
        if self.spec.command != "sweep":
            smallest = max(DEFAULT_CARDS[0], self.fewest_cards)
        smallest = min(smallest, most)
        if max_cards is not None and not smallest <= max_cards <= most:
            raise InputError(f"--max-cards is {max_cards}. Give a size from {smallest} to {most:,}.")
        # A sweep tests the user's own material up to its whole.
        largest = max_cards or (self.spec.command == "sweep" and self.source.whole) or min(DEFAULT_CARDS[-1], most)
        if largest < self.fewest_cards:
            raise InputError(f"{self.source.name} has too few rows for {self.fewest_cards} questions. Lower --lookups.")
        return min(smallest, largest), largest

    def _check_sizes(self) -> None:
        if self.spec.cards and (other := "tokens" if self.spec.tokens else self.spec.max_cards and "max-cards"):
            raise InputError(f"--cards and --{other} both give the sizes. Give one of them.")
        for cards in self.spec.cards or ():
            check_size(cards, self.source)
            if cards < self.fewest_cards:
                raise InputError(
                    f"A guide of {cards} cards is too small for these questions, which need {self.fewest_cards}. "
                    + (
                        "Give larger --cards."
                        if self.spec.questions
                        else "Lower --lookups, --hops or --links, or give larger --cards."
                    )
                )
