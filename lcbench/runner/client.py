"""Every call to a model goes through its client, which retries it, throttles it and pays for it."""

import json
import math
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import TypeVar

from lcbench.analysis.delivery import may_be_cut_when_embedded
from lcbench.common.errors import Incomplete, InputError
from lcbench.common.redaction import redact
from lcbench.common.terminal import warn
from lcbench.ledger.records import Estimate
from lcbench.models.base import (
    Call,
    IncompleteReply,
    KvCacheFull,
    Prompt,
    Rejected,
    Reply,
    RequestError,
    TooLong,
    Usage,
)
from lcbench.runner.budget import Account
from lcbench.runner.connection import Connection
from lcbench.runner.estimates import PADDING, guess
from lcbench.runner.retry import Throttle, with_retries

T = TypeVar("T")

# Time-outs allow for loading the model, then for a CPU far slower than a laptop's.
LOAD_SECONDS, READ_PER_SECOND, WRITTEN_PER_SECOND = 300, 4, 1
HOSTED_SPEED_UP = 20
# What a service may add to a prompt to enforce a schema.
SCHEMA_TOKENS = 500
EMBEDDINGS_A_CALL = 64
SAME_VECTOR = 0.003  # Rounding on a GPU moves a vector by less than this share of its length.
ABSURD_COUNT = 2_000_000


