"""Whether Ollama made an embedding from only the start of its text."""

from lcbench.analysis.delivery import Delivery, may_be_cut_when_embedded
from lcbench.models.base import Turn
from lcbench.runner.estimates import PADDING
from lcbench.watch.losses import Loss
from lcbench.watch.pending import PendingRequest
from lcbench.watch.request import EMBED
from lcbench.watch.servers import Probes

END_MARKS = 2  # tokens that an embedder may add to a text
MOST_NAMED = 10


def plainly_whole(pending: PendingRequest) -> bool:
    request, served = pending.request, pending.served
    if not served.is_ollama:
        return served.info.refuses_overflow and not request.allows_cuts
    # The oldest route answers an error where the others cut, but it has not always done so.
    refuses = request.route == EMBED and request.body.get("truncate") is False
    return refuses or not _suspects(pending)


def _suspects(pending: PendingRequest) -> list[Turn]:
    """The texts that may have reached the limit. A byte takes at most one token, and a word at least one."""
    texts, limit = pending.request.messages, pending.probed.embedding_limit
    if not limit:
        window = pending.window or pending.served.info.advertised_tokens or 0
        return [
            each
            for each in texts
            if len(each.text.encode()) + END_MARKS > window or may_be_cut_when_embedded(each.text, pending.served.info)
        ]
    least = [min(len(each.text.split()), limit - END_MARKS) for each in texts]
    # What the other texts leave of the count is the most that one can have had.
    spare = pending.reply.count - sum(least) if pending.reply.count else limit
    return [
        each
        for each, words in zip(texts, least, strict=True)
        if len(each.text.encode()) + END_MARKS > limit and (spare < 0 or words + spare >= limit - END_MARKS)
    ]


async def embedding_delivery(pending: PendingRequest, probes: Probes) -> Delivery:
    """An embedder's real limit is the least of its window and its batch, and no look-up gives the latter."""
    probed, info = pending.probed, pending.served.info
    if probed.embedding_limit is None:
        overlong = [PADDING * ((pending.window or info.advertised_tokens or 0) + 1)]
        if not (await probes.embed(overlong, truncate=False)).error:
            return "unverified"
        probed.embedding_limit = (await probes.embed(overlong, truncate=True)).count or 0
    pending.window = probed.embedding_limit or pending.window
    suspects = _suspects(pending)
    if len(suspects) > 1 and not (await probes.embed([each.text for each in suspects], truncate=False)).error:
        return "whole"
    cut = [each.number for each in suspects if (await probes.embed([each.text], truncate=False)).error]
    if not cut:
        return "whole"
    named = ", ".join(map(str, cut[:MOST_NAMED])) + (f" and {len(cut) - MOST_NAMED} more" * (len(cut) > MOST_NAMED))
    pending.loss = Loss(
        (f"the end of {'chunk' if len(cut) == 1 else 'chunks'} {named} of {len(pending.request.messages)}",)
    )
    return "cut"
