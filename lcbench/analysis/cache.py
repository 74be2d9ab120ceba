"""What the server's cache did: whether it makes a further question cheap, and what a cold reading would have taken."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace

from lcbench.analysis.delivery import INTACT, delivery_of, tokens_sent
from lcbench.analysis.grading import Graded
from lcbench.ledger.records import Manifest, Record

# A further question is cheap if it takes under this share of the time of the request before it, or these seconds.
WARM_SHARE, QUICK_SECONDS = 0.6, 0.25
# Caches can fail only past some length, so the longest prompts decide.
LONGEST_JUDGED = 5


def has_cache(records: Iterable[Record], manifest: Manifest) -> bool | None:
    """Whether a question about a guide that was just read is cheap. None until these records, in order, show it."""
    if manifest.deployment.is_function:
        return False
    judged = [(record.prompt.context_characters, cheap) for record, cheap in _judged(records, manifest)]
    longest = [cheap for _, cheap in sorted(judged, key=lambda pair: pair[0])[-LONGEST_JUDGED:]]
    return 2 * sum(longest) >= len(longest) if longest else None


def _judged(records: Iterable[Record], manifest: Manifest) -> Iterator[tuple[Record, bool]]:
    """The warm requests that show whether they were cheap."""
    first: dict[str | None, Record] = {}
    for record in records:
        if record.prompt.shared and delivery_of(record) in INTACT:
            if record.reused < 1:
                first[record.prompt.shared] = record
            elif (cheap := _was_cheap(record, first.get(record.prompt.shared), manifest)) is not None:
                yield record, cheap


def _was_cheap(warm: Record, first: Record | None, manifest: Manifest) -> bool | None:
    assert warm.reply
    context, question = warm.prompt.context_characters, len(warm.prompt.question)
    tokens, price = tokens_sent(warm) * context / (context + question), manifest.prices.get(manifest.name)
    # What a paid service doesn't report as cached is billed in full, however quick it was.
    if manifest.deployment.billing == "metered":
        is_cacheable = tokens > 1.2 * (price.cache_minimum if price else 4096)
        return 2 * (warm.reply.usage.cache_read or 0) > tokens if is_cacheable else None
    if 2 * (warm.reply.usage.cache_read or 0) > tokens:
        return True
    if warm.reply.usage.cache_read is not None:
        return False
    # The first request must have had far more to read than the question, or a cache would not show.
    if first is None or (1 - first.reused) * context < 2 * question:
        return None
    return _reading(warm) < max(QUICK_SECONDS * (warm.reply.read_seconds is None), WARM_SHARE * _reading(first))


def _reading(record: Record) -> float:
    assert record.reply
    return next(
        t for t in (record.reply.read_seconds, record.reply.first_token_seconds, record.seconds) if t is not None
    )


def with_readings(requests: Sequence[Graded], manifest: Manifest) -> Iterator[Graded]:
    """Marks, in the order of the ledger, the first request to hold each context, and adds up a guide's reading."""
    judged = {warm.prompt.shared: cheap for warm, cheap in _judged((one.record for one in requests), manifest)}
    # What held at every size is taken to hold at the sizes that had no warm request.
    usual = next(iter(judged.values())) if len(set(judged.values())) == 1 else None
    seen: set[Hashable] = set()
    windows: dict[Hashable, int | None] = {}
    spent: dict[Hashable, float | None] = {}  # on reading each guide, as far as the server holds it
    for request in requests:
        record, prompt = request.record, request.record.prompt
        shared, guide = (prompt.context, prompt.history), (record.cell.guide, record.cell.strategy)
        if not record.reply:
            yield request
            continue
        if record.reused == 1 or (any(shared) and shared in seen):
            if shared not in seen:  # It went back to a shorter size, and the time to read that far is not known.
                spent[guide] = None
            yield replace(request, first_read=False)
            continue
        seen.add(shared)
        if (counted := record.reply.usage.cache_read) is not None:
            cached: bool | None = 2 * counted > (record.reused or 1) * (record.reply.usage.input or 0)
        elif record.reused:
            cached = judged.get(prompt.shared, usual)
        else:  # A resumed run doesn't know what the server still holds, unless a new window has emptied it.
            cached = None if record.cell.is_prefix and windows.get(guide, 0) == record.evidence.window else False
        windows[guide] = record.evidence.window
        earlier = 0.0 if cached is False else spent.get(guide) if cached and record.reused else None
        new = (1 - record.reused * bool(cached)) * prompt.context_characters
        # Only the server's own timings can be added up. The client's would count the network once for each size.
        own = record.reply.read_seconds
        spent[guide] = None if own is None or earlier is None else earlier + own * new / (new + len(prompt.question))
        yield replace(request, earlier_seconds=earlier) if earlier != 0 else request
