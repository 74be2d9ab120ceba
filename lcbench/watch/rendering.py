"""Evidence from the prompt as the server's template writes it. The model reads nothing, so its cache is kept."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from lcbench.ledger.records import Estimate, Evidence
from lcbench.models.base import Turn
from lcbench.models.streams import Json
from lcbench.runner.estimates import PADDING
from lcbench.watch.evidence import FIRST_WITH_TRUNCATE, SAMPLE_ERROR, is_refused, refusal, sample_of
from lcbench.watch.losses import TOOLS, Loss, kept_from, names_of, ollamas_cut
from lcbench.watch.pending import PendingRequest, exact
from lcbench.watch.servers import Probes
from lcbench.watch.traffic import remember

MARK = "lcbenchmark"
MARKED_TURN_TOKENS = 40  # at most, with the template's own
SAMPLE_STEPS = 128


def needs_template_check(pending: PendingRequest) -> bool:
    served = pending.served
    is_recent = served.is_ollama and served.info.version >= FIRST_WITH_TRUNCATE
    may_render = (is_recent and pending.probed.renders is not False) or served.is_llama_cpp
    is_chat = pending.request.uses_chat_template and not pending.request.generates
    has_parts = len(pending.request.messages) > 1 or bool(pending.request.chat.tools)
    return may_render and is_chat and has_parts and _shape(pending) not in pending.probed.whole_shapes


async def check_template(pending: PendingRequest, probes: Probes) -> None:
    """Put a mark in place of each part, and see which of them the template leaves out."""
    if pending.served.is_ollama and not await _renders(pending, probes):
        return
    messages = pending.request.messages
    marked = [
        Turn(
            each.role,
            f"{MARK}{place}t" if each.text.strip() else "",
            calls=tuple(replace(call, name=f"{MARK}{place}c", arguments="{}") for call in each.calls),
            call_id=each.call_id,
            tool_name=each.tool_name,
        )
        for place, each in enumerate(messages)
    ]
    tool = {"name": f"{MARK}tool", "description": "", "parameters": {"type": "object", "properties": {}}}
    tools = [{"type": "function", "function": tool}] if pending.request.chat.tools else []
    text = await probes.render(marked, tools)
    if not text or MARK not in text:
        return
    texts = [each for each, own in zip(messages, marked, strict=True) if own.text not in text]
    calls = [each for each, own in zip(messages, marked, strict=True) if own.calls and own.calls[0].name not in text]
    parts = [TOOLS] if tools and f"{MARK}tool" not in text else []
    parts += [*names_of(texts, messages), *(f"the tool calls in {name}" for name in names_of(calls, messages))]
    if parts:
        pending.left_out = Loss(tuple(parts))
    else:
        remember(pending.probed.whole_shapes, _shape(pending), True)


def _shape(pending: PendingRequest) -> int:
    parts = ((each.role, bool(each.text.strip()), bool(each.calls)) for each in pending.request.messages)
    return hash((bool(pending.request.chat.tools), *parts))


async def can_render(pending: PendingRequest, probes: Probes) -> bool:
    request = pending.request
    has_turn = any(message.role != "system" for message in request.messages)
    # An image's tokens are known only once the model has read it.
    return request.uses_chat_template and has_turn and not request.images and await _renders(pending, probes)


async def _renders(pending: PendingRequest, probes: Probes) -> bool:
    """The field that shows the prompt is undocumented, so it must first agree with `truncate`, which is documented."""
    probed = pending.probed
    if probed.renders is None and pending.window:
        short, long = ([Turn("user", PADDING * words)] for words in (1, pending.window + 1))
        obeys = bool(await refusal(pending, probes))
        probed.renders = obeys and await fits(probes, short, []) and not await fits(probes, long, [])
    return bool(probed.renders)


async def fits(probes: Probes, messages: Sequence[Turn], tools: list[Json], spare: int = 0) -> bool:
    """Whether the prompt fits with `spare` more tokens. If it doesn't, Ollama drops a turn that is put first."""
    return bool(await _fitting(probes, messages, tools, spare))


