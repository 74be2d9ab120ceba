"""Evidence from a request's own counts, and from probes that the model reads. `delivery` gives the verdict."""

import asyncio
import re
from dataclasses import replace

from lcbench.analysis.delivery import ceilings
from lcbench.ledger.records import Estimate, Evidence
from lcbench.models.base import Loaded, Prompt, Reply, TooLong, Turn, Usage
from lcbench.runner.estimates import PADDING
from lcbench.runner.probes import Prober, nonce
from lcbench.watch.pending import PendingRequest, exact
from lcbench.watch.reply import AppReply
from lcbench.watch.request import AppRequest, largest_droppable
from lcbench.watch.rereading import Speed
from lcbench.watch.servers import Probes

FIRST_WITH_TRUNCATE = (0, 12, 4)  # Older servers ignore the field, and would read a whole window to show that.
SHORT_PROBE_TOKENS = 8
SAMPLE_CHARACTERS, SAMPLE_SLICES, SAMPLE_ERROR = 3000, 12, 0.25
SPEED_TOKENS, SPEED_SECONDS, SPEED_REPLY = 256, 1, 12


def without_probes(pending: PendingRequest) -> tuple[Evidence, bool]:
    """The evidence at hand, and whether probes have nothing to add to it."""
    bounds, count, window = pending.bounds, pending.reply.count or 0, pending.window
    # With no lower bound, a missing count is no obstacle to a prompt whose bytes fit.
    loose, nothing = replace(bounds, low=0), Evidence(replace(bounds, low=1))
    is_too_low = 0 < count < bounds.low  # It has fewer tokens than the prompt has words.
    if pending.served.info.refuses_overflow and not pending.request.allows_cuts:
        if is_too_low:
            return Evidence(replace(bounds, basis="weighed"), full_counts=True), True
        return Evidence(exact(count) if count else loose, window, bool(count), refuses_overflow=True), True
    if not window:
        fits = 0 < count <= bounds.high and bounds.high + pending.reply.written[1] <= pending.probed.room
        return Evidence(loose, room=pending.probed.room) if fits else nothing, fits
    if is_too_low and bounds.high <= window:
        # Either the template left out text, or the count leaves out cached tokens.
        is_short = pending.probed.full_counts
        return pending.evidence(replace(bounds, basis="weighed") if is_short else loose), is_short is not None
    if count <= bounds.high <= window and not pending.ran_twice:
        evidence = pending.evidence(loose)
        return evidence, pending.delivery(evidence) != "unverified"
    if _rules_out_a_cut(pending, count, window):
        return pending.evidence(exact(count)), True
    if bounds.low > window:
        return pending.evidence(bounds), False
    # A full window shows a cut. Any other count may be of what was left after messages were dropped.
    return pending.evidence(replace(loose, tokens=max(loose.tokens, count + 1))) if count == window else nothing, False