class Client:
    def __init__(self, connection: Connection, account: Account, concurrency: int = 1) -> None:
        self.name = connection.deployment.name
        self.spec = connection.deployment.spec
        self.info = connection.info
        self._connection = connection
        self._account = account
        self._throttle = Throttle(concurrency)
        self._first_call = threading.Lock()
        self.cut_texts: set[str] = set()  # those of which it embedded only a part
        # Only a reply shows what answers and at what price. That matters under a cap, and without consent.
        is_unlimited = account.budget.cap is None and self.name in account.budget.agreed
        self._knows_the_price = is_unlimited or connection.is_free or self.info.is_function

    def count(self, prompt: Prompt) -> int | None:
        return self._connection.count(prompt)

    def unload(self) -> bool:
        return self._connection.model.unload()

    def halt(self, error: BaseException) -> None:
        self._throttle.halt(error)

    def probe(self, prompt: Prompt, window: int | None) -> Reply:
        """Send a prompt for its token count, with the shortest reply that the server allows."""
        return self.send("probe", prompt, guess(prompt), Call(self.info.shortest_reply, window=window))[0]

    def send(self, request: str, prompt: Prompt, sent: Estimate, call: Call) -> tuple[Reply, float]:
        """The reply, and the seconds that the attempt which got it took."""
        work = sent.tokens / READ_PER_SECOND + call.max_output / WRITTEN_PER_SECOND
        patience = LOAD_SECONDS + work / (HOSTED_SPEED_UP if self.info.billing == "metered" else 1)
        call = replace(call, timeout=self.spec.timeout or patience, sampling=self.info.sampling)
        # Only a count is sure enough to reserve on. Otherwise allow a token for every byte.
        most = sent.high if sent.basis == "counted" else guess(prompt).high
        most += len(json.dumps(prompt.schema)) + SCHEMA_TOKENS if prompt.schema else 0
        worst = Usage(most, call.max_output, cache_write=most if call.shared else None)
        if (price := self._connection.price) and self._account.budget.cap is not None:
            call = replace(call, max_price=price.highest(most))

        def attempt() -> tuple[tuple[Reply, float], Usage, str | None]:
            started = monotonic()
            reply = _sanitised(self._send_once(prompt, call, sent), most)
            if reply.finish == "stop" and (reply.usage.output or 0) >= call.max_output and not self.info.is_function:
                reply = replace(reply, finish="length")  # Some gateways say "stop" whatever ended the reply.
            # Where nothing was written, providers leave the count out.
            silent = reply.finish != "length" and not (reply.text or reply.thinking or reply.calls)
            usage = replace(reply.usage, output=reply.usage.output or 0) if silent else reply.usage
            simulated = (reply.read_seconds or 0) * self.info.simulated
            return (reply, simulated or monotonic() - started), usage, reply.model_version

        return self._pay_for(request, worst, attempt)

    def _send_once(self, prompt: Prompt, call: Call, sent: Estimate) -> Reply:
        alone = self._throttle.is_alone()
        try:
            return self._connection.model.send(prompt, call)
        except (KvCacheFull, TooLong) as error:
            fits = sent.high + call.max_output <= (call.window or self.info.loaded.window or 0)
            # Requests in flight can fill a cache that they share, so only a request that went alone is too long.
            if not alone and (fits or isinstance(error, KvCacheFull)):
                if self._throttle.one_at_a_time():
                    warn(
                        f"{self.name} ran out of room with several requests in flight ({error}), so they now go one "
                        "at a time. Lower --concurrency, or give the server a larger cache."
                    )
                raise KvCacheFull(str(error)) from None
            raise

    def embed(self, texts: Sequence[str]) -> tuple[list[list[float]], int]:
        """The vectors, and the tokens that they took."""
        vectors: list[list[float]] = []
        total = 0
        for start in range(0, len(texts), EMBEDDINGS_A_CALL):
            batch = texts[start : start + EMBEDDINGS_A_CALL]
            try:
                found, tokens = self._embed(batch)
                cut = self._cut_among(dict(zip(batch, found, strict=True)))
            except RequestError as error:
                raise Incomplete(f"{self.name} gave no embeddings: {error}. Run the same command to resume.") from None
            if cut and not self.cut_texts:
                warn(f"{self.name} embeds only the start of some texts. Shorten them, or choose another --embedder.")
            self.cut_texts.update(cut)
            vectors += found
            total += tokens
        return vectors, total

    def _embed(self, texts: Sequence[str]) -> tuple[list[list[float]], int]:
        size = guess(Prompt(" ".join(texts)))

        def attempt() -> tuple[tuple[list[list[float]], int], Usage, str | None]:
            found, usage = self._connection.model.embed(texts)
            # Gemini doesn't say what embeddings used.
            return (found, usage.input or size.tokens), usage, self._connection.model.embedded_by

        return self._pay_for("embed", Usage(size.high), attempt)

    def _cut_among(self, vectors: Mapping[str, list[float]]) -> list[str]:
        model = self._connection.model
        texts = [text for text in vectors if may_be_cut_when_embedded(text, self.info)]
        if not texts or (cuts := with_retries(partial(model.cuts_any, texts))) is False:
            return []
        if cuts:
            return [text for text in texts if with_retries(partial(model.cuts_any, [text]))]
        # The server can't be asked, so this goes by what it does: an ending that changes nothing was not read.
        try:
            longer = self._embed([text + PADDING * (len(text) // 40) for text in texts])[0]
        except (TooLong, Rejected):
            return []  # It refuses what doesn't fit.
        return [
            text
            for text, vector in zip(texts, longer, strict=True)
            if math.dist(vector, vectors[text]) < SAME_VECTOR * math.hypot(*vector)
        ]

    def _pay_for(self, request: str, worst: Usage, attempt: Callable[[], tuple[T, Usage, str | None]]) -> T:
        def once() -> T:
            used = answered = None
            with self._throttle.slot():
                charge = self._account.reserve(self._connection, request, worst)
                try:
                    result, usage, answered = attempt()
                    used = _complete(usage, worst)
                    return result
                except IncompleteReply as error:
                    used = error.usage and _complete(error.usage, worst)
                    raise
                except (RequestError, InputError):
                    used = Usage()  # a request that was turned away is not billed
                    raise
                finally:
                    self._account.settle(charge, self._connection, used, answered)

        with self._first_call:
            if not self._knows_the_price:
                result = with_retries(once)
                self._knows_the_price = True
                return result
        return with_retries(once)


def _sanitised(reply: Reply, most: int) -> Reply:
    """Without secrets, and without counts so absurd that they can only be the server's bug."""
    usage = reply.usage
    if max(count or 0 for count in vars(usage).values()) > ABSURD_COUNT + 100 * most:
        usage = Usage(usd=usage.usd)
    text, thinking = redact(reply.text), redact(reply.thinking)
    calls = [replace(call, name=redact(call.name), arguments=redact(call.arguments)) for call in reply.calls]
    logprobs = reply.logprobs if (text, thinking, calls) == (reply.text, reply.thinking, reply.calls) else []
    return replace(reply, text=text, thinking=thinking, calls=calls, usage=usage, logprobs=logprobs)


def _complete(usage: Usage, worst: Usage) -> Usage | None:
    """A reply that doesn't say all that it used was still billed for it."""
    return usage if usage.usd or (usage.input and (usage.output is not None or not worst.output)) else None
