"""The requests of the guide benchmark. A guide is built when its turn comes, and not kept."""

from abc import abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import replace

from lcbench.dice import Dice
from lcbench.errors import InputError
from lcbench.experiments.control import Control
from lcbench.experiments.prompts import Prompts
from lcbench.ledger.records import Asking, Cell
from lcbench.runner.experiment import Experiment, Outline, Outlook
from lcbench.runner.request import Request
from lcbench.settings import DEFAULT_CARDS, TOP_CARDS, Settings, flag, known
from lcbench.sources.choice import check_size, open_source
from lcbench.strategies import GUIDE_STRATEGIES, can_serve
from lcbench.strategies.base import Embed
from lcbench.tasks import TASKS
from lcbench.tasks.lookup import Lookup

DEFAULT_TASKS = ("lookup", "count")


class Plan(Experiment):
    """What `sweep` and `limit` share: the tasks, the source of guides, and the requests about any one guide."""

    def __init__(self, all_settings: Settings) -> None:
        settings = all_settings.questions
        self.strategies = known(settings.strategy or ("full",), GUIDE_STRATEGIES, "strategy")
        retrieves = not all(GUIDE_STRATEGIES[name].sends_everything for name in self.strategies)
        if settings.ask == "together" and (retrieves or settings.question):
            cause = "Retrieval serves" if retrieves else "--question asks"
            raise InputError(f"{cause} one question a request, as in an application. Leave out --ask together.")
        if settings.tokens and (self.command != "sweep" or "full" not in self.strategies):
            raise InputError("--tokens sizes the whole guide of a sweep. Give --cards, or add the strategy full.")
        if settings.embedder and not retrieves:
            raise InputError("--embedder is for retrieval. Add --strategy full,retrieve.")
        self.source = open_source(all_settings.source, settings.lookups)
        self.all_cards = self.source.whole
        usual = ("lookup",) if settings.question or self.command != "sweep" else DEFAULT_TASKS
        supported = [name for name in usual if TASKS[name].supports(self.source)]
        self.tasks = known(settings.tasks or supported, TASKS, "task")
        for name in self.tasks:
            if not TASKS[name].supports(self.source):
                raise InputError(f"{self.source.name} can't be asked {name} questions. Leave it out of --tasks.")
        self.questions = replace(settings, tasks=self.tasks, strategy=self.strategies)
        self.settings = replace(all_settings, questions=self.questions)
        self._seed = all_settings.source.seed
        self._name_helpers(embedder=settings.embedder)
        self.series = [(task, way) for task in self.tasks for way in self.strategies if can_serve(way, task)]
        if not self.series:
            raise InputError(
                f"{self.tasks[0]} needs the whole guide, so retrieval can't serve it. Use --strategy full."
            )
        self.fewest_cards = max(TASKS[name].fewest_cards(settings) for name in self.tasks)
        self.sizes = self._sizes()
        self._prompts = Prompts(settings, self.source)
        self.control = Control(settings, self._seed, self.source, self._prompts, separately=retrieves)
        self._warn_of_unused(retrieves)

    def identity(self) -> dict[str, object]:
        settings = self.questions
        identity = {
            flag(name): getattr(settings, name) for name in ("lookups", "reply", "schema", "question", "guide_in")
        }
        identity |= {"--ask": settings.ask or "auto", "guide": f"{self.source.name} ({self.source.fingerprint})"}
        for task in self.tasks:
            identity |= TASKS[task].identity(self.source, settings)
        if "retrieve" in self.strategies:
            embedder = self.helpers.get("embedder")
            identity |= {"--top-k": settings.top_k or TOP_CARDS, "--embedder": embedder and embedder.name}
        return identity | self._prompts.identity()

    def outlines(self, outlook: Outlook) -> list[Outline]:
        asking = outlook.earlier.asking if outlook.earlier else None
        return self.control.outlines(outlook.info, asking, lambda way: self._outline(outlook, way))

    @abstractmethod
    def _outline(self, outlook: Outlook, asking: Asking) -> Iterator[list[Request]]: ...

    def requests(
        self,
        cards: int,
        trial: int,
        asking: Asking,
        series: Collection[tuple[str, str]] | None = None,
        *,
        one_schema: bool = False,
        embed: Embed | None = None,
    ) -> list[list[Request]]:
        """One guide's requests, in groups that share a context. `series` picks (task, strategy) pairs."""
        settings = replace(self.questions, trials=1) if asking.one_count else self.questions
        guide = self.source.guide(cards, self._seed, trial)
        groups: dict[str, list[Request]] = {}
        for task, name in self.series:
            if series is None or (task, name) in series:
                quiz = TASKS[task].pose(guide, self.source, Dice(self._seed, task, cards, trial), settings)
                strategy, cell = GUIDE_STRATEGIES[name], Cell(task, name, cards, trial)
                way = asking if strategy.sends_everything else replace(asking, ask="separately")
                select = strategy.prepare(quiz.guide, settings, embed)
                for request in self._prompts.requests(TASKS[task], quiz, cell, way, select, one_schema=one_schema):
                    groups.setdefault(request.prompt.context, []).append(request)
        return list(groups.values())

    def _range(self, max_cards: int | None) -> tuple[int, int]:
        """The smallest and largest size for a command that chooses its own sizes."""
        if len(self.tasks) > 1 or len(self.strategies) > 1:
            raise InputError(
                f"{self.command} takes one task with one strategy. Give one of each, or use `lcbench sweep`."
            )
        most = self.source.max_cards
        smallest = min(max(DEFAULT_CARDS[0], self.fewest_cards), most)
        if max_cards is not None and not smallest <= max_cards <= most:
            raise InputError(f"--max-cards is {max_cards}. Give a size from {smallest} to {most:,}.")
        return smallest, max_cards or min(DEFAULT_CARDS[-1], most)

    def _warn_of_unused(self, retrieves: bool) -> None:
        settings = self.questions
        for task, option in (("chain", "hops"), ("ordinal", "notices"), ("referrers", "links")):
            if task not in self.tasks:
                settings.warn_of_unused(f"without the {task} task", option)
        if not retrieves:
            settings.warn_of_unused("without --strategy retrieve", "top_k")
        if self.tasks == ("count",):
            settings.warn_of_unused("on count", "lookups")
        for task in self.tasks:
            if not isinstance(TASKS[task], Lookup):
                settings.warn_of_unused(f"on {task}, which doesn't ask by ID", "question")
        self.settings.conversation.warn_of_unused("outside `lcbench memory`")

    def _sizes(self) -> tuple[int, ...]:
        for cards in self.questions.cards or ():
            check_size(cards, self.source)
            if cards < self.fewest_cards:
                raise InputError(
                    f"A guide of {cards} cards is too small for these questions, which need {self.fewest_cards}. "
                    "Lower --lookups, --hops or --links, or give larger --cards."
                )
        if self.questions.cards and self.questions.tokens:
            raise InputError("--cards and --tokens both give the sizes. Give one of them.")
        if self.questions.cards:
            return tuple(sorted(set(self.questions.cards)))
        # The user's own material is tested up to its whole, which takes the place of a size just under it.
        whole = self.source.whole
        usual = [*(cards for cards in DEFAULT_CARDS if cards * 1.2 <= whole), whole] if whole else DEFAULT_CARDS
        if sizes := tuple(cards for cards in usual if cards >= self.fewest_cards):
            return sizes
        raise InputError(f"{self.source.name} has too few rows for {self.fewest_cards} questions. Lower --lookups.")
