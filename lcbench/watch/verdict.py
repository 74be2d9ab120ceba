"""What is kept of a request once it is judged."""

from dataclasses import asdict, dataclass, replace

from lcbench.analysis.delivery import DAMAGED, Delivery, ceilings
from lcbench.common.redaction import redact
from lcbench.ledger.records import Evidence
from lcbench.models.ollama import REQUEST_WINDOW_FIX, SERVER_WINDOW_FIX
from lcbench.watch.losses import Loss, estimated_cut
from lcbench.watch.pending import PendingRequest
from lcbench.watch.rereading import Reading, Reuse

GUESS_MARGIN = 1.5
TEMPLATE_FIX = "use a chat template that writes every part, or move those parts into a user's message"


@dataclass(frozen=True)
class RequestVerdict:
    number: int
    route: str
    model: str
    status: int | None
    delivery: Delivery
    detail: str = ""
    lost: tuple[str, ...] = ()
    sent_tokens: int | None = None
    sent_basis: str | None = None  # as in `Estimate`, or "at least"
    kept_tokens: int | None = None
    reply_tokens: int | None = None
    window_ended_reply: bool = False
    window: int | None = None
    advertised_tokens: int | None = None
    needed_tokens: int | None = None  # room for the prompt and the reply, with a margin for an estimate's error
    cache: Reuse | None = None
    window_fix: str | None = None  # {tokens} stands for its size
    other_fix: str | None = None
    reading: Reading | None = None

    def public(self) -> dict[str, object]:
        """Without the unfinished advice, which the summary completes, and the evidence behind `cache`."""
        return {name: v for name, v in asdict(self).items() if name not in ("window_fix", "other_fix", "reading")}


def bare_verdict(pending: PendingRequest, delivery: Delivery, detail: str) -> RequestVerdict:
    exchange, request = pending.exchange, pending.request
    model = redact(request.model, exchange.secrets)
    return RequestVerdict(exchange.number, request.route, model, exchange.status, delivery, detail)


def verdict_of(pending: PendingRequest, delivery: Delivery, evidence: Evidence | None, detail: str) -> RequestVerdict:
    """`delivery` is that of the prompt as the template wrote it."""
    verdict = bare_verdict(pending, delivery, detail)
    if not pending.request.body:
        return verdict
    verdict = replace(verdict, window=pending.window, advertised_tokens=pending.served.info.advertised_tokens)
    if pending.request.embeds:
        return _of_embedding(pending, verdict)
    verdict = _with_sizes(pending, verdict, evidence)
    loss = _loss(pending, verdict)
    verdict = replace(verdict, lost=loss.parts if loss else (), reading=_reading(pending, verdict, loss))
    if loss and loss.is_estimate:
        verdict = replace(verdict, detail="the place of the cut is an estimate")
    if left_out := pending.left_out or (loss if verdict.delivery == "cut" and not verdict.window_fix else None):
        kept = verdict.kept_tokens or pending.reply.count
        return replace(
            verdict,
            delivery="cut",
            detail="the chat template leaves it out",
            lost=tuple(dict.fromkeys((*left_out.parts, *verdict.lost))),
            sent_tokens=max(pending.request.bounds.tokens, (verdict.sent_tokens or 0) + 1),
            sent_basis="guessed",
            kept_tokens=kept,
            window_fix=verdict.window_fix if loss else None,
            other_fix=TEMPLATE_FIX,
        )
    return verdict


