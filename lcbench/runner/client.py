"""The way to one model. Every call goes through here, to be retried, throttled and paid for."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from time import monotonic
from typing import TypeVar

from lcbench.errors import Incomplete, InputError
from lcbench.ledger.records import Estimate
from lcbench.models.base import (
    Broken,
    Call,
    Deployment,
    Model,
    ModelOptions,
    Prompt,
    Reply,
    RequestError,
    Unreachable,
    Usage,
)
from lcbench.models.prices import Price, find_price, read_prices
from lcbench.models.registry import open_model, split_name
from lcbench.runner.budget import Budget
from lcbench.runner.retry import Throttle, with_retries
from lcbench.settings import Settings
from lcbench.truncation.estimates import guess

T = TypeVar("T")

# Time-outs allow for loading the model, then for a CPU far slower than a laptop's.
LOAD_SECONDS, READ_PER_SECOND, WRITTEN_PER_SECOND = 300, 4, 1
HOSTED_SPEED_UP = 20
# What a service may add to a prompt to enforce a schema.
SCHEMA_TOKENS = 500
EMBEDDINGS_A_CALL = 64


@dataclass
class Link:
    name: str
    model: Model
    deployment: Deployment
    price: Price | None
    settings: Settings
    budget: Budget | None = None  # set once there is a run folder to keep it in

    def __post_init__(self) -> None:
        self._throttle = Throttle(self.settings.concurrency)

    @property
    def is_free(self) -> bool:
        return self.deployment.billing == "free" and self.price is None

    def halt(self, error: BaseException) -> None:
        self._throttle.halt(error)

    def count(self, prompt: Prompt) -> int | None:
        return with_retries(lambda: self.model.count_tokens(prompt))

    def send(self, request: str, prompt: Prompt, sent: Estimate, call: Call) -> tuple[Reply, float]:
        """The reply, and the seconds that the attempt which got it took."""
        work = sent.tokens / READ_PER_SECOND + call.max_output / WRITTEN_PER_SECOND
        patience = LOAD_SECONDS + work / (HOSTED_SPEED_UP if self.deployment.billing == "metered" else 1)
        call = replace(call, timeout=self.settings.timeout or patience, sampling=self.deployment.sampling)
        # Only a count is sure enough to reserve on. Otherwise allow a token for every byte.
        most = sent.high if sent.basis == "counted" else guess(prompt).high
        most += len(json.dumps(prompt.schema)) + SCHEMA_TOKENS if prompt.schema else 0
        worst = Usage(most, call.max_output, cache_write=most if call.shared else None)

        def attempt() -> tuple[tuple[Reply, float], Usage]:
            started = monotonic()
            reply = self.model.send(prompt, call)
            # Where nothing was written, providers leave the count out.
            silent = reply.finish != "length" and not (reply.text or reply.thinking)
            usage = replace(reply.usage, output=reply.usage.output or 0) if silent else reply.usage
            return (reply, monotonic() - started), usage

        return self._pay_for(request, worst, attempt)

    def embed(self, texts: Sequence[str]) -> tuple[list[list[float]], int]:
        """The vectors, and the tokens that they took."""

        def attempt(batch: Sequence[str]) -> tuple[tuple[list[list[float]], int], Usage]:
            found, usage = self.model.embed(batch)
            # Gemini doesn't say what embeddings used.
            tokens = usage.input or guess(Prompt(" ".join(batch))).tokens
            return (found, tokens), usage

        vectors: list[list[float]] = []
        total = 0
        for start in range(0, len(texts), EMBEDDINGS_A_CALL):
            batch = texts[start : start + EMBEDDINGS_A_CALL]
            try:
                found, tokens = self._pay_for(
                    "embed", Usage(guess(Prompt(" ".join(batch))).high), partial(attempt, batch)
                )
            except RequestError as error:
                raise Incomplete(f"{self.name} gave no embeddings: {error}. Run the same command to resume.") from None
            vectors += found
            total += tokens
        return vectors, total

    def _pay_for(self, request: str, worst: Usage, attempt: Callable[[], tuple[T, Usage]]) -> T:
        def once() -> T:
            budget = None if self.is_free else self.budget
            charge, used = None, None
            try:
                with self._throttle.slot():
                    charge = budget.reserve(self.name, request, worst) if budget else None
                    result, usage = attempt()
                used = _complete(usage, worst)
                return result
            except Broken as error:
                used = error.usage and _complete(error.usage, worst)
                raise
            except (RequestError, InputError):
                used = Usage()  # turned away, so not billed
                raise
            finally:
                if budget and charge:
                    budget.settle(charge, used)

        return with_retries(once)


def _complete(usage: Usage, worst: Usage) -> Usage | None:
    """A reply that doesn't say all that it used was still billed for it."""
    return usage if usage.input and (usage.output is not None or not worst.output) else None


@contextmanager
def connect(name: str, settings: Settings, *, may_generate: bool = True) -> Iterator[Link]:
    own_prices = read_prices(settings.prices)
    with open_model(name, ModelOptions(settings.num_ctx, settings.thinking, settings.pull, may_generate)) as model:
        deployment = describe(name, model)
        if may_generate:
            _warn_of_unused(name, deployment, settings)
        if settings.advertised_tokens:
            deployment = replace(deployment, advertised_tokens=settings.advertised_tokens)
        yield Link(name, model, deployment, find_price(name, deployment, own_prices), settings)


def _warn_of_unused(name: str, deployment: Deployment, settings: Settings) -> None:
    if deployment.provider not in ("ollama", "sim"):
        settings.warn_of_unused(f"on {name}, whose server sets its own window", "num_ctx")
    if split_name(name)[0] != "ollama":
        settings.warn_of_unused(f"on {name}, which is not on your Ollama", "pull")
    if not (deployment.thinks or deployment.thinking_sent or settings.thinking == "off"):
        settings.warn_of_unused(f"on {name}, which doesn't think", "thinking")


def describe(name: str, model: Model) -> Deployment:
    try:
        return with_retries(model.describe)
    except Unreachable as error:
        raise Incomplete(str(error)) from None
    except RequestError as error:
        raise Incomplete(f"{name} didn't answer a first request: {error}. Check the server.") from None
