"""Sends one request to one model: sizes the window and the reply, and records what happened."""

import math
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from lcbench.analysis.delivery import DAMAGED, delivery_of, lost_tool_results, tokens_sent
from lcbench.common.errors import Incomplete, InputError
from lcbench.common.terminal import warn
from lcbench.ledger.records import Cell, Estimate, Evidence, Record, StoredPrompt
from lcbench.models.base import (
    Call,
    Crashed,
    OutOfMemory,
    OverQuota,
    Prompt,
    Reply,
    RequestError,
    SchemaRejected,
    TooLong,
    Transient,
    Unreachable,
)
from lcbench.models.sellers import is_another_model
from lcbench.models.windows import first_window, window_for
from lcbench.runner.client import Client
from lcbench.runner.estimates import guess
from lcbench.runner.probes import Prober
from lcbench.runner.refusals import LARGE_REPLY, Cause, Refusals
from lcbench.runner.request import Request, Sent

MEASURING_CHARACTERS = 6000
MOST_GROWTH_AHEAD = 4
SAME_SIZE = 0.95  # The prompts of one size are at least this share of each other.


class Sender:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._info = info = client.info
        self._largest = info.advertised_tokens
        self._prober = Prober(client, first_window(self._largest) if info.sizes_window else None)
        self._refusals = Refusals(client)
        self._warned_of_version = False
        self._samples: dict[str, tuple[Prompt, int]] = {}
        self._out_of_memory_at = math.inf  # in tokens of the prompt
        self._most_room = math.inf  # the largest window worth trying before it is needed
        self._spilled_at = math.inf  # the smallest window that moved more of the model off the GPU
        self._sent = Sent()
        self._gpu_share = info.loaded.gpu_share

    def unsent(self, request: Request, stored: StoredPrompt) -> Record:
        return Record(
            request.id,
            request.cell,
            request.questions,
            stored,
            model=request.model,
            status="failed",
            evidence=Evidence(guess(request.prompt)),
            max_output=request.output_allowance(self._info, self._client.spec.max_output),
            time=datetime.now(UTC).isoformat(timespec="seconds"),
        )

    def send(self, request: Request, stored: StoredPrompt) -> Record:
        record = self._send(request, self.unsent(request, stored))
        if (record.status, record.limit) == ("failed", "memory"):
            self._out_of_memory_at = tokens = record.evidence.sent.tokens
            warn(f"Out of memory at about {tokens:,} tokens. Larger sizes are not sent.")
        if record.reply and (used := record.reply.passages) is not None:
            record = replace(record, reply=replace(record.reply, passages=None))
            if request.needed:
                (question,) = record.questions
                record = replace(record, questions=[replace(question, retrieved=request.is_served_by(used))])
        return record

    def _send(self, request: Request, record: Record) -> Record:
        try:
            sent = self.expect(request.prompt)
            record = replace(record, evidence=Evidence(sent))
            if sent.tokens >= SAME_SIZE * self._out_of_memory_at:
                detail = f"the server ran out of memory on about {self._out_of_memory_at:,} tokens"
                return replace(record, status="not_sent", limit="memory", detail=detail)
            if self._prober.window:
                return self._send_in_growing_window(request, record, self._prober.window)
            if sent.basis == "counted" and self._largest and self._info.refuses_overflow and sent.low > self._largest:
                raise TooLong(f"the provider counts {sent.tokens:,} tokens, and the window is {self._largest:,}")
            # Ollama takes any limit, and what it then does to an application's reply is part of the measurement.
            if (window := self._info.loaded.window or self._largest) and not self._info.cuts_from_start:
                record = _with_room(record, max(request.reply_tokens, window - sent.high))
            return self._exchange(request, record, None)
        except TooLong as error:
            return replace(record, status="too_long", limit="window", detail=str(error))
        except Unreachable as error:
            raise Incomplete(f"{error} Then run the same command to resume.") from None
        except OverQuota as error:
            raise InputError(
                f"A request of about {record.evidence.sent.tokens:,} tokens can never fit this account's quota "
                f"({error}). Have the quota raised, or give smaller --cards or --max-output."
            ) from None
        except RequestError as error:
            return replace(record, detail=str(error), temporary=isinstance(error, Transient))

    def unload(self) -> None:
        if self._client.unload():
            self._sent = Sent()

    def expect(self, prompt: Prompt) -> Estimate:
        return self._prober.expect(prompt)

    def measure(self, prompt: Prompt, task: str) -> int:
        if (sent := self.expect(prompt)).basis != "calibrated":
            return sent.tokens
        if prompt.characters <= 2 * MEASURING_CHARACTERS:
            # In a short prompt the questions weigh too much for an estimate, and a true count is quick.
            return tokens_sent(self._send_for_its_count(replace(prompt, schema=None)))
        if task not in self._samples:
            # Calibration is on a few plain cards. A longer sample, spread over this task's guide, is much closer.
            whole = prompt.context or "\n".join(turn.all_text for turn in prompt.history)
            text = "\n".join(whole.splitlines()[:: len(whole) // MEASURING_CHARACTERS + 1])
            self._samples[task] = Prompt("", context=text), tokens_sent(self.send_unread(text))
        sample, count = self._samples[task]
        return round(self.expect(prompt).tokens * count / self.expect(sample).tokens)

    def send_unread(self, text: str) -> Record:
        """Send a text for its token counts alone, with the shortest possible reply."""
        return self._send_for_its_count(Prompt("", context=text))

    def _send_for_its_count(self, prompt: Prompt) -> Record:
        return self.send(Request("probe", Cell("probe", "full", 0, 1), prompt, [], 0), StoredPrompt(""))

    def _send_in_growing_window(self, request: Request, record: Record, loaded: int) -> Record:
        sent = record.evidence.sent
        if self._largest and sent.low > self._largest:
            detail = f"about {sent.tokens:,} tokens don't fit the model's window of {self._largest:,}"
            return replace(record, status="not_sent", limit="window", detail=detail)
        tokens = sent.tokens if sent.basis == "guessed" else sent.high
        needed = window_for(tokens + record.max_output, self._largest)
        window = (
            loaded if needed <= loaded else self._roomy_window(needed, int(tokens * request.growth) + record.max_output)
        )
        if needed < self._spilled_at <= window and not self._sent.share_of(request):
            window = needed  # A new guide has no cache to lose, and its short sizes must be timed at their true speed.
        while True:
            result = self._exchange(request, record, window)
            if result.limit == "memory" and window > needed:  # The room to grow must not be what fails a size.
                window = self._most_room = needed
                continue
            if result.limit == "memory":
                return result
            self._prober.window = window
            if result.evidence.window and result.evidence.window < window:
                self._largest = self._prober.window = result.evidence.window  # the server clamps, so asking is no use
            larger = window_for(window + 1, self._largest)
            if larger <= window or not _was_cramped(result, window):
                return result
            window = needed = larger

    def _roomy_window(self, needed: int, longest: int) -> int:
        """A new window empties the cache, so it gets room for the guide to grow, if the memory and the GPU have it."""
        window = window_for(min(longest, MOST_GROWTH_AHEAD * needed), self._largest)
        while window > needed:
            with suppress(RequestError):
                loaded = self._client.probe(Prompt("Hello"), window).loaded if window <= self._most_room else None
                if loaded and (loaded.gpu_share or 0) >= (self._gpu_share or 0) - 0.01:
                    return window
            window = window_for(window // 2, self._largest)
            self._most_room = min(self._most_room, window)
        return needed

    def _exchange(self, request: Request, record: Record, window: int | None) -> Record:
        prompt, sent = request.prompt, record.evidence.sent
        call = Call(record.max_output, window=window, shared=request.shared, logprobs=request.logprobs)
        if window != self._prober.window:
            self._sent = Sent()
        record = replace(record, reused=round(self._sent.share_of(request), 4))
        try:
            reply, seconds = self._client.send(request.id, prompt, sent, call)
            self._refusals.check_reply(sent, call, reply)
        except (OutOfMemory, Crashed) as error:
            return replace(record, limit="memory", detail=str(error))
        except RequestError as error:
            return self._after_refusal(request, record, call, error)
        self._prober.window = window
        if not self._info.is_function:  # The user's own code makes its own prompts.
            self._sent.add(request)
        self._watch_gpu(reply, window)
        self._watch_version(reply)
        if prompt.schema and reply.finish == "stop" and reply.thinking and not reply.text.strip():
            fault = "with a schema, the server put the whole reply into the thinking"
            return replace(record, reply=reply, detail=fault, schema_fault=fault)
        reply = self._prober.recounted(prompt, reply)
        evidence = self._prober.examine(prompt, sent, reply, window or self._info.fixed_window)
        record = replace(record, status="answered", reply=reply, evidence=evidence, seconds=round(seconds, 4))
        if delivery_of(record) == "too_long":
            detail = f"the server counts {reply.usage.input:,} tokens, and its window is {evidence.window:,}"
            return replace(record, limit="window", detail=detail)
        return replace(record, limit="embedder") if request.embedding_cut else record

    def _after_refusal(self, request: Request, record: Record, call: Call, error: RequestError) -> Record:
        prompt, sent = request.prompt, record.evidence.sent
        cause: Cause | None
        if isinstance(error, SchemaRejected) and prompt.schema:
            cause = "schema"
        elif isinstance(error, TooLong) and (call.window or call.max_output <= LARGE_REPLY):
            cause = "prompt"
        else:
            cause = self._refusals.cause(error, prompt, sent, call)
        if cause == "schema":
            return replace(record, detail=str(error), schema_fault=f"the server refused the schema ({error})")
        if cause == "reply" and call.max_output > request.reply_tokens:
            return self._exchange(
                request, _with_room(record, max(request.reply_tokens, call.max_output // 2)), call.window
            )
        if cause == "prompt" or isinstance(error, TooLong):
            evidence = Evidence(sent, call.window or self._info.loaded.window)
            return replace(record, status="too_long", limit="window", detail=str(error), evidence=evidence)
        raise error

    def _watch_version(self, reply: Reply) -> None:
        if not self._warned_of_version and is_another_model(self._info.model, reply.model_version):
            self._warned_of_version = True
            warn(f"{self._info.model} was asked for, but {reply.model_version} answered.")

    def _watch_gpu(self, reply: Reply, window: int | None) -> None:
        share, before = reply.loaded.gpu_share, self._gpu_share
        if share is not None and before is not None and share < before - 0.01:
            at = f" at a window of {reply.loaded.window:,} tokens" if reply.loaded.window else ""
            warn(f"The GPU's share of the model fell from {before:.0%} to {share:.0%}{at}. Expect it to be slower.")
            self._spilled_at = min(self._spilled_at, window or math.inf)
        self._gpu_share = min((known for known in (share, before) if known is not None), default=None)


def _with_room(record: Record, room: int) -> Record:
    return replace(record, max_output=room, room_fitted=True) if 0 < room < record.max_output else record


def _was_cramped(record: Record, window: int) -> bool:
    """Whether a larger window would have served this request better."""
    if record.reply is None:
        return record.status == "too_long"
    if lost_tool_results(record):
        return False
    usage = record.reply.usage
    stopped_early = record.reply.finish == "length" and (usage.output or 0) < record.max_output
    filled = max(usage.input or 0, record.evidence.sent.high) + record.max_output > window
    return delivery_of(record) in (*DAMAGED, "too_long") or (stopped_early and filled)
