"""The probes for a request that its own counts don't settle, from the cheapest to the dearest."""

import asyncio
import re
from dataclasses import replace

from lcbench.ledger.records import Estimate, Evidence
from lcbench.models.base import Loaded, Prompt, Reply, TooLong, Turn, Usage
from lcbench.truncation.delivery import ceilings
from lcbench.truncation.estimates import PADDING
from lcbench.truncation.probes import Prober
from lcbench.truncation.watch.evidence import Case, exact, without_probes
from lcbench.truncation.watch.requests import CHAT, COMPLETIONS, AppRequest
from lcbench.truncation.watch.servers import Probed, Servers

FIRST_WITH_TRUNCATE = (0, 12, 4)  # Older servers ignore the field, and would read a whole window to show that.
SHORT_PROBE_TOKENS = 8
SAMPLE_CHARACTERS, SAMPLE_SLICES, SAMPLE_ERROR = 3000, 12, 0.25


async def with_probes(case: Case, servers: Servers) -> Evidence:
    """It fills in the case's window and count, where those were missing."""
    served, habits = case.served, case.habits
    if served.is_ollama:
        if habits.full_counts is None or not (case.window or await servers.loaded(served, case.request)):
            await _check_counts(case, servers)
        case.window = case.window or (await servers.loaded(served, case.request) or Loaded()).window
    evidence, settled = without_probes(case)
    if settled:
        return evidence
    if served.is_ollama and case.window:
        if case.bounds.low > case.window:
            return await _overflowed(case, servers, case.window)
        if await _refusal(case, servers, case.window):
            return await _repeat_uncut(case, servers, case.window) or evidence
    return await _weigh(case, servers) or evidence


async def _send_text(case: Case, servers: Servers, text: str, **more: object) -> Probed:
    return await servers.probe(case.served, case.request, [{"role": "user", "content": text}], **more)


async def _check_counts(case: Case, servers: Servers) -> None:
    """The second probe is cached, so a server that counts only what it had to read gives it a lower count."""
    first, second = [(await _send_text(case, servers, PADDING * SHORT_PROBE_TOKENS)).count or 0 for _ in range(2)]
    case.habits.full_counts = first == second >= SHORT_PROBE_TOKENS
    case.habits.template = max(0, first - SHORT_PROBE_TOKENS)


async def _refusal(case: Case, servers: Servers, window: int) -> str:
    """How this server refuses a long prompt with `truncate: false`. It does so without reading the prompt."""
    if case.habits.refusal is None and case.served.version >= FIRST_WITH_TRUNCATE:
        case.habits.refusal = _wording(await _send_text(case, servers, PADDING * (window + 1), truncate=False))
    return case.habits.refusal or ""


def _wording(probed: Probed) -> str:
    return re.sub(r"\d+", "0", probed.refusal)[:1000]


async def _repeat_uncut(case: Case, servers: Servers, window: int) -> Evidence | None:
    """Send the request again with `truncate: false`. The server either refuses it or counts all of it."""
    request = case.request
    if request.images and not case.reply.count:
        # Ollama drops messages by a fixed allowance for each image, so it may drop some from a prompt that fits.
        case.reply = replace(case.reply, count=(await servers.repeat(case.served, request)).count)
    whole = await servers.repeat(case.served, request, truncate=False)
    if whole.refusal:
        return await _overflowed(case, servers, window) if _wording(whole) == case.habits.refusal else None
    if not (whole.count and case.habits.full_counts):
        return None
    count = case.reply.count or whole.count
    if case.ran_twice and count >= whole.count:
        fewest, most = (written + count - whole.count for written in case.reply.written)
        case.reply, count = replace(case.reply, written=(fewest, most)), whole.count
    case.reply = replace(case.reply, count=count)
    # A request to /v1 is repeated in translation, so a difference proves a loss only where images explain it.
    was_dropped = count < whole.count and (request.route != COMPLETIONS or request.images)
    return case.evidence(exact(whole.count)) if count == whole.count or was_dropped else None


async def _overflowed(case: Case, servers: Servers, window: int) -> Evidence:
    """The prompt is known not to fit. A sample of its text says by about how much."""
    text, tokens = case.request.text, case.bounds.tokens
    length = min(SAMPLE_CHARACTERS, 2 * window)
    while text and case.habits.full_counts and length >= 50:
        sample = _sample(text, length)
        count = (await _send_text(case, servers, sample)).count
        if count and count not in ceilings(window):
            ratio = max(0, count - case.habits.template) / len(sample)
            tokens = case.habits.template + round(ratio * len(text)) + case.request.other_tokens
            break
        length //= 3  # The sample itself may have been cut.
    low = max(window + 1, case.bounds.low)
    tokens = max(tokens, low)
    return case.evidence(Estimate(tokens, low, round(tokens * (1 + SAMPLE_ERROR)), "calibrated"))


def _sample(text: str, length: int) -> str:
    """Slices from all over the text, since instructions, code and data differ in their tokens per character."""
    if len(text) <= length:
        return text
    starts = [len(text) * number // SAMPLE_SLICES for number in range(SAMPLE_SLICES)]
    slices = [text[start : start + length // SAMPLE_SLICES] for start in starts]
    # A word that is cut in two takes more tokens than it did whole.
    return "".join(each[each.find(" ") : each.rfind(" ")] if each.count(" ") > 2 else each for each in slices)


async def _weigh(case: Case, servers: Servers) -> Evidence | None:
    """Have the prober count the prompt in pieces. That takes a second reading, but works on any server."""
    prompt = _as_prompt(case.request)
    if prompt is None or case.ran_twice or case.habits.full_counts is False:
        return None
    if not case.reply.count:
        probed = await servers.probe(case.served, case.request, case.request.messages)
        case.reply = replace(case.reply, count=probed.count)
    # Each request gets its own prober, because the last one's text says nothing of this one's.
    server = _ProberServer(case, servers)
    prober = Prober(server, case.window)

    def examine() -> Evidence:
        prober.expect(prompt)
        reply = Reply("", usage=Usage(case.reply.count, case.reply.written[1]))
        return prober.examine(prompt, replace(case.bounds, low=0), reply, case.window)

    evidence = await asyncio.to_thread(examine)
    case.habits.room = max(case.habits.room, evidence.room)
    if server.may_have_dropped and case.delivery(evidence) != "cut":
        return None  # The pieces may add up to too little, which can hide a cut but can't feign one.
    fewest, most = case.reply.written
    drops_nothing = evidence.sent.high <= case.window if case.window else not prompt.history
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

    def __init__(self, case: Case, servers: Servers) -> None:
        self.info = replace(case.served.info, loaded=Loaded(case.window))
        self.may_have_dropped = False  # a piece of the history may itself have lost a message
        self._room = case.window or case.habits.room
        self._case = case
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
