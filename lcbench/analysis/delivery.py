"""Did the prompt arrive? Decided from token counts alone, never from how well the model answered."""

from dataclasses import dataclass
from typing import Literal

from lcbench.ledger.records import Evidence, Record
from lcbench.models.base import Reply, ServerInfo

Delivery = Literal["whole", "cut", "shifted", "unverified", "too_long", "not_sent", "failed"]
INTACT = ("whole", "unverified")
DAMAGED = ("cut", "shifted")
SMALLEST_EMBEDDER = 256  # tokens, of which two mark the start and the end of the text
SHORTEST_MESSAGE = 30  # tokens. An estimate with a wider range than this could miss a dropped message.


def delivery_of(record: Record) -> Delivery:
    if record.status != "answered":
        return record.status
    return "cut" if record.limit == "embedder" else weigh_evidence(record.evidence, record.reply or Reply(""))


def may_be_cut_when_embedded(text: str, info: ServerInfo) -> bool:
    """A byte takes at most a token. An embedder's advertised window proves nothing, as its batch may be smaller."""
    return len(text.encode(errors="replace")) + 2 > min(SMALLEST_EMBEDDER, info.advertised_tokens or SMALLEST_EMBEDDER)


def ceilings(window: int | None) -> set[int]:
    """The counts that a cut prompt is known to come back with: the window, or a little over its half."""
    return {window, *(window - (window - keep) // 2 for keep in (4, 5))} if window else set()


def weigh_evidence(evidence: Evidence, reply: Reply) -> Delivery:
    """The one place that weighs the window, the server's count, our estimate and the prompt's bytes."""
    sent, count, written = evidence.sent, reply.usage.input or 0, reply.usage.output or 0
    window = evidence.window or reply.loaded.window
    room = (window or 0) + evidence.spare_room
    if evidence.most and count > evidence.most:
        return "unverified"  # this count can't be of our prompt, so it says nothing
    if window and count > room:
        # Either the server counted a prompt that it could not hold, or it didn't load the window that we asked for.
        return "too_long" if reply.loaded.window else "unverified"
    full = count == window or evidence.pinned

    if count < sent.low:
        overflows = window is not None and (sent.low > window or (sent.high > window and count in ceilings(window)))
        surely_short = count > 0 and evidence.full_counts and sent.basis in ("counted", "weighed")
        if overflows or full or surely_short:
            return "cut"
        # What is left is a missing count, or one that leaves out cached tokens.
        return "shifted" if window and not _fits(sent.low, written, room) else "unverified"

    if full and sent.basis in ("counted", "weighed") and sent.low <= count and _fits(count, written, count):
        return "whole" if sent.tokens == count and sent.basis == "counted" else "unverified"
    if full:
        # The prompt may have filled the window exactly. Then the server dropped text to make room for the reply.
        return "shifted" if sent.basis in ("counted", "weighed") or sent.tokens <= count else "cut"
    if evidence.reply_overflows:
        return "shifted"
    if window is None:
        has_held = _fits(count, written, evidence.room) and not evidence.unconfirmed
        return "whole" if evidence.refuses_overflow or has_held else "unverified"
    if not _fits(count, written, room):
        return "shifted"
    if not evidence.full_counts and not _fits(sent.high, written, room):
        return "unverified"
    # A server that drops whole messages leaves a count under the window, so a prompt that may not fit needs proof.
    is_proved = sent.basis == "counted" or (
        sent.basis == "weighed" and (count >= sent.tokens or sent.high - sent.low < SHORTEST_MESSAGE)
    )
    return "whole" if sent.high <= window or is_proved else "unverified"


def _fits(prompt: int, reply: int, window: int) -> bool:
    # The last token of a reply is never fed back, so it needs no room.
    return prompt + max(0, reply - 1) <= window


@dataclass(frozen=True)
class Loss:
    sent: int
    kept: int | None
    lost_keys: list[str] | None  # the questions whose card was dropped, where the side of the cut is known


def has_cut_prompt(record: Record) -> bool:
    return delivery_of(record) == "cut" and record.limit != "embedder"


def was_cut_though_it_fitted(record: Record) -> bool:
    return record.evidence.sent.high < (record.evidence.window or 0) and has_cut_prompt(record)


def lost_tool_results(record: Record) -> bool:
    """Some chat templates leave out tool results, and so the whole guide."""
    return record.prompt.context_in == "tool" and was_cut_though_it_fitted(record)


def loss_of(record: Record, *, cuts_from_start: bool) -> Loss:
    """How much of a cut prompt was kept."""
    sent = record.evidence.sent.tokens
    count = record.reply.usage.input if record.reply else None
    kept = count if record.evidence.full_counts or count in ceilings(record.evidence.window) else None
    if not (kept and cuts_from_start) or lost_tool_results(record):
        return Loss(sent, kept, None)
    before = len(record.prompt.system)
    lost_up_to = (before + record.prompt.context_characters + len(record.prompt.question)) * (1 - kept / sent) - before
    lost = [q.key for q in record.questions if q.offset is not None and q.offset < lost_up_to]
    return Loss(sent, kept, lost)


def tokens_sent(record: Record) -> int:
    """The size of the prompt as we sent it: the server's count where that is the whole of it."""
    count = record.reply.usage.input if record.reply else None
    if count and record.evidence.sent.low <= count <= (record.evidence.most or count) and not has_cut_prompt(record):
        return count
    return record.evidence.sent.tokens


def window_ended_reply(record: Record) -> bool:
    """Whether a reply stopped because the window was full, and not at the limit that we set for it."""
    reply, window = record.reply, record.evidence.window
    if reply is None or reply.finish != "length":
        return False
    written = reply.usage.output or 0
    if window and written < record.max_output:
        return fills(window, tokens_sent(record) + written)
    return record.room_fitted or 0 < written < 0.8 * record.max_output


def fills(window: int, tokens: int) -> bool:
    return tokens >= 0.98 * window
