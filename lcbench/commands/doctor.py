"""Is this deployment losing text? A few one-token requests, judged on token counts alone."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

from lcbench.analysis.delivery import DAMAGED, Delivery, delivery_of, loss_of, tokens_sent
from lcbench.commands.cache import GUIDES, CacheCheck, check_cache
from lcbench.common.errors import Incomplete, InputError
from lcbench.ledger.records import Record
from lcbench.models.base import Prompt, RequestError, ServerInfo
from lcbench.models.prices import read_prices
from lcbench.models.registry import compatible_api
from lcbench.models.windows import window_for
from lcbench.runner.budget import Account, Budget
from lcbench.runner.client import Client
from lcbench.runner.connection import ask, connect
from lcbench.runner.cost_estimate import CostEstimate, check_cap
from lcbench.runner.deployment import Deployment
from lcbench.runner.sender import Sender
from lcbench.sources.choice import open_source
from lcbench.spec import RunSpec

USUAL_CARDS = 200
# The prompt that shows what overflow does: clearly past the window, so that no second reading is needed.
OVERFLOW = 1.3
# A server reads up to a whole window of an overflowing prompt, which past this size can take hours on a CPU.
LARGEST_OVERFLOW_TEST = 16_384
ROOM_FOR_A_REPLY = 256
_ONE_SLOT = "parallel slots may be sharing the window, so start the server with one (OLLAMA_NUM_PARALLEL=1)"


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


def examine(
    name: str, spec: RunSpec, tokens: int | None, confirm: Callable[[], bool] | None, *, cache: bool = False
) -> tuple[list[Checkup], CacheCheck | None]:
    """Nothing is stored or reused: the point is to see the server as it is now."""
    deployment = Deployment.parse(name, spec)
    asked = deployment.spec.num_ctx if isinstance(deployment.spec.num_ctx, int) else None
    deployment = replace(deployment, options=replace(deployment.options, num_ctx=asked or "server"))
    with connect(deployment, read_prices(spec.prices)) as connection:
        if connection.info.is_function:
            raise InputError("doctor checks a server. To see what your own code sends to one, use `lcbench watch`.")
        if asked and connection.info.provider not in ("ollama", "sim"):
            raise InputError(f"--num-ctx is Ollama's, and {deployment.name} takes no such setting. Leave it out.")
        quote = CostEstimate(deployment.name, connection.info.billing, connection.price)
        if spec.max_cost:
            check_cap([quote])
        elif quote.is_paid and not (spec.yes or (confirm and confirm())):
            raise InputError(
                f"{deployment.name} is paid for, and doctor sends it long prompts. Add --max-cost USD or --yes."
            )
        account = Account(Budget(spec.max_cost, [deployment.name] if spec.yes or quote.is_paid else []))
        route = f"num_ctx {asked}" if asked else "default settings"
        loaded = connection.loaded()
        checkups = [_check(route, Client(loaded, account), asked, tokens)]
        if not asked and (model := compatible_api(connection.model)):
            with closing(model):
                info = replace(
                    ask(deployment.name, model.describe), advertised_tokens=connection.info.advertised_tokens
                )
                info = replace(info, loaded=ask(deployment.name, model.load) or info.loaded)
                checkups.append(
                    _check("/v1", Client(replace(connection, model=model, info=info), account), None, tokens)
                )
        if not cache:
            return checkups, None
        # A prompt that is cut would hide what the cache does, so this one stays within the window.
        room = checkups[0].loaded_window
        size = (
            min(tokens, int(0.8 * room))
            if tokens and room
            else tokens or (room if room and room < 2500 else 0) * 2 // 3
        )
        return checkups, check_cache(Client(loaded, account, GUIDES), size or None)


def _check(route: str, client: Client, asked: int | None, tokens: int | None) -> Checkup:
    info, texts = client.info, _Texts(client)
    advertised = info.advertised_tokens
    if tokens is None and (not advertised or texts.usual_tokens() + ROOM_FOR_A_REPLY <= advertised):
        tokens = texts.usual_tokens()
    checked = texts.send(tokens) if tokens else None
    delivery = delivery_of(checked) if checked else None

    overflowed = checked if delivery in ("cut", "too_long") else None
    window = (checked.evidence.window if checked else None) or info.loaded.window
    past = window or info.fixed_window or advertised
    if not overflowed and past and past <= LARGEST_OVERFLOW_TEST and info.billing != "metered":
        overflowed = texts.send(int(past * OVERFLOW))
    overflow = {"cut": "silent", "too_long": "refused"}.get(delivery_of(overflowed)) if overflowed else None
    if overflowed and overflowed.reply and overflow == "refused":
        overflow = "silent"
    kept = loss_of(overflowed, cuts_from_start=False).kept if overflowed and delivery_of(overflowed) == "cut" else None
    if kept and not info.loaded.window and _keeps_a_full_window(info):
        window = kept

    faults = []
    if delivery in DAMAGED:
        faults.append(f"a prompt of {tokens:,} tokens loses text, with no error")
    if asked and window and window != asked:
        faults.append(f"a window of {asked:,} was requested, and {window:,} was loaded")
    is_shrunk = bool(checked and delivery == "cut" and window and checked.evidence.sent.high < window)
    if is_shrunk:
        faults.append(f"the server claims a window of {window:,}, and keeps {kept or 0:,}")
    if checked and checked.reply and delivery == "too_long":
        faults.append(f"a prompt that is too long gets a reply and no error: {checked.detail}")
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
        memory_bytes=info.loaded.memory_bytes,
        gpu_share=info.loaded.gpu_share,
        tokens=tokens,
        delivery=delivery,
        overflow=overflow,
        overflow_sent=tokens_sent(overflowed) if overflowed and overflow else None,
        overflow_kept=kept,
        faults=faults,
        fix=_ONE_SLOT if is_shrunk else _fix(info, wanted) if wanted else None,
        simulated=info.simulated,
    )


def _keeps_a_full_window(info: ServerInfo) -> bool:
    """Ollama up to 0.24 cuts a prompt to exactly its window. Later versions may keep about half."""
    return info.cuts_from_start and (0, 1) <= info.version[:2] <= (0, 24)


def _fix(info: ServerInfo, window: int) -> str:
    advertised = info.advertised_tokens
    if advertised and window > advertised:
        return f"stay within the model's own {advertised:,} tokens, or choose a model with a larger window"
    return info.fix_for(window)


class _Texts:
    """Sends guides cut to a number of tokens."""

    def __init__(self, client: Client) -> None:
        self._sender = Sender(client)
        self._usual = open_source(RunSpec()).guide(USUAL_CARDS, 0, 1).text + "\n"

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
