"""What is known of a request from its own counts, and from probes. The verdict itself is left to `delivery`."""

import asyncio
import re
from dataclasses import dataclass, field, replace

from lcbench.analysis.delivery import Delivery, ceilings, weigh_evidence
from lcbench.ledger.records import Estimate, Evidence
from lcbench.models.base import Loaded, Prompt, Reply, TooLong, Turn, Usage
from lcbench.runner.estimates import PADDING
from lcbench.runner.probes import Prober
from lcbench.watch.messages import CHAT, COMPLETIONS, AppReply, AppRequest
from lcbench.watch.proxy import Exchange
from lcbench.watch.servers import ProbeReply, Served, Servers

FIRST_WITH_TRUNCATE = (0, 12, 4)  # Older servers ignore the field, and would read a whole window to show that.
SHORT_PROBE_TOKENS = 8
SAMPLE_CHARACTERS, SAMPLE_SLICES, SAMPLE_ERROR = 3000, 12, 0.25


@dataclass
class ProbeResults:
    """What probes have shown of a model with one set of load settings. None means not yet tried."""

    full_counts: bool | None = None  # its counts include cached tokens
    template: int = 0  # the tokens of a prompt without text
    refusal: str | None = None  # its error for a long prompt with `truncate: false`; empty if it ignores that field
    room: int = 0  # the most that it has held, where it doesn't report its window


@dataclass
class PendingRequest:
    """A request that has no verdict yet."""

    exchange: Exchange
    reply: AppReply
    served: Served
    window: int | None = None
    probed: ProbeResults = field(default_factory=ProbeResults)

    @property
    def request(self) -> AppRequest:
        return self.exchange.request

    @property
    def bounds(self) -> Estimate:
        """With what the server adds. A count shows if the template is long, so only its absence needs an allowance."""
        bounds, served = self.request.bounds, self.served
        high = bounds.high + served.added_bytes + (0 if self.reply.count else served.template_bytes)
        return replace(bounds, high=high)

    @property
    def ran_twice(self) -> bool:
        """With a schema, Ollama runs a model again after its thinking, and counts the thinking as prompt."""
        body = self.request.body
        return (
            self.served.is_ollama
            and self.reply.has_thinking
            and bool(body.get("format") or body.get("response_format"))
        )

    def evidence(self, sent: Estimate) -> Evidence:
        return Evidence(sent, self.window, full_counts=bool(self.probed.full_counts and self.reply.count))

    def delivery(self, evidence: Evidence) -> Delivery:
        """Where the reply's length is known only roughly, a verdict must hold at both ends of the range."""
        verdicts = {weigh_evidence(evidence, Reply("", usage=Usage(self.reply.count, n))) for n in self.reply.written}
        return verdicts.pop() if len(verdicts) == 1 else "unverified"


def exact(tokens: int) -> Estimate:
    return Estimate(tokens, tokens, tokens, "counted")


