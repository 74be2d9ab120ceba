"""What an error response means, as far as that is the same for every provider."""

import email.utils
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from lcbench.common.errors import Incomplete, InputError
from lcbench.common.terminal import one_line
from lcbench.models.base import (
    Crashed,
    IncompleteReply,
    KvCacheFull,
    OutOfMemory,
    OverQuota,
    Prompt,
    RateLimited,
    Rejected,
    RequestError,
    SchemaRejected,
    Transient,
)

# A gateway gave up waiting. The server behind it may have finished, and billed.
GATEWAY_GAVE_UP = (408, 499, 502, 504, 524)
REFUSED = (400, 413, 422)
_LONGEST_WAIT = 86_400
_CROWDED = re.compile(r"context size has been exceeded", re.I)
_TOO_LONG = re.compile(
    r"(exceed|greater than|longer than|overflows? ).{0,60}context|context.(length|size|window).{0,40}exceed"
    r"|maximum (context|(model|prompt) length)|(prompt|input).{0,40}(?<!took )too long|payload size exceeds"
    r"|input token count( is|.{0,40} exceeds)|reduce the length of the (messages|prompt)"
    r"|`inputs` (tokens \+ `max_new_tokens` must be|must have less than)",
    re.I,
)
_OUT_OF_MEMORY = re.compile(
    r"requires more \w+ memory|out of (\w+ )?memory|OutOfDeviceMemory|(failed|unable) to allocate"
    r"|(cuda|hip)Malloc failed|insufficient memory|memory layout cannot be allocated|signal: killed"
    r"|allocation failed|not enough memory|out_of_device_memory|ErrorOutOfMemory",
    re.I,
)
_CRASHED = re.compile(r"unexpected EOF|unexpectedly stopped|runner process (has terminated|no longer running)", re.I)
_OVERLOADED = re.compile(r"overloaded|server busy|loading model|slow.down", re.I)
_SCHEMA = re.compile(
    r"schema|response.format|structured.output|guided.(json|decoding)|grammar|output_config\.format|union types", re.I
)
_NEVER_FITS = re.compile(r"request too large.{0,200}(per min|TPM)", re.I)
_LIMIT_AND_REQUEST = re.compile(r"\blimit:? (\d{1,12}),.{0,40}\brequested:? ~?(\d{1,12})", re.I)
_DAILY = re.compile(r"[\w-]{0,80}(?:per[ _-]?day|daily|\b[TR]PD\b)[\w-]{0,80}", re.I)
_FEWEST_TOKENS_A_CHARACTER = 0.2
_TOKENS_A_MINUTE = re.compile(
    r"(\d[\d,]{0,14}) input tokens per minute|InputTokens\w{0,40}PerMinute.{0,300}?quotaValue\W+(\d{1,12})"
)
_WINDOW = re.compile(
    r"(?:maximum context length (?:is|of) |max_model_len=(?:max_total_tokens=)?|\d \+ \d{1,9} > )(\d{1,9})"
)
_PROMPT = re.compile(
    r"(?<!at least )\b(\d{1,9}) (?:in the messages|of text input|input tokens|tokens from the input|\+ \d)"
)
_OUTPUT_LIMIT = re.compile(r"at most (\d{1,9}) completion tokens")


