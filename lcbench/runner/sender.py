"""Sends one request to one model: sizes the window, retries, and notes what happened."""

import time
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from lcbench.analysis.delivery import DAMAGED, delivery_of
from lcbench.errors import Incomplete
from lcbench.ledger.records import Cell, Estimate, Evidence, Record, StoredPrompt
from lcbench.models.base import (
    Call,
    Deployment,
    Model,
    OutOfMemory,
    Prompt,
    Reply,
    RequestError,
    TooLong,
    Unreachable,
)
from lcbench.models.windows import first_window, window_for
from lcbench.runner.meter import guess
from lcbench.runner.retry import with_retries
from lcbench.runner.witness import Witness
from lcbench.settings import Settings
from lcbench.tasks.base import Question
from lcbench.terminal import warn

THINKING_TOKENS = 8192
# Time-outs allow for loading the model, then for a CPU far slower than a laptop's.
LOAD_SECONDS, READ_PER_SECOND, WRITTEN_PER_SECOND = 300, 4, 1


@dataclass(frozen=True)
class Request:
    id: str
    cell: Cell
    prompt: Prompt
    questions: list[Question]
    reply_tokens: int  # room for the answer itself, thinking aside


class Sender:
    def __init__(self, model: Model, deployment: Deployment, settings: Settings) -> None:
        self.deployment = deployment
        self._model = model
        self._settings = settings
        self._witness = Witness(deployment, self._probe)
        self._largest = deployment.advertised_tokens
        self._window = first_window(self._largest) if deployment.sizes_window else None
        self._out_of_memory_at: int | None = None
        self._gpu_share = deployment.loaded.gpu_share

    def send(self, request: Request, stored: StoredPrompt) -> Record:
        thinking = THINKING_TOKENS if self.deployment.thinks else 0
        record = Record(
            request.id,
            request.cell,
            request.questions,
            stored,
            status="failed",
            evidence=Evidence(guess(request.prompt)),
            max_output=self._settings.max_output or request.reply_tokens + thinking,
            time=datetime.now(UTC).isoformat(timespec="seconds"),
        )
        try:
            record = replace(record, evidence=Evidence(self._witness.expect(request.prompt)))
            if self._window:
                return self._send_in_growing_window(request.prompt, record, self._window)
            return self._exchange(request.prompt, record, None)
        except Unreachable as error:
            raise Incomplete(f"{error} Then run the same command to resume.") from None
        except RequestError as error:
            return replace(record, detail=str(error))

    def _send_in_growing_window(self, prompt: Prompt, record: Record, loaded: int) -> Record:
        sent = record.evidence.sent
        if self._largest and sent.low > self._largest:
            detail = f"about {sent.tokens:,} tokens don't fit the model's window of {self._largest:,}"
            return replace(record, status="not_sent", limit="window", detail=detail)
        tokens = sent.tokens if sent.basis == "guessed" else sent.high
        window = max(loaded, window_for(tokens + record.max_output, self._largest))
        while True:
            if self._out_of_memory_at and window >= self._out_of_memory_at:
                detail = f"the server ran out of memory at a window of {self._out_of_memory_at:,}"
                return replace(record, status="not_sent", limit="memory", detail=detail)
            result = self._exchange(prompt, record, window)
            if result.limit == "memory":
                self._out_of_memory_at = window
                warn(f"Out of memory at a window of {window:,} tokens. Larger sizes are not sent.")
                return result
            self._window = window
            if result.evidence.window and result.evidence.window < window:
                self._largest = self._window = result.evidence.window  # the server clamps, so asking is no use
            larger = window_for(window + 1, self._largest)
            if larger <= window or not _was_cramped(result, window):
                return result
            window = larger

    def _exchange(self, prompt: Prompt, record: Record, window: int | None) -> Record:
        sent = record.evidence.sent
        try:
            reply, seconds = self._call(prompt, sent, record.max_output, window)
        except TooLong as error:
            evidence = Evidence(sent, window or self.deployment.loaded.window)
            return replace(record, status="too_long", limit="window", detail=str(error), evidence=evidence)
        except OutOfMemory as error:
            return replace(record, limit="memory", detail=str(error))
        self._window = window
        self._watch_gpu(reply)
        evidence = self._witness.examine(prompt, sent, reply, window or self._fixed_window())
        return replace(record, status="answered", reply=reply, evidence=evidence, seconds=round(seconds, 4))

    def _fixed_window(self) -> int | None:
        """The window that --num-ctx asks for, less what the server silently takes off."""
        asked = self._settings.num_ctx
        if not isinstance(asked, int) or not self.deployment.cuts_from_start:
            return None
        return min(asked, self._largest or asked)

    def _probe(self, prompt: Prompt) -> Reply:
        return self._call(prompt, guess(prompt), 1, self._window)[0]

    def _call(self, prompt: Prompt, sent: Estimate, max_output: int, window: int | None) -> tuple[Reply, float]:
        patience = LOAD_SECONDS + sent.tokens / READ_PER_SECOND + max_output / WRITTEN_PER_SECOND
        call = Call(max_output, self._settings.timeout or patience, window)

        def attempt() -> tuple[Reply, float]:
            started = time.monotonic()
            return self._model.send(prompt, call), time.monotonic() - started

        return with_retries(attempt)

    def _watch_gpu(self, reply: Reply) -> None:
        share, before = reply.loaded.gpu_share, self._gpu_share
        if share is not None and before is not None and share < before - 0.01:
            window = f" at a window of {reply.loaded.window:,} tokens" if reply.loaded.window else ""
            warn(f"The GPU's share of the model fell from {before:.0%} to {share:.0%}{window}. Expect it to be slower.")
        self._gpu_share = before if share is None else share


def _was_cramped(record: Record, window: int) -> bool:
    """Whether a larger window would have served this request better."""
    if record.reply is None:
        return record.status == "too_long"
    usage = record.reply.usage
    stopped_early = record.reply.finish == "length" and (usage.output or 0) < record.max_output
    filled = max(usage.input or 0, record.evidence.sent.high) + record.max_output > window
    return delivery_of(record) in DAMAGED or (stopped_early and filled)
