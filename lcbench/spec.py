"""What a command is asked to do. Each option is declared here once, or by the task that owns it.

The flags, their help, the Python arguments, `run.json` and the test for resuming all follow from these declarations.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from lcbench.common.errors import InputError
from lcbench.common.terminal import warn

DEFAULT_CARDS = (10, 25, 50, 100, 200, 400, 800, 1600, 3000)
DEFAULT_TRIALS = 3
DEFAULT_TARGET = 0.9
FIGURE_FORMATS = ("png", "svg", "pdf")
Thinking = Literal["default", "off", "low", "medium", "high"]
ContextRole = Literal["user", "system", "tool"]
NumCtx = Literal["auto", "server"] | int
Ask = Literal["together", "separately"]
ReplyForm = Literal["json", "plain", "json-or-null"]

GUIDE_COMMANDS = "sweep limit compare choose"
RUN_COMMANDS = f"{GUIDE_COMMANDS} memory"
_SOURCE_COMMANDS = f"{GUIDE_COMMANDS} generate tokens cost"
_SERVER_COMMANDS = f"{RUN_COMMANDS} doctor"
_ALL_BUT_CHOOSE = "sweep limit compare memory"
ALL = ("all",)


class Rule(NamedTuple):
    allows: Callable[[Any], bool]
    fix: str


def whole(low: int, high: int) -> Rule:
    return Rule(lambda value: low <= value <= high, f"Give a whole number from {low:,} to {high:,}")


def _sizes(low: int, high: int, example: str) -> Rule:
    fix = f"Give whole numbers from {low:,} to {high:,}, such as {example}"
    return Rule(lambda sizes: all(low <= size <= high for size in sizes), fix)


_POSITIVE = Rule(lambda value: 0 < value <= 1e6, "Give a number above 0, up to a million")
_SHARE = Rule(lambda value: 0 < value <= 1, "Give a share above 0 and up to 1, such as 0.9")
_MARGIN = Rule(lambda value: 0.005 <= value <= 0.5, "Give a share from 0.005 to 0.5: five points is 0.05")
_FACTOR = Rule(lambda value: 1.1 <= value <= 10, "Give a factor from 1.1 to 10, such as 1.5")
_WINDOW = Rule(lambda value: isinstance(value, str) or 0 < value < 2**31, "Give auto, server, or a number such as 8192")
_TRAFFIC = Rule(lambda value: 0 < value <= 1e12, "Give a number above 0, such as 1000")
_FORMATS = Rule(lambda kinds: set(kinds) <= set(FIGURE_FORMATS), f"Choose from: {', '.join(FIGURE_FORMATS)}")
_WEIGHTS = Rule(
    lambda parts: len(parts) == 3 and any(parts) and all(0 <= part < math.inf for part in parts),
    "Give three numbers of 0 or more, not all 0. Relevance alone is 0,0,1",
)


@dataclass(frozen=True)
class Option:
    metavar: str
    help: str
    rule: Rule | None = None
    # The tasks and strategies whose answers it changes, or ALL. Such answers never share a run.
    changes: tuple[str, ...] = ()
    commands: str = ""  # those that take it, if they differ from the rest of its subject
    # A run stores a file without its folder, a model without credentials, and no one-off switch. Tokens may be "8k".
    kind: Literal["file", "model", "one-off", "tokens"] | None = None


@dataclass(frozen=True)
class _Sizes:
    SUBJECT: ClassVar = "Sizes", GUIDE_COMMANDS
    cards: Annotated[
        tuple[int, ...] | None,
        Option(
            "N,N",
            "Guide sizes, all of which run. By default a sweep goes from 10 to 3000 with an early stop, and compare "
            "up to the longest guide that the baseline handles.",
            _sizes(1, 10**6, "25,100,3000"),
            commands="sweep compare",
        ),
    ] = None
    tokens: Annotated[
        tuple[int, ...] | None,
        Option(
            "8k,32k",
            "Sizes in the model's own tokens, in place of --cards. k is 1,024. choose takes one: that of your prompts.",
            _sizes(512, 30 * 1024**2, "8k,32k,128k"),
            commands="sweep choose",
            kind="tokens",
        ),
    ] = None
    max_cards: Annotated[
        int | None, Option("N", "The largest guide to try. Default: 3000.", commands="limit compare")
    ] = None
    precision: Annotated[float, Option("FACTOR", "Stop when within this factor.", _FACTOR, commands="limit")] = 1.5


@dataclass(frozen=True)
class _Goal:
    SUBJECT: ClassVar = "The verdict", "sweep limit report"
    target: Annotated[
        float | None,
        Option("SHARE", "The accuracy that a size must reach. Default: 0.9.", _SHARE, (), "sweep limit report choose"),
    ] = None
    relative_target: Annotated[
        float | None, Option("SHARE", "Instead, a share of the model's own score on short guides.", _SHARE)
    ] = None
    require_cards: Annotated[
        int | None, Option("N", "Exit 0 only if the target is confirmed at N cards or more.", whole(1, 10**9))
    ] = None
    require_tokens: Annotated[
        int | None, Option("N", "The same, in tokens, such as 8192 or 8k.", whole(1, 10**9), kind="tokens")
    ] = None
    margin: Annotated[float, Option("SHARE", "A loss that must not pass.", _MARGIN, commands="compare")] = 0.05
    max_memory: Annotated[
        float | None, Option("GB", "What a local model may take, window included.", _POSITIVE, commands="choose")
    ] = None


@dataclass(frozen=True)
class _Report:
    SUBJECT: ClassVar = "The report", "report"

    guide_cards: Annotated[int | None, Option("N", "Your guide's size: opens with a decision.", whole(1, 10**9))] = None
    guide_tokens: Annotated[
        int | None, Option("N", "The same, as the tokens of a prompt, such as 12k.", whole(1, 10**9), kind="tokens")
    ] = None
    requests_per_day: Annotated[
        float | None, Option("R", "Your traffic, for the cost per month.", _TRAFFIC, commands="report cost")
    ] = None
    formats: Annotated[tuple[str, ...], Option("png,svg,pdf", "Of the figures.", _FORMATS)] = ("png",)


@dataclass(frozen=True)
class _Questions:
    SUBJECT: ClassVar = "Questions", GUIDE_COMMANDS
    tasks: Annotated[
        tuple[str, ...] | None,
        Option(
            "NAME,NAME",
            "Of {tasks}. By default a sweep asks the first two, other commands the first, and a report's decision "
            "rests on all.",
            commands=f"{GUIDE_COMMANDS} report",
        ),
    ] = None
    strategy: Annotated[
        tuple[str, ...] | None,
        Option(
            "NAME,NAME",
            "For a guide, full (the default) or retrieve. memory runs all of its own, and takes python/FILE.py:NAME.",
            commands=_ALL_BUT_CHOOSE,
        ),
    ] = None
    trials: Annotated[
        int | None,
        Option(
            "N",
            "Guides or histories at each size. Without it, a sweep asks until it is settled, and memory takes 3.",
            whole(1, 10_000),
            commands="sweep memory",
        ),
    ] = None
    lookups: Annotated[int, Option("N", "Questions in a round about one guide.", whole(1, 1000), ALL)] = 10
    ask: Annotated[
        Ask | None,
        Option("", "A guide's lookups in one request, or one each. By default --reply auto chooses.", changes=ALL),
    ] = None
    reply: Annotated[
        Literal["auto"] | ReplyForm,
        Option("", "The form of the answer. auto tries them on short guides if the model misses.", changes=ALL),
    ] = "auto"
    schema: Annotated[bool, Option("", "Hold replies to a JSON schema where the server can.", changes=ALL)] = True
    system: Annotated[str | None, Option("TEXT|@FILE", "Your own system prompt.")] = None
    question: Annotated[
        str | None, Option("TEMPLATE", "Your own wording of a lookup, with {id}. The reply is free text.", changes=ALL)
    ] = None
    guide_in: Annotated[ContextRole, Option("", "The message that has the guide.", changes=ALL)] = "user"


@dataclass(frozen=True)
class _Source:
    SUBJECT: ClassVar = "Material", _SOURCE_COMMANDS
    seed: Annotated[
        int,
        Option(
            "S", "The same seed gives the same questions.", whole(-(2**63), 2**63), ALL, f"{_SOURCE_COMMANDS} memory"
        ),
    ] = 0
    recipe: Annotated[
        str,
        Option("NAME|FILE", "en, fr, or your own recipe file.", commands=f"{_SOURCE_COMMANDS} memory", kind="file"),
    ] = "larkfield-en"
    guide: Annotated[
        str | None, Option("FILE", "Your own catalog: CSV, TSV, XLSX, JSON or JSON Lines.", kind="file")
    ] = None
    key: Annotated[str | None, Option("COLUMN", "The catalog's ID column. Default: guessed.")] = None
    field: Annotated[str | None, Option("COLUMN", "The column to ask for. Default: guessed.")] = None
    decimal: Annotated[Literal["point", "comma"] | None, Option("", "How to read 1,234 if that is unclear.")] = None
    dates: Annotated[Literal["dmy", "mdy"] | None, Option("", "How to read 01/02/2025 if that is unclear.")] = None
    sheet: Annotated[str | None, Option("NAME", "The sheet of a workbook that has several.")] = None
    documents: Annotated[
        str | None, Option("PATH", "Plant the cards in your own documents or code: a file or a folder.", kind="file")
    ] = None
    questions: Annotated[
        str | None,
        Option("FILE", "Your own about --documents or --guide: a table of question, answer, evidence.", kind="file"),
    ] = None
    session: Annotated[
        str | None,
        Option(
            "FILE",
            "Your own history as the filler: messages, a request, or a file from watch --save.",
            commands=f"{_SOURCE_COMMANDS} memory",
            kind="file",
        ),
    ] = None
    messages: Annotated[
        tuple[int, ...] | None,
        Option(
            "N,N",
            "Messages of chatter to pad the history with. Default: 10, all of --session, or what the scenarios say.",
            _sizes(0, 10_000, "10,100"),
            commands="memory",
        ),
    ] = None
    scenarios: Annotated[
        str | None,
        Option("FILE", "rules, LoCoMo's file, or your own: JSON, JSON Lines or TOML.", commands="memory", kind="file"),
    ] = None
    errata: Annotated[
        str | None, Option("FILE", "Corrections to LoCoMo: its audit's errors.json.", commands="memory", kind="file")
    ] = None


@dataclass(frozen=True)
class _Strategies:
    SUBJECT: ClassVar = "Retrieval and memory", "memory"
    top_k: Annotated[
        int,
        Option("N", "Cards or facts to retrieve.", whole(1, 1000), ("retrieve", "memory", "python"), _ALL_BUT_CHOOSE),
    ] = 5
    embedder: Annotated[
        str | None,
        Option(
            "MODEL",
            "minilm, or an Ollama, Gemini or openai/ model.",
            None,
            ("retrieve", "memory"),
            _ALL_BUT_CHOOSE,
            "model",
        ),
    ] = None
    history_tokens: Annotated[
        int,
        Option("N", "The budget of trim and compact, reply included.", whole(1, 10**8), ("trim", "compact", "python")),
    ] = 2000
    extractor: Annotated[
        str | None,
        Option(
            "MODEL", "Writes facts and summaries; verbatim stores messages.", None, ("compact", "memory"), kind="model"
        ),
    ] = None
    weights: Annotated[
        tuple[float, ...], Option("R,I,R", "Of recency, importance and relevance in recall.", _WEIGHTS, ("memory",))
    ] = (0.1, 0.5, 2.0)
    standing: Annotated[bool, Option("", "Also recall up to --top-k standing preferences.", changes=("memory",))] = True
    judge: Annotated[
        str | None,
        Option("MODEL", "Grades long answers, and scenarios by their rubric.", commands=RUN_COMMANDS, kind="model"),
    ] = None


@dataclass(frozen=True)
class _Model:
    SUBJECT: ClassVar = "The model", _SERVER_COMMANDS
    label: Annotated[str | None, Option("TEXT", "Its name in tables and plots.", None, ALL, _ALL_BUT_CHOOSE)] = None
    num_ctx: Annotated[
        NumCtx, Option("auto|server|N", "Ollama's window: sized to fit, left to the server, or N tokens.", _WINDOW, ALL)
    ] = "auto"
    thinking: Annotated[Thinking, Option("", "How much a model that can think does so.", None, ALL, RUN_COMMANDS)] = (
        "default"
    )
    max_output: Annotated[
        int | None,
        Option(
            "N", "Tokens for a reply, thinking included. Default: sized to fit.", whole(1, 10**6), ALL, RUN_COMMANDS
        ),
    ] = None
    advertised_tokens: Annotated[
        int | None, Option("N", "Its context size, if the provider reports none or a wrong one.", whole(1, 10**9))
    ] = None
    pull: Annotated[bool, Option("", "Download the model if Ollama doesn't have it.", kind="one-off")] = False
    timeout: Annotated[
        float | None, Option("SECONDS", "Wait this long for a reply. Default: grows with the prompt.", _POSITIVE)
    ] = None


@dataclass(frozen=True)
class _Limits:
    SUBJECT: ClassVar = "Time and money", _SERVER_COMMANDS
    concurrency: Annotated[int, Option("N", "Requests in flight.", whole(1, 256), commands=RUN_COMMANDS)] = 1
    max_time: Annotated[
        float | None, Option("MINUTES", "Start no request after this long.", _POSITIVE, commands=RUN_COMMANDS)
    ] = None
    max_cost: Annotated[
        float | None, Option("USD", "Stop at this sum, including what the run has already spent.", _POSITIVE)
    ] = None
    prices: Annotated[
        str | None,
        Option("FILE", "Your own, over the built-in ones.", commands=f"{_SERVER_COMMANDS} cost report", kind="file"),
    ] = None
    yes: Annotated[bool, Option("", "Run a paid model without asking and without a cap.", kind="one-off")] = False
    fresh: Annotated[
        bool, Option("", "Start a new run instead of resuming. Deletes nothing.", commands=RUN_COMMANDS, kind="one-off")
    ] = False


SUBJECTS = (_Sizes, _Goal, _Report, _Questions, _Source, _Strategies, _Model, _Limits)
_DEFAULTS_BY_COMMAND: dict[str, dict[str, Any]] = {"memory": {"top_k": 4, "embedder": "minilm"}}


@dataclass(frozen=True)
class Target:
    """The accuracy to meet: absolute, or a share of the model's own score on short guides."""

    value: float = DEFAULT_TARGET
    relative: bool = False

    def __str__(self) -> str:
        return f"{100 * self.value:g}%{' of its short-guide score' if self.relative else ''}"