async def _fitting(probes: Probes, messages: Sequence[Turn], tools: list[Json], spare: int = 0) -> str:
    first = next(place for place, message in enumerate(messages) if message.role != "system")
    turn = [Turn("user", MARK + PADDING * spare), Turn("assistant", "OK")]
    text = await probes.render([*messages[:first], *turn, *messages[first:]], tools, truncate=True) or ""
    return text if MARK in text else ""


async def by_rendering(pending: PendingRequest, probes: Probes, window: int) -> Evidence | None:
    """None where only a reading can tell."""
    messages, tools = pending.request.messages, pending.request.chat.tools
    count, written = pending.reply.count, pending.reply.written[1]
    if await fits(probes, messages, tools, min(written, window)):
        return pending.evidence(replace(pending.bounds, low=0, high=window - written))
    whole, kept = await probes.render(messages, tools), await probes.render(messages, tools, truncate=True)
    if not (whole and kept) or pending.ran_twice:
        return None
    if whole == kept and count and not pending.is_at_a_ceiling:
        is_near_the_edge = count + written + MARKED_TURN_TOKENS > window
        return pending.evidence(exact(count), full_counts=True) if is_near_the_edge else None
    if whole == kept and await fits(probes, messages, tools):
        return None
    uncut = await probes.repeat(reads=False, truncate=False)
    if is_refused(pending, uncut):
        if whole == kept or not count or pending.is_at_a_ceiling:
            per_character = window / await _characters_in_window(probes, whole, window)
        else:
            per_character = count / len(kept)
        tokens = max(window + 1, round(per_character * len(whole)))
        sent = Estimate(tokens, window + 1, round(tokens * (1 + SAMPLE_ERROR)), "calibrated")
    elif uncut.count and uncut.count + MARKED_TURN_TOKENS > window:
        sent = exact(uncut.count)
    else:
        return None
    kept_tokens = sent.tokens * len(kept) / len(whole)
    if sent.tokens > window:
        await _find_cut(pending, probes, len(kept), kept_tokens, window)
    else:
        pending.reply = replace(pending.reply, count=count or sent.tokens)
    return pending.evidence(sent, full_counts=(count or 0) >= min(window, kept_tokens) / 2)


async def _find_cut(pending: PendingRequest, probes: Probes, length: int, tokens: float, window: int) -> None:
    """After messages were dropped, the prompt had `length` characters and about `tokens` tokens."""
    messages, tools, count = pending.request.messages, pending.request.chat.tools, pending.reply.count

    async def is_longer(first: int) -> bool:
        return len(await probes.render(kept_from(first, messages), tools) or "") > length

    first = await _first_false(is_longer, len(messages) - 1)
    # Ollama cuts tokens only once it has no message left to drop.
    is_alone = all(message.role == "system" for message in messages[first:-1])
    lost_start = is_alone and (pending.is_at_a_ceiling if count else tokens > window)
    pending.loss = ollamas_cut(pending.request, first, min(0.99, (count or window) / tokens) if lost_start else 1)


async def _characters_in_window(probes: Probes, text: str, window: int) -> int:
    """The length of a prompt that is made of a sample of this text, and just fits."""
    step, longest = min(len(text), 8 * window) / SAMPLE_STEPS, [window]

    async def is_short_enough(steps: int) -> bool:
        longest.append(len(await _fitting(probes, [Turn("user", sample_of(text, round(step * (steps + 1))))], [])))
        return bool(longest[-1])

    await _first_false(is_short_enough, SAMPLE_STEPS)
    return max(longest)


async def _first_false(holds: Callable[[int], Awaitable[bool]], most: int) -> int:
    """A binary search from 0, which gives `most` if the condition holds for every number before that."""
    low, high = 0, most
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if await holds(middle) else (low, middle)
    return low