def _with_sizes(pending: PendingRequest, verdict: RequestVerdict, evidence: Evidence | None) -> RequestVerdict:
    request, count, (fewest, most) = pending.request, pending.reply.count, pending.reply.written
    delivery, sent = verdict.delivery, evidence.sent if evidence else request.bounds
    tokens, basis = sent.tokens, str(sent.basis)
    if count and count >= pending.bounds.low and delivery in ("whole", "shifted"):
        tokens, basis = count, "counted"
    elif basis == "guessed":
        tokens = max(tokens, count or 0)
    room = tokens if basis == "counted" else round(tokens * GUESS_MARGIN) if basis == "guessed" else sent.high
    if delivery == "cut" and basis == "guessed" and request.bounds.tokens <= (count or 0):
        basis, room = "at least", sent.high  # the text is denser than the guess, so only its bytes bound it
    # Only a template loses text of a prompt that the server has room for.
    had_room = delivery == "cut" and (pending.served.info.refuses_overflow or sent.high <= (pending.window or 0))
    if delivery in ("cut", "too_long") and not had_room:
        room = max(room, (pending.window or 0) + 1)
    is_kept = delivery == "cut" and evidence and (evidence.full_counts or count in ceilings(pending.window))
    limit = request.reply_limit
    was_ended = delivery == "whole" and 0 < fewest < (limit or pending.room) and tokens + fewest >= pending.room > 0
    return replace(
        verdict,
        sent_tokens=tokens,
        sent_basis=basis,
        kept_tokens=count if is_kept else None,
        reply_tokens=most if pending.reply.done and fewest == most else None,
        window_ended_reply=was_ended and basis == "counted",
        needed_tokens=room + ((limit or max(2 * most, 1024)) if was_ended else most),
        window_fix=None if had_room else _window_fix(pending),
    )


def _loss(pending: PendingRequest, verdict: RequestVerdict) -> Loss | None:
    if verdict.delivery not in DAMAGED:
        return None
    if pending.loss:
        return pending.loss
    if verdict.delivery == "shifted":
        return Loss(("the start of the prompt, while the reply was being written",), lost_start=True)
    if not (pending.served.is_ollama and pending.window and verdict.window_fix):
        return Loss(("a part that this server doesn't show",), lost_start=bool(verdict.window_fix))
    sent = max(verdict.sent_tokens or 0, pending.window + 1)
    return estimated_cut(pending.request, sent, pending.window, verdict.kept_tokens)


def _reading(pending: PendingRequest, verdict: RequestVerdict, loss: Loss | None) -> Reading | None:
    exchange, reply, info = pending.exchange, pending.reply, pending.served.info
    if not (pending.overlap and reply.done and verdict.sent_tokens):
        return None
    sent = verdict.sent_tokens if loss else reply.count or verdict.sent_tokens
    return Reading(
        overlap=pending.overlap,
        sent=sent,
        held=verdict.kept_tokens or min(sent, pending.window or sent),
        cached=reply.cached,
        trusts_zero=info.refuses_overflow,
        is_hosted=info.billing != "free",
        loss=loss,
        read_seconds=reply.read_seconds,
        first_seconds=exchange.first_seconds,
        seconds=None if exchange.had_company else exchange.seconds,
        written=reply.written[1],
    )


def _of_embedding(pending: PendingRequest, verdict: RequestVerdict) -> RequestVerdict:
    count, guess = pending.reply.count, pending.request.bounds.tokens
    if not pending.loss:
        return replace(verdict, sent_tokens=count or guess, sent_basis="counted" if count else "guessed")
    limit = f"{pending.window:,} tokens" if pending.window else "the embedder's limit"
    return replace(
        verdict,
        lost=pending.loss.parts,
        sent_tokens=max(guess, (count or 0) + 1),
        sent_basis="guessed",
        kept_tokens=count,
        other_fix=f"split the texts into chunks of less than {limit}",
    )


def _window_fix(pending: PendingRequest) -> str | None:
    if not pending.served.is_ollama:
        return pending.served.info.window_fix
    if pending.request.is_native:
        return REQUEST_WINDOW_FIX
    # The Modelfile's window wins over the server's default.
    if "num_ctx" in pending.served.info.modelfile.parameters:
        return "set PARAMETER num_ctx {tokens} in the Modelfile, since /v1 ignores num_ctx"
    return f"{SERVER_WINDOW_FIX}, since /v1 ignores num_ctx"