@dataclass(frozen=True)
class RunSpec(_Sizes, _Goal, _Report, _Questions, _Source, _Strategies, _Model, _Limits):
    """`lcbench.options.spec_of` makes one from what a user gave, and checks it."""

    command: str = "sweep"
    task_options: Mapping[str, int] = field(default_factory=dict)

    @staticmethod
    def default(command: str) -> "RunSpec":
        return RunSpec(command=command, **_DEFAULTS_BY_COMMAND.get(command, {}))

    @property
    def goal(self) -> Target:
        return Target(self.relative_target, True) if self.relative_target else Target(self.target or DEFAULT_TARGET)

    @property
    def filler(self) -> str | None:
        """The user's own text, if a few cards are planted in that."""
        return self.documents or self.session

    @property
    def is_gate(self) -> bool:
        return bool(self.require_cards or self.require_tokens)

    def warn_of_unused(self, reason: str, *names: str) -> None:
        """Say so if one of these options was given. It is no error, since scripts may always pass them."""
        default = vars(self.default(self.command))
        for name in names:
            if (value := vars(self).get(name, self.task_options.get(name))) != default.get(name):
                warn(f"{flag(f'no_{name}' if value is False else name)} has no effect {reason}.")


class TaskOption(NamedTuple):
    """A whole number that changes the questions of the one task that lists it."""

    name: str
    default: int
    rule: Rule
    help: str

    def of(self, spec: RunSpec) -> int:
        return spec.task_options.get(self.name, self.default)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def known(names: Sequence[str], table: Collection[str], noun: str) -> tuple[str, ...]:
    for name in names:
        if name not in table:
            raise InputError(f"There is no {noun} {name!r}. Choose from: {', '.join(table)}.")
    return tuple(dict.fromkeys(names))
