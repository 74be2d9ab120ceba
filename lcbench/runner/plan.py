"""The requests of the guide benchmark. A guide is built when its turn comes, and not kept."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from lcbench.catalog.sources import check_size, open_source
from lcbench.catalog.wording import fill
from lcbench.dice import Dice
from lcbench.errors import InputError
from lcbench.ledger.records import Cell
from lcbench.models.base import Deployment, Prompt
from lcbench.runner.layout import Layout
from lcbench.runner.sender import Request
from lcbench.settings import DEFAULT_CARDS, Settings
from lcbench.strategies import GUIDE_STRATEGIES, can_serve
from lcbench.strategies.base import Embed
from lcbench.tasks import TASKS, reply_format
from lcbench.tasks.base import Quiz

DEFAULT_TASKS = ("lookup", "count")
# Raise this when the same settings would give other prompts, so that old runs are not extended.
PROMPT_VERSION = 1
# Enough for indented JSON, and for a sentence or two from a model that isn't held to a schema.
REPLY_TOKENS, UNCONSTRAINED_REPLY_TOKENS, TOKENS_PER_ANSWER = 96, 512, 40


def known(names: Sequence[str], table: Collection[str], noun: str) -> tuple[str, ...]:
    for name in names:
        if name not in table:
            raise InputError(f"There is no {noun} {name!r}. Choose from: {', '.join(table)}.")
    return tuple(dict.fromkeys(names))


class Plan:
    """Checks the settings against the source, before any server is started."""

    def __init__(self, settings: Settings) -> None:
        self.strategies = known(settings.strategy or ("full",), GUIDE_STRATEGIES, "strategy")
        retrieves = not all(GUIDE_STRATEGIES[name].sends_everything for name in self.strategies)
        if retrieves and settings.ask == "together":
            raise InputError("Retrieval serves one question a request, as in an application. Leave out --ask together.")
        if settings.embedder and not retrieves:
            raise InputError("--embedder is for retrieval. Add --strategy full,retrieve.")
        self.source = open_source(settings)
        supported = [name for name in DEFAULT_TASKS if TASKS[name].supports(self.source)]
        self.tasks = known(settings.tasks or supported, TASKS, "task")
        for name in self.tasks:
            if not TASKS[name].supports(self.source):
                raise InputError(f"{self.source.name} can't be asked {name} questions. Leave it out of --tasks.")
        ask = settings.ask or ("separately" if retrieves else "together")
        self.settings = replace(settings, ask=ask, tasks=self.tasks, strategy=self.strategies)
        self.series = [(task, way) for task in self.tasks for way in self.strategies if can_serve(way, task)]
        if not self.series:
            raise InputError(
                f"{self.tasks[0]} needs the whole guide, so retrieval can't serve it. Use --strategy full."
            )
        self.fewest_cards = max(TASKS[name].fewest_cards(settings) for name in self.tasks)
        self.sizes = self._sizes()

    def identity(self) -> dict[str, object]:
        return {"guide": f"{self.source.name} ({self.source.fingerprint})", "prompt version": PROMPT_VERSION}

    def helpers(self) -> dict[str, str]:
        return {"embedder": self.settings.embedder} if self.settings.embedder else {}

    def outline(self, deployment: Deployment) -> Iterator[list[Request]]:
        for cards in self.sizes:
            for trial in range(1, self.settings.trials + 1):
                yield from self.requests(cards, trial, one_schema=deployment.one_schema)
                if embedder := self.settings.embedder:  # each task embeds its own guide
                    whole = Prompt(self.source.guide(cards, self.settings.seed, trial).text)
                    cells = (Cell(task, "retrieve", cards, trial) for task in self.tasks)
                    yield from ([Request(cell.request(1), cell, whole, [], 0, model=embedder)] for cell in cells)

    def requests(
        self,
        cards: int,
        trial: int,
        series: Collection[tuple[str, str]] | None = None,
        *,
        one_schema: bool = False,
        embed: Embed | None = None,
    ) -> list[list[Request]]:
        """One guide's requests, in groups that share a context. `series` picks (task, strategy) pairs."""
        seed = self.settings.seed
        guide = self.source.guide(cards, seed, trial)
        groups: dict[str, list[Request]] = {}
        for task in self.tasks:
            quiz = TASKS[task].pose(guide, self.source, Dice(seed, task, cards, trial), self.settings)
            for strategy in self.strategies:
                if (task, strategy) in self.series and (series is None or (task, strategy) in series):
                    for request in self._ask(quiz, Cell(task, strategy, cards, trial), one_schema, embed):
                        groups.setdefault(request.prompt.context, []).append(request)
        return list(groups.values())

    def _sizes(self) -> tuple[int, ...]:
        for cards in self.settings.cards or ():
            check_size(cards, self.source)
            if cards < self.fewest_cards:
                raise InputError(
                    f"A guide of {cards} cards is too small for these questions, which need {self.fewest_cards}. "
                    "Lower --lookups or --hops, or give larger --cards."
                )
        if self.settings.cards:
            return tuple(sorted(set(self.settings.cards)))
        # The user's own material is tested up to its whole, which takes the place of a size just under it.
        whole = self.source.whole
        usual = [*(cards for cards in DEFAULT_CARDS if cards * 1.2 <= whole), whole] if whole else DEFAULT_CARDS
        if sizes := tuple(cards for cards in usual if cards >= self.fewest_cards):
            return sizes
        raise InputError(f"{self.source.name} has too few rows for {self.fewest_cards} questions. Lower --lookups.")

    def _ask(self, quiz: Quiz, cell: Cell, one_schema: bool, embed: Embed | None) -> Iterator[Request]:
        task = TASKS[cell.task]
        select = GUIDE_STRATEGIES[cell.strategy].prepare(quiz.guide, self.settings, embed)
        together = self.settings.ask == "together"
        batches = [quiz.questions] if together else [[question] for question in quiz.questions]
        layout = None
        for number, questions in enumerate(batches, 1):
            asked = task.word(questions, quiz.guide, self.source)
            cards = select(asked)
            if layout is None or layout.cards is not cards:
                layout = Layout(self.source.wording.intro, cards, quiz.guide)
            placeholder = task.placeholder(self.source)
            if one_schema and self.settings.schema:
                form, schema = reply_format.listed(questions, placeholder, self.source.kind)
            else:
                form, schema = reply_format.keyed(questions, placeholder)
            prompt = Prompt(
                context=layout.text,
                question=f"{asked} {fill(self.source.wording.reply, {'form': form})}",
                schema=schema if self.settings.schema else None,
            )
            room = REPLY_TOKENS if self.settings.schema else UNCONSTRAINED_REPLY_TOKENS
            yield Request(
                id=cell.request(number),
                cell=cell,
                prompt=prompt,
                questions=[layout.locate(question) for question in questions],
                reply_tokens=room + TOKENS_PER_ANSWER * len(questions),
            )
