"""What a run folder stores. Released formats only ever gain fields that have defaults."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, PlainSerializer, PlainValidator

from lcbench.common.errors import InputError
from lcbench.models.base import Prompt, Reply, ServerInfo, Usage
from lcbench.models.prices import Price
from lcbench.options import decisive, spec_of, stored
from lcbench.spec import RUN_COMMANDS, Ask, ContextRole, ReplyForm, RunSpec, flag
from lcbench.tasks.base import Question

RUN_FORMAT = 2
OUTPUT_FORMAT = 1  # of summary.json, and of what --json prints
CONVERSATION_TASK = "memory"
PILOT_TASK = "control"
FORCED_TASK = "forced"
UNAIDED_TASK = "unaided"  # one of the user's own questions, with no guide
# Only an answer is scored. The other requests choose the wording, or serve a strategy, a score or a count.
Purpose = Literal["answer", "control", "unaided", "forced", "extract", "summary", "measure", "judge", "embed", "probe"]
Limit = Literal["window", "memory", "output", "embedder"]
_PURPOSES: dict[str, Purpose] = {purpose: purpose for purpose in get_args(Purpose)}


@dataclass(frozen=True)
class Cell:
    """A request's place in the experiment."""

    task: str  # or the purpose of a request that is no answer
    strategy: str
    size: int  # cards in the guide, or messages of padding
    trial: int
    grows: bool = False  # every size of this trial is the start of one guide

    @property
    def is_prefix(self) -> bool:
        """Whether its context is the start of that of its trial's larger sizes."""
        return self.grows and self.strategy == "full"

    @property
    def guide(self) -> tuple[int, int]:
        """The same for cells whose answers are about one guide, and so are not independent."""
        return 0 if self.grows else self.size, self.trial

    @property
    def purpose(self) -> Purpose:
        return _PURPOSES.get(self.task, "answer")

    def request(self, number: int) -> str:
        return f"{self.task}-{self.strategy}-{self.size}-{self.trial}-{number}"


def are_amounts(*values: float | None) -> bool:
    return all(value is None or 0 <= value < 10**15 for value in values)


def _is_price(price: Price) -> bool:
    rates = (rate for tier in price.tiers for rate in vars(tier).values())
    return bool(price.tiers) and price.tiers[0].above == 0 and are_amounts(*rates)


def helper_request(purpose: str, prompt: Prompt) -> str:
    """Named by its content, so that what two histories have in common is asked once."""
    return f"{purpose}-{hashlib.sha256(json.dumps([prompt.messages(), prompt.schema]).encode()).hexdigest()[:16]}"


def forced_request(request: str) -> str:
    """The same prompt, with a schema that allows only the right answers, sent for their probabilities."""
    return f"{FORCED_TASK}-{request}"


def judge_request(judge: str, answer_request: str) -> str:
    return f"judge-{judge}-{answer_request}"


@dataclass(frozen=True)
class StoredPrompt:
    """A prompt whose long parts are replaced by the names of files in `texts/`."""

    question: str
    context: str | None = None
    context_characters: int = 0  # with those of the history
    system: str = ""
    history: str | None = None
    schema: dict[str, Any] | None = None
    context_in: ContextRole = "user"
    tools: str | None = None
    may_call: bool = False

    @property
    def shared(self) -> str | None:
        """The name of the text that the questions about one guide have in common."""
        return self.context or self.history


@dataclass(frozen=True)
class Estimate:
    """How many tokens a prompt holds before the server touches it."""

    tokens: int
    low: int
    high: int
    # From a tokenizer; from sending it in pieces; from a sample's tokens per character; from nothing.
    basis: Literal["counted", "weighed", "calibrated", "guessed"]


@dataclass(frozen=True)
class Evidence:
    """What is known about a request's delivery, apart from the count that came with the reply."""

    sent: Estimate
    window: int | None = None
    full_counts: bool = False  # this server's counts include cached tokens
    refuses_overflow: bool = False
    # Where the window is not known: the most the server has held, and whether a longer prompt got the same count.
    room: int = 0
    pinned: bool = False
    reply_overflows: bool = False  # a prompt as long as this one and its reply together did not fit
    observable: bool = True  # False for the user's own function, where losing text is part of what is measured
    spare_room: int = 0  # past the window, where the server rounds that up
    unconfirmed: bool = False  # the count is a gateway's, and nothing has shown that it follows what the model reads
    most: int | None = None  # no honest count of this prompt is higher, given its bytes