def _rules_out_a_cut(pending: PendingRequest, count: int, window: int) -> bool:
    """Ollama drops a message only if it doesn't fit beside the rest, and cuts a prompt only to a known length."""
    request = pending.request
    if not (pending.served.is_ollama and pending.probed.full_counts) or request.images or pending.ran_twice:
        return False
    keeps_more = "num_keep" in request.options or "num_keep" in pending.served.info.modelfile.parameters
    at_a_ceiling = (keeps_more and count >= window // 2) or pending.is_at_a_ceiling
    is_plausible = count >= max(request.bounds.low, request.bounds.tokens // 2)
    return is_plausible and not at_a_ceiling and count + largest_droppable(request.messages) < window


async def by_reading(pending: PendingRequest, probes: Probes) -> Evidence:
    """The cheapest probes come first. It fills in the request's window and count, where those were missing."""
    served, probed = pending.served, pending.probed
    if served.is_ollama:
        if probed.full_counts is None or not (pending.window or await probes.loaded()):
            await check_counts(pending, probes)
        pending.window = pending.window or (await probes.loaded() or Loaded()).window
    evidence, settled = without_probes(pending)
    if settled:
        return evidence
    if served.is_ollama and pending.window:
        if pending.bounds.low > pending.window:
            return await _overflowed(pending, probes, pending.window)
        if await refusal(pending, probes):
            return await _repeat_uncut(pending, probes, pending.window) or evidence
    return await _weigh(pending, probes) or evidence


async def check_counts(pending: PendingRequest, probes: Probes) -> None:
    """The second probe is cached, so a server that counts only what it had to read gives it a lower count."""
    short = [Turn("user", PADDING * SHORT_PROBE_TOKENS)]
    first, second = [(await probes.count(short)).count or 0 for _ in range(2)]
    pending.probed.full_counts = first == second >= SHORT_PROBE_TOKENS
    pending.probed.template = max(0, first - SHORT_PROBE_TOKENS)


async def refusal(pending: PendingRequest, probes: Probes) -> str:
    """How this server refuses a long prompt with `truncate: false`. It does so without reading the prompt."""
    if pending.probed.refusal is None and pending.served.info.version >= FIRST_WITH_TRUNCATE:
        overlong = [Turn("user", PADDING * (pending.room + 1))]
        pending.probed.refusal = _wording(await probes.count(overlong, reads=False, truncate=False))
    return pending.probed.refusal or ""


def is_refused(pending: PendingRequest, probed: AppReply) -> bool:
    return bool(probed.error) and _wording(probed) == pending.probed.refusal


def _wording(probed: AppReply) -> str:
    return re.sub(r"\d+", "0", probed.error)[:1000]


async def measure_speed(probes: Probes, most_tokens: int) -> Speed | None:
    """A short prompt says little about a fast server, so the probe grows until it takes a second."""
    tokens = min(SPEED_TOKENS, most_tokens)
    while True:
        text = f"{nonce()}{PADDING * tokens}\nCount from 1 to 20."
        reply = await probes.count([Turn("user", text)], tokens=SPEED_REPLY)
        if not (reply.count and reply.read_seconds):
            return None
        if reply.read_seconds >= SPEED_SECONDS or tokens >= most_tokens:
            return Speed(reply.count, reply.read_seconds, (reply.write_seconds or 0) / max(1, reply.written[1] - 1))
        tokens = min(4 * tokens, most_tokens)


async def _repeat_uncut(pending: PendingRequest, probes: Probes, window: int) -> Evidence | None:
    """Send the request again with `truncate: false`. The server either refuses it or counts all of it."""
    request = pending.request
    if request.images and not pending.reply.count:
        # Ollama drops messages by a fixed allowance for each image, so it may drop some from a prompt that fits.
        pending.reply = replace(pending.reply, count=(await probes.repeat()).count)
    whole = await probes.repeat(truncate=False)
    if whole.error:
        return await _overflowed(pending, probes, window) if is_refused(pending, whole) else None
    if not (whole.count and pending.probed.full_counts):
        return None
    count = pending.reply.count or whole.count
    if pending.ran_twice and count >= whole.count:
        fewest, most = (written + count - whole.count for written in pending.reply.written)
        pending.reply, count = replace(pending.reply, written=(fewest, most)), whole.count
    pending.reply = replace(pending.reply, count=count)
    # A request to /v1 is repeated in translation, so a small difference proves no loss.
    was_dropped = count < whole.count and (request.is_native or request.images or whole.count > window)
    return pending.evidence(exact(whole.count)) if count == whole.count or was_dropped else None


async def _overflowed(pending: PendingRequest, probes: Probes, window: int) -> Evidence:
    """The prompt is known not to fit. A sample of its text says by about how much."""
    text, tokens = pending.request.text, pending.bounds.tokens
    length = min(SAMPLE_CHARACTERS, 2 * window)
    while text and pending.probed.full_counts and length >= 50:
        sample = sample_of(text, length)
        count = (await probes.count([Turn("user", sample)])).count
        if count and count not in ceilings(window):
            ratio = max(0, count - pending.probed.template) / len(sample)
            tokens = pending.probed.template + round(ratio * len(text)) + pending.request.other_tokens
            break
        length //= 3  # The sample itself may have been cut.
    low = max(window + 1, pending.bounds.low)
    tokens = max(tokens, low)
    return pending.evidence(Estimate(tokens, low, round(tokens * (1 + SAMPLE_ERROR)), "calibrated"))


def sample_of(text: str, length: int) -> str:
    """Slices from all over the text, since instructions, code and data differ in their tokens per character."""
    if len(text) <= length:
        return text
    starts = [len(text) * number // SAMPLE_SLICES for number in range(SAMPLE_SLICES)]
    slices = [text[start : start + length // SAMPLE_SLICES] for start in starts]
    # A word that is cut in two takes more tokens than it did whole.
    return "".join(each[each.find(" ") : each.rfind(" ")] if each.count(" ") > 2 else each for each in slices)


async def _weigh(pending: PendingRequest, probes: Probes) -> Evidence | None:
    """Have the prober count the prompt in pieces. That takes a second reading, but works on any server."""
    prompt = _as_prompt(pending.request)
    if prompt is None or pending.ran_twice or pending.probed.full_counts is False:
        return None
    if not pending.reply.count:
        probed = await probes.count(pending.request.messages)
        pending.reply = replace(pending.reply, count=probed.count)
    # Each request gets its own prober, because the last one's text says nothing of this one's.
    server = _ProberServer(pending, probes)
    prober = Prober(server, pending.window)

    def examine() -> Evidence:
        prober.expect(prompt)
        reply = Reply("", usage=Usage(pending.reply.count, pending.reply.written[1]))
        return prober.examine(prompt, replace(pending.bounds, low=0), reply, pending.window)

    evidence = await asyncio.to_thread(examine)
    pending.probed.room = max(pending.probed.room, evidence.room)
    if server.may_have_dropped and pending.delivery(evidence) != "cut":
        return None  # The sum may be too low, so only a verdict of cut can be trusted.
    fewest, most = pending.reply.written
    drops_nothing = evidence.sent.high <= pending.window if pending.window else not prompt.history
    is_measured = evidence.sent.basis == "weighed" or evidence.pinned or drops_nothing
    return evidence if is_measured and (fewest == most or not evidence.reply_overflows) else None


def _as_prompt(request: AppRequest) -> Prompt | None:
    """None unless the turns alternate. Templates merge other messages, so their pieces would not add up."""
    roles = [message.role for message in request.messages]
    texts = [message.text for message in request.messages]
    system = ""
    if roles[:1] == ["system"]:
        system, roles, texts = texts[0], roles[1:], texts[1:]
    if not request.is_plain_text or roles != [*["user", "assistant"] * (len(roles) // 2), "user"]:
        return None
    history = tuple(Turn("assistant" if index % 2 else "user", text) for index, text in enumerate(texts[:-1]))
    return Prompt(texts[-1], system=system, history=history)


class _ProberServer:
    """Lets the prober, which runs in a thread, send its probes through the event loop."""

    def __init__(self, pending: PendingRequest, probes: Probes) -> None:
        self.info = replace(pending.served.info, loaded=Loaded(pending.window))
        self.may_have_dropped = False  # a piece of the history may itself have lost a message
        self._room = pending.window or pending.probed.room
        self._probes = probes
        self._loop = asyncio.get_running_loop()

    def count(self, prompt: Prompt) -> int | None:
        return None

    def probe(self, prompt: Prompt, window: int | None) -> Reply:
        messages = [Turn(message["role"], message["content"]) for message in prompt.messages()]
        probed = asyncio.run_coroutine_threadsafe(self._probes.count(messages), self._loop).result()
        if probed.error:
            raise TooLong(probed.error)
        count = probed.count or 0
        self._room = max(self._room, count)
        if prompt.history and prompt.question == ".":
            self.may_have_dropped |= count + largest_droppable(messages) > self._room
        return Reply("", usage=Usage(probed.count))
