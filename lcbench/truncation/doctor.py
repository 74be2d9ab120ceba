"""Is this deployment losing text? A few one-token requests, judged on token counts alone."""

import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from lcbench.errors import Incomplete, InputError
from lcbench.ledger.journal import Journal
from lcbench.ledger.records import Charge, Record
from lcbench.models.base import Deployment, Prompt, RequestError
from lcbench.runner.budget import Budget
from lcbench.runner.client import Link, connect, describe
from lcbench.runner.forecast import Quote, check_cap
from lcbench.runner.request import Sender
from lcbench.settings import Settings
from lcbench.sources.choice import open_source
from lcbench.truncation.delivery import DAMAGED, Delivery, delivery_of, loss_of, tokens_sent
from lcbench.truncation.windows import window_for

USUAL_CARDS = 200
# The prompt that shows what overflow does: clearly past the window, so that no second reading is needed.
OVERFLOW = 1.3
# A server reads up to a whole window of an overflowing prompt, which past this size can take hours on a CPU.
LARGEST_OVERFLOW_TEST = 16_384
ROOM_FOR_A_REPLY = 256


@dataclass(frozen=True)
class Checkup:
    """One way of calling the deployment."""

    route: str
    advertised_tokens: int | None
    requested_window: int | None
    loaded_window: int | None
    memory_bytes: int | None
    gpu_share: float | None
    tokens: int | None  # the size of the prompt that must arrive whole
    delivery: Delivery | None  # of that prompt
    overflow: str | None  # "silent" or "refused"; None if that was not seen
    overflow_sent: int | None
    overflow_kept: int | None
    faults: list[str]
    fix: str | None
    simulated: bool


def examine(name: str, settings: Settings, tokens: int | None, confirm: Callable[[], bool] | None) -> list[Checkup]:
    """Nothing is stored or reused: the point is to see the server as it is now."""
    asked = settings.num_ctx if isinstance(settings.num_ctx, int) else None
    settings = replace(settings, num_ctx=asked or "server")
    with connect(name, settings) as link, tempfile.TemporaryDirectory() as scratch:
        if asked and link.deployment.provider not in ("ollama", "sim"):
            raise InputError(f"--num-ctx is Ollama's, and {name} takes no such setting. Leave it out.")
        quote = Quote(name, link.deployment.billing, link.price)
        if settings.max_cost:
            check_cap([quote])
        elif quote.is_paid and not (settings.yes or (confirm and confirm())):
            raise InputError(f"{name} is paid for, and doctor sends it one long prompt. Add --max-cost USD or --yes.")
        prices = {name: link.price} if link.price else {}
        link.budget = Budget(Journal(Path(scratch, "spend.jsonl"), Charge), prices, settings.max_cost)

        checkups = [_check(f"num_ctx {asked}" if asked else "default settings", link, asked, tokens)]
        if not asked and (model := link.model.compatible_api()):
            with closing(model):
                known = replace(describe(name, model), advertised_tokens=link.deployment.advertised_tokens)
                checkups.append(_check("/v1", replace(link, model=model, deployment=known), None, tokens))
        return checkups


def _check(route: str, link: Link, asked: int | None, tokens: int | None) -> Checkup:
    deployment, texts = link.deployment, _Texts(link)
    advertised = deployment.advertised_tokens
    if tokens is None and (not advertised or texts.usual_tokens() + ROOM_FOR_A_REPLY <= advertised):
        tokens = texts.usual_tokens()
    checked = texts.send(tokens) if tokens else None
    delivery = delivery_of(checked) if checked else None

    overflowed = checked if delivery in ("cut", "too_long") else None
    window = (checked.evidence.window if checked else None) or deployment.loaded.window
    past = window or deployment.fixed_window or advertised
    if not overflowed and past and past <= LARGEST_OVERFLOW_TEST and deployment.billing != "metered":
        overflowed = texts.send(int(past * OVERFLOW))
    overflow = {"cut": "silent", "too_long": "refused"}.get(delivery_of(overflowed)) if overflowed else None
    kept = loss_of(overflowed, cuts_from_start=False).kept if overflowed and overflow == "silent" else None
    if not deployment.loaded.window and deployment.cuts_from_start and kept:
        window = kept  # the versions of Ollama that don't tell their window keep exactly that much

    faults = []
    if delivery in DAMAGED:
        faults.append(f"a prompt of {tokens:,} tokens loses text, with no error")
    if asked and window and window != asked:
        faults.append(f"a window of {asked:,} was requested, and {window:,} was loaded")
    wanted = None
    if tokens and delivery in (*DAMAGED, "too_long"):
        wanted = tokens if advertised and tokens > advertised else window_for(tokens + ROOM_FOR_A_REPLY, advertised)
    elif faults:
        wanted = asked
    elif not asked and not tokens and window and advertised and window < advertised:
        wanted = advertised
    return Checkup(
        route=route,
        advertised_tokens=advertised,
        requested_window=asked,
        loaded_window=window,
        memory_bytes=deployment.loaded.memory_bytes,
        gpu_share=deployment.loaded.gpu_share,
        tokens=tokens,
        delivery=delivery,
        overflow=overflow,
        overflow_sent=tokens_sent(overflowed) if overflowed and overflow else None,
        overflow_kept=kept,
        faults=faults,
        fix=_fix(deployment, wanted) if wanted else None,
        simulated=deployment.simulated,
    )


def _fix(deployment: Deployment, window: int) -> str:
    advertised = deployment.advertised_tokens
    if advertised and window > advertised:
        return f"stay within the model's own {advertised:,} tokens, or choose a model with a larger window"
    return deployment.fix_for(window)


class _Texts:
    """Sends guides cut to a number of tokens."""

    def __init__(self, link: Link) -> None:
        self._sender = Sender(link)
        self._usual = open_source(link.settings).guide(USUAL_CARDS, 0, 1).text + "\n"

    def usual_tokens(self) -> int:
        return self._tokens(self._usual)

    def _tokens(self, text: str) -> int:
        try:
            return self._sender.expect(Prompt("", context=text)).tokens
        except RequestError as error:
            raise Incomplete(f"The server couldn't count a prompt: {error}. Check it, or lower --tokens.") from None

    def send(self, tokens: int) -> Record:
        text = self._usual * (tokens // self.usual_tokens() + 2)
        characters = len(self._usual) * tokens // self.usual_tokens()
        # Once more, now that the chat template's share is known.
        characters = characters * tokens // self._tokens(text[: max(1, characters)])
        record = self._sender.send_unread(text[: max(1, characters)])
        if record.status == "failed":
            raise Incomplete(f"A prompt of {tokens:,} tokens got no reply: {record.detail}. Check the server.")
        return record