@dataclass(frozen=True)
class Record:
    """One line of the ledger. A later line with the same `request` replaces one that is not finished."""

    request: str
    cell: Cell
    questions: list[Question]
    prompt: StoredPrompt
    status: Literal["answered", "too_long", "not_sent", "failed"]
    evidence: Evidence
    reply: Reply | None = None
    model: str | None = None  # a helper, in place of the run's own model
    limit: Limit | None = None  # what stood in the way, if it was a limit
    detail: str = ""
    max_output: int = 0
    seconds: float = 0.0
    time: str = ""
    temporary: bool = False  # it failed in a way that another try may not
    room_fitted: bool = False  # `max_output` was lowered to what the window had left
    schema_fault: str = ""  # why the schema was given up: at this request if it failed, and else at an earlier one
    reused: float = 0.0  # the share of its context that the server had just been sent, and may have cached
    spent_usd: float = 0.0  # by the whole run so far, so that the cap survives the loss of spend.jsonl

    @property
    def finished(self) -> bool:
        """Whether a resumed run leaves this request alone."""
        return self.status in ("answered", "too_long")

    def is_sound(self) -> bool:
        """Damage can leave valid JSON with numbers that no run writes."""
        sent, reply = self.evidence.sent, self.reply or Reply("")
        amounts = [
            *(
                self.cell.size,
                self.cell.trial,
                self.max_output,
                self.seconds,
                self.spent_usd,
                self.reused,
                self.prompt.context_characters,
            ),
            *(sent.tokens - 1, sent.low, sent.high, self.evidence.window, self.evidence.room),
            *(reply.load_seconds, reply.read_seconds, reply.first_token_seconds, self.evidence.most),
            *(*vars(reply.usage).values(), *vars(reply.loaded).values()),
        ]
        return (
            (self.status == "answered")
            == (self.reply is not None and not (self.schema_fault and self.status == "failed"))
            and self.cell.trial >= 1
            and (self.cell.size >= 1 or not self.questions or self.cell.task == CONVERSATION_TASK)
            and all(question.is_sound(self.cell.task == CONVERSATION_TASK) for question in self.questions)
            and (len(self.questions) == 1 or self.cell.task not in ("count", CONVERSATION_TASK))
            and are_amounts(*amounts)
        )


@dataclass(frozen=True)
class Charge:
    """One line of `spend.jsonl`: the worst case of a paid call, then under the same `id` what it really used."""

    id: str
    model: str
    request: str
    usage: Usage
    usd: float | None
    settled: bool = False
    billed_as: str | None = None  # the model that answered, where the price of `model` doesn't hold for it
    price: Price | None = None  # of that model

    def is_sound(self) -> bool:
        return are_amounts(self.usd, *vars(self.usage).values()) and (not self.price or _is_price(self.price))


@dataclass(frozen=True)
class PromptFormat:
    """A way of asking: the form of the reply, and whether a guide's questions share a request."""

    reply: ReplyForm
    ask: Ask

    @property
    def name(self) -> str:
        return f"{self.reply}-{self.ask}"

    def options(self) -> dict[str, str]:
        return {"--reply": self.reply, "--ask": self.ask}


def _stored_spec(values: Any) -> RunSpec:
    if not isinstance(values, dict) or values.get("command") not in RUN_COMMANDS.split():
        raise ValueError("it names no command that makes a run, so restore run.json")
    try:
        return spec_of(values["command"], **{name: value for name, value in values.items() if name != "command"})
    except (InputError, TypeError) as error:
        raise ValueError(str(error).rstrip(".")) from None


@dataclass(frozen=True)
class Manifest:
    """`run.json`."""

    format: int
    model: str
    name: str  # the deployment as it was written, with its traits
    label: str | None
    seed: int
    spec: Annotated[RunSpec, Field(alias="settings"), PlainValidator(_stored_spec), PlainSerializer(stored)]
    identity: dict[str, Any]  # what must be equal for new requests to join this run, besides the options
    deployment: ServerInfo
    # Of the helper models and the user's memory classes, by the option or strategy that names each.
    digests: dict[str, str | None] = field(default_factory=dict)
    prices: dict[str, Price] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    created: str = ""
    stopped: Literal["budget"] | None = None  # why the last command left requests unsent
    # None until the pilot has chosen, and for conversations.
    prompt_format: Annotated[PromptFormat | None, Field(alias="asking")] = None
    cards_for_tokens: dict[str, int] = field(default_factory=dict)  # the size that each of --tokens came to
    all_cards: int | None = None  # the size of all of the user's own material, if the guides are made of it
    lookups: int | None = None  # in place of --lookups, for a server that reads the guide anew for each request
    # For each task and strategy that was asked until its verdict was settled: whether the budget allowed that.
    settled: dict[str, bool] = field(default_factory=dict)
    own_questions: int = 0  # how many of --questions are asked
    left_out: dict[str, str] = field(default_factory=dict)  # why each of the others is not
    requests: int = 0  # in the ledger when the last command ended, so that a lost line shows
    spent_usd: float = 0.0  # when the last command ended, which may be after paid calls that left no record

    def __post_init__(self) -> None:
        info = self.deployment
        if not are_amounts(info.advertised_tokens, info.output_limit, info.fixed_window, *vars(info.loaded).values()):
            raise ValueError("deployment holds an impossible number")
        if not are_amounts(self.spent_usd):
            raise ValueError("spent_usd is an impossible number")
        for name, price in self.prices.items():
            if not _is_price(price):
                raise ValueError(f"the price of {name} needs tiers that start at 0, with rates of 0 or more")

    @property
    def decisive(self) -> dict[str, Any]:
        """All that changes its answers."""
        options = decisive(self.spec, [*(self.spec.tasks or ()), *(self.spec.strategy or ())])
        return self.identity | {flag(name): value for name, value in options.items()}
