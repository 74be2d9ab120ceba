"""How much of a prompt the server read again, what that cost, and why."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from lcbench.watch.losses import Loss
from lcbench.watch.overlap import Overlap

Cause = Literal["changed", "other_request", "reloaded", "cut", "server"]
Basis = Literal["counts", "timings", "prompts"]
# Less than this is within the error of the sizes. Hosted APIs cache in blocks.
LEAST_TOKENS, LEAST_HOSTED_TOKENS, LEAST_SHARE = 32, 256, 0.03
READING_EXPONENT = 1.2  # A token takes longer the more tokens come before it.
REQUEST_SECONDS = 0.15  # what a request takes besides the model's work, where the server doesn't time that alone
SLOWEST_WRITING = 2  # times the speed that was measured, since writing slows down in a long context


class Speed(NamedTuple):
    """Of a reading that is known to have been cold."""

    tokens: int
    seconds: float
    seconds_a_written_token: float

    def reading(self, start: float, end: float) -> float:
        return self.seconds * _work(start, end) / _work(0, self.tokens)


@dataclass(frozen=True)
class Reading:
    """What a request showed of the server's work on its prompt."""

    overlap: Overlap
    sent: int
    held: int  # of those tokens, after any cut
    cached: int | None
    trusts_zero: bool  # Some servers give 0 cached tokens whatever they reused.
    is_hosted: bool
    loss: Loss | None
    read_seconds: float | None  # by the server's own clock
    # By ours, and only where no other request was in the way.
    first_seconds: float | None
    seconds: float | None
    written: int


class Earlier(NamedTuple):
    sent: int
    loss: Loss | None


@dataclass(frozen=True)
class Reuse:
    reused_tokens: int
    reread_tokens: int
    reread_seconds: float | None
    basis: Basis
    cause: Cause | None
    changed_part: str | None = None
    changed_offset: int | None = None


def explain(reading: Reading, earlier: Earlier, speed: Speed | None, *, reports_cached: bool) -> Reuse:
    """Tokens were read again if an earlier prompt held them too, and they did not come from the cache."""
    overlap, held = reading.overlap, reading.held
    is_cut = bool(reading.loss or earlier.loss)
    per_character = reading.sent / overlap.size if is_cut else earlier.sent / overlap.earlier_size
    common, prefix = (min(reading.sent, per_character * size) for size in (overlap.common, overlap.prefix))
    known = max(0.0, held - (reading.sent - common))  # of the tokens that the server held, those that are not new
    best = min(prefix, known)
    if is_cut:
        is_same_cut = reading.loss and earlier.loss and reading.loss.dropped == earlier.loss.dropped
        lost_start = any(loss and loss.lost_start for loss in (reading.loss, earlier.loss))
        after_dropping = prefix - (reading.sent - held) if is_same_cut else 0
        best = 0 if lost_start else min(best, max(after_dropping, per_character * overlap.head))
    best = 0 if overlap.since == "reloaded" else best
    basis: Basis = "prompts"
    reused, seconds = best, _read_seconds(reading, speed)
    if reading.cached or reports_cached or (reading.cached == 0 and reading.trusts_zero):
        basis, reused = "counts", min(held, reading.cached or 0)
    elif best and speed and seconds is not None:
        basis = "timings"
        overhead = 0 if reading.read_seconds else REQUEST_SECONDS
        # Timings are too noisy to be turned into tokens, so they only choose among what a cache can have held.
        for less in (min(best, per_character * overlap.latest_prefix), 0):
            fast, slow = (overhead + speed.reading(start, held) for start in (reused, less))
            if slow > 2 * fast and seconds > max(math.sqrt(fast * slow), slow / 4):
                reused = less
    again = known - reused
    if again <= max(LEAST_HOSTED_TOKENS if reading.is_hosted else LEAST_TOKENS, LEAST_SHARE * held):
        return Reuse(round(reused), 0, 0.0, basis, None)
    if seconds is not None:
        seconds *= _work(reused, known) / _work(reused, held)
    if speed and (seconds is None or (overlap.since == "reloaded" and not reading.read_seconds)):
        seconds = speed.reading(reused, known)  # Our own clock would include the loading.
    found = (round(reused), round(again), seconds and round(seconds, 2), basis)
    if overlap.since == "reloaded":
        return Reuse(*found, "reloaded")
    if common - prefix >= prefix - reused and not (is_cut and prefix > best):
        return Reuse(*found, "changed", overlap.changed_part, overlap.changed_offset)
    return Reuse(*found, "cut" if is_cut and known - best >= best - reused else overlap.since or "server")


def _read_seconds(reading: Reading, speed: Speed | None) -> float | None:
    if reading.read_seconds or not (reading.seconds and reading.first_seconds):
        return reading.read_seconds
    # The first piece comes late if the reply is not streamed, or begins with a tool call.
    if reading.first_seconds < 0.9 * reading.seconds or reading.written <= 1:
        return reading.first_seconds
    if not speed:
        return None
    return max(0.0, reading.seconds - SLOWEST_WRITING * speed.seconds_a_written_token * (reading.written - 1))


def _work(start: float, end: float) -> float:
    return max(1.0, math.pow(end, READING_EXPONENT) - math.pow(start, READING_EXPONENT))