@dataclass(frozen=True)
class Failure:
    """An error response. A provider looks for its own wordings first, and leaves the rest to `error`."""

    status: int  # 200 for an error inside a reply that names no status of its own
    said: str
    headers: Mapping[str, str]
    prompt: Prompt | None = None
    is_free: bool = False  # the server runs the model on the user's own hardware
    overloaded: bool = False  # the vendor's own sign of an overload, which it doesn't bill
    wait: float | None = None  # the wait that the body asks for

    @property
    def is_crowded(self) -> bool:
        return bool(_CROWDED.search(self.said))

    @property
    def lacks_memory(self) -> bool:
        return self.is_free and bool(_OUT_OF_MEMORY.search(self.said)) and not self.is_crowded

    @property
    def blames_schema(self) -> bool:
        refused = self.status in (*REFUSED, 200, 403, 501) or (self.status == 500 and self.is_free)
        return bool(refused and self.prompt and self.prompt.schema and _SCHEMA.search(self.said))

    def error(self, count_tokens: Callable[[Prompt], int | None] = lambda prompt: None) -> Exception:
        error = self._error(count_tokens)
        # A daily quota that frees up bit by bit names a short wait.
        daily = isinstance(error, RateLimited) and not 0 < (error.retry_after or 0) <= 60 and _DAILY.search(self.said)
        if daily:
            return InputError(
                f"A daily quota is spent ({daily[0]}): {one_line(self.said).rstrip('.')}. "
                "Raise it or wait for it to reset, then run the same command."
            )
        # Anthropic also sends this header with a plain 400, where it is no reason to stop.
        if isinstance(error, Transient) and self.headers.get("x-should-retry") == "false":
            # An InputError would be taken for a request that was not billed.
            stop = Incomplete if isinstance(error, IncompleteReply) else InputError
            return stop(f"The server says not to try again ({error}). Check the account and its limits.")
        return error

    def _error(self, count_tokens: Callable[[Prompt], int | None]) -> RequestError:
        status, message = self.status, f"HTTP {self.status}: {one_line(self.said)}"
        wait = retry_after(self.headers) if self.wait is None else self.wait
        if self.is_crowded:
            return KvCacheFull(message)
        if self.lacks_memory:
            return OutOfMemory(one_line(self.said))
        if self.is_free and _CRASHED.search(self.said):
            return Crashed(f"the model's process died, most likely for want of memory ({one_line(self.said)})")
        if _NEVER_FITS.search(self.said) or (status == 429 and self._exceeds_quota(count_tokens)):
            return OverQuota(message)
        if status == 429:
            return RateLimited(message, wait)
        if self.blames_schema:
            return SchemaRejected(message)
        if status in REFUSED:
            return Rejected(message)
        if status in GATEWAY_GAVE_UP:
            return IncompleteReply(message)
        if status == 409 or (status in (503, 529) and (self.overloaded or _OVERLOADED.search(self.said))):
            return Transient(message, wait)
        if status == 200 or (status >= 500 and status != 501):
            # A gateway may fail after the model behind it has done the work.
            error = Transient(message) if self.is_free else IncompleteReply(message)
            error.retry_after = wait
            return error
        return RequestError(message)

    def _exceeds_quota(self, count_tokens: Callable[[Prompt], int | None]) -> bool:
        """Services use the same words for a passing rate limit and for a prompt larger than the limit."""
        if both := _LIMIT_AND_REQUEST.search(self.said):
            return int(both[2]) > int(both[1])
        quota = _TOKENS_A_MINUTE.search(self.said)
        if quota and self.prompt:
            with suppress(RequestError):
                tokens = count_tokens(self.prompt) or _FEWEST_TOKENS_A_CHARACTER * self.prompt.characters
                return tokens > int((quota[1] or quota[2]).replace(",", ""))
        return False


def says_too_long(said: str) -> bool:
    """Whether a server's words refuse a prompt for its length. A full cache is reported in similar ones."""
    return bool(_TOO_LONG.search(said) and not _CROWDED.search(said))


def smaller_reply(said: str, limit: int, count_tokens: Callable[[], int | None]) -> int | None:
    """The reply limit to try next, if the server may have refused the request for the room that its reply needs."""
    if most := _OUTPUT_LIMIT.search(said):
        room = int(most[1])
    elif window := _WINDOW.search(said):
        told = _PROMPT.search(said)
        if size := count_tokens() or (told and int(told[1])):
            room = int(window[1]) - size
        else:  # vLLM may give only a lower bound of the prompt's size, or none.
            room = min(limit, int(window[1])) // 2 if "output tokens" in said else 0
    else:
        return None
    if room == limit:  # Some servers also refuse a request that fills the window exactly.
        room -= 1
    return room if 0 < room < limit else None


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a Retry-After header asks for, as a number or as a date."""
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return min(_LONGEST_WAIT, max(0.0, float(value)))
    with suppress(ValueError, OverflowError, IndexError):
        if date := email.utils.parsedate_tz(value):
            return min(_LONGEST_WAIT, max(0.0, email.utils.mktime_tz(date) - time.time()))
    return None