def without_probes(pending: PendingRequest) -> tuple[Evidence, bool]:
    """The evidence at hand, and whether probes have nothing to add to it."""
    bounds, count, window = pending.bounds, pending.reply.count or 0, pending.window
    # With no lower bound, a missing count is no obstacle to a prompt whose bytes fit.
    loose, nothing = replace(bounds, low=0), Evidence(replace(bounds, low=1))
    if pending.served.info.refuses_overflow and not pending.request.body.get("truncate_prompt_tokens"):
        return Evidence(exact(count) if count else loose, window, bool(count), refuses_overflow=True), True
    if not window:
        fits = 0 < count <= bounds.high and bounds.high + pending.reply.written[1] <= pending.probed.room
        return Evidence(loose, room=pending.probed.room) if fits else nothing, fits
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
    keeps_more = "num_keep" in request.options or "num_keep" in pending.served.parameters
    at_a_ceiling = (keeps_more and count >= window // 2) or any(abs(count - top) <= 2 for top in ceilings(window))
    is_plausible = count >= max(request.bounds.low, request.bounds.tokens // 2)
    return is_plausible and not at_a_ceiling and count + request.largest_droppable < window


async def with_probes(pending: PendingRequest, servers: Servers) -> Evidence:
    """The cheapest probes come first. It fills in the request's window and count, where those were missing."""
    served, probed = pending.served, pending.probed
    if served.is_ollama:
        if probed.full_counts is None or not (pending.window or await servers.loaded(served, pending.request)):
            await _check_counts(pending, servers)
        pending.window = pending.window or (await servers.loaded(served, pending.request) or Loaded()).window
    evidence, settled = without_probes(pending)
    if settled:
        return evidence
    if served.is_ollama and pending.window:
        if pending.bounds.low > pending.window:
            return await _overflowed(pending, servers, pending.window)
        if await _refusal(pending, servers, pending.window):
            return await _repeat_uncut(pending, servers, pending.window) or evidence
    return await _weigh(pending, servers) or evidence


async def _send_text(pending: PendingRequest, servers: Servers, text: str, **more: object) -> ProbeReply:
    return await servers.probe(pending.served, pending.request, [{"role": "user", "content": text}], **more)


async def _check_counts(pending: PendingRequest, servers: Servers) -> None:
    """The second probe is cached, so a server that counts only what it had to read gives it a lower count."""
    first, second = [(await _send_text(pending, servers, PADDING * SHORT_PROBE_TOKENS)).count or 0 for _ in range(2)]
    pending.probed.full_counts = first == second >= SHORT_PROBE_TOKENS
    pending.probed.template = max(0, first - SHORT_PROBE_TOKENS)


async def _refusal(pending: PendingRequest, servers: Servers, window: int) -> str:
    """How this server refuses a long prompt with `truncate: false`. It does so without reading the prompt."""
    if pending.probed.refusal is None and pending.served.version >= FIRST_WITH_TRUNCATE:
        pending.probed.refusal = _wording(await _send_text(pending, servers, PADDING * (window + 1), truncate=False))
    return pending.probed.refusal or ""


def _wording(probed: ProbeReply) -> str:
    return re.sub(r"\d+", "0", probed.refusal)[:1000]


async def _repeat_uncut(pending: PendingRequest, servers: Servers, window: int) -> Evidence | None:
    """Send the request again with `truncate: false`. The server either refuses it or counts all of it."""
    request = pending.request
    if request.images and not pending.reply.count:
        # Ollama drops messages by a fixed allowance for each image, so it may drop some from a prompt that fits.
        pending.reply = replace(pending.reply, count=(await servers.repeat(pending.served, request)).count)
    whole = await servers.repeat(pending.served, request, truncate=False)
    if whole.refusal:
        return await _overflowed(pending, servers, window) if _wording(whole) == pending.probed.refusal else None
    if not (whole.count and pending.probed.full_counts):
        return None
    count = pending.reply.count or whole.count
    if pending.ran_twice and count >= whole.count:
        fewest, most = (written + count - whole.count for written in pending.reply.written)
        pending.reply, count = replace(pending.reply, written=(fewest, most)), whole.count
    pending.reply = replace(pending.reply, count=count)
    # A request to /v1 is repeated in translation, so a difference proves a loss only where images explain it.
    was_dropped = count < whole.count and (request.route != COMPLETIONS or request.images)
    return pending.evidence(exact(whole.count)) if count == whole.count or was_dropped else None


async def _overflowed(pending: PendingRequest, servers: Servers, window: int) -> Evidence:
    """The prompt is known not to fit. A sample of its text says by about how much."""
    text, tokens = pending.request.text, pending.bounds.tokens
    length = min(SAMPLE_CHARACTERS, 2 * window)
    while text and pending.probed.full_counts and length >= 50:
        sample = _sample(text, length)
        count = (await _send_text(pending, servers, sample)).count
        if count and count not in ceilings(window):
            ratio = max(0, count - pending.probed.template) / len(sample)
            tokens = pending.probed.template + round(ratio * len(text)) + pending.request.other_tokens
            break
        length //= 3  # The sample itself may have been cut.
    low = max(window + 1, pending.bounds.low)
    tokens = max(tokens, low)
    return pending.evidence(Estimate(tokens, low, round(tokens * (1 + SAMPLE_ERROR)), "calibrated"))


def _sample(text: str, length: int) -> str:
    """Slices from all over the text, since instructions, code and data differ in their tokens per character."""
    if len(text) <= length:
        return text
    starts = [len(text) * number // SAMPLE_SLICES for number in range(SAMPLE_SLICES)]
    slices = [text[start : start + length // SAMPLE_SLICES] for start in starts]
    # A word that is cut in two takes more tokens than it did whole.
    return "".join(each[each.find(" ") : each.rfind(" ")] if each.count(" ") > 2 else each for each in slices)


async def _weigh(pending: PendingRequest, servers: Servers) -> Evidence | None:
    """Have the prober count the prompt in pieces. That takes a second reading, but works on any server."""
    prompt = _as_prompt(pending.request)
    if prompt is None or pending.ran_twice or pending.probed.full_counts is False:
        return None
    if not pending.reply.count:
        probed = await servers.probe(pending.served, pending.request, pending.request.messages)
        pending.reply = replace(pending.reply, count=probed.count)
    # Each request gets its own prober, because the last one's text says nothing of this one's.
    server = _ProberServer(pending, servers)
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
    roles = [message.get("role") for message in request.messages]
    texts = [str(message.get("content") or "") for message in request.messages]
    system = ""
    if roles[:1] == ["system"]:
        system, roles, texts = texts[0], roles[1:], texts[1:]
    if not request.is_plain_text or roles != [*["user", "assistant"] * (len(roles) // 2), "user"]:
        return None
    history = tuple(Turn("assistant" if index % 2 else "user", text) for index, text in enumerate(texts[:-1]))
    return Prompt(texts[-1], system=system, history=history)


class _ProberServer:
    """Lets the prober, which runs in a thread, send its probes through the event loop."""

    def __init__(self, pending: PendingRequest, servers: Servers) -> None:
        self.info = replace(pending.served.info, loaded=Loaded(pending.window))
        self.may_have_dropped = False  # a piece of the history may itself have lost a message
        self._room = pending.window or pending.probed.room
        self._case = pending
        self._servers = servers
        self._loop = asyncio.get_running_loop()

    def count(self, prompt: Prompt) -> int | None:
        return None

    def probe(self, prompt: Prompt, window: int | None) -> Reply:
        sending = self._servers.probe(self._case.served, self._case.request, prompt.messages())
        probed = asyncio.run_coroutine_threadsafe(sending, self._loop).result()
        if probed.refusal:
            raise TooLong(probed.refusal)
        count = probed.count or 0
        self._room = max(self._room, count)
        if prompt.history and prompt.question == ".":
            largest = AppRequest(CHAT, {"messages": prompt.messages()}).largest_droppable
            self.may_have_dropped |= count + largest > self._room
        return Reply("", usage=Usage(probed.count))
