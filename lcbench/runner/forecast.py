"""What a run would send and cost, worked out before anything is generated."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from lcbench.analysis.spending import bill_of
from lcbench.models.base import SHORTEST_HOSTED_REPLY, Prompt, RequestError, ServerInfo, Usage
from lcbench.models.prices import Price
from lcbench.models.registry import tokens_per_character
from lcbench.runner.budget import is_paid, unknown_price
from lcbench.runner.experiment import Outlook
from lcbench.runner.job import Job
from lcbench.runner.request import Request

# How far the tokens may be from the figure shown, with the provider's count of a sample and without it.
COUNTED_MARGIN, ESTIMATED_MARGIN = 0.03, 0.25
FEWEST_TOKENS_PER_ANSWER = 6
PROBE_TOKENS = 1000


@dataclass(frozen=True)
class Quote:
    model: str
    billing: str
    price: Price | None
    spent_usd: float = 0.0  # by the run that would be resumed, unsettled requests included
    requests: int = 0
    input_tokens: int = 0
    max_output_tokens: int = 0
    low_usd: float | None = None
    high_usd: float | None = None
    high_if_passing_usd: float | None = None  # the high cost if the control keeps its first way of asking
    estimated: bool = True  # the provider didn't count the tokens

    @property
    def is_paid(self) -> bool:
        return is_paid(self.billing, self.price)


def prices_only(job: Job) -> list[Quote]:
    """For the model under test, then for its helpers."""
    prices = job.prices()
    quotes = [Quote(name, job.info(name).billing, prices.get(name)) for name in job.cast]
    if all(one.billing == "free" and not one.price for one in quotes) or not (folder := job.earlier_run()):
        return quotes
    bill = bill_of(folder, folder.manifest(), folder.records(), {})
    quotes[0] = replace(quotes[0], spent_usd=bill.spending.at_most)
    # What has answered so far is the best guide to what will.
    return [
        replace(one, billing="metered", price=bill.repriced[one.model] or one.price)
        if one.model in bill.repriced
        else one
        for one in quotes
    ]


def forecast(job: Job) -> list[Quote]:
    quotes, main = prices_only(job), job.deployment.name
    done: set[str] = set()
    manifest = None
    if folder := job.earlier_run():
        records, manifest = folder.records(), folder.manifest()
        done = {name for name, record in records.items() if record.finished}

    counters = {
        name: _Counter(name, job.connections[name].count if name in job.connections else None) for name in job.cast
    }

    def filled_in(quote: Quote) -> Quote:
        name, counter = quote.model, counters[quote.model]
        outlines = job.experiment.outlines(Outlook(job.info(main), manifest, counters[main].tokens))
        courses = []
        for outline in outlines if quote.price else outlines[:1]:
            groups = ([r for r in group if r.id not in done and (r.model or main) == name] for group in outline)
            courses.append(
                _add_up(quote, filter(None, groups), job.info(name), counter, job.cast[name].settings.max_output)
            )
        passing = courses[0].high_usd if len(courses) > 1 else None
        return replace(courses[0], high_usd=courses[-1].high_usd, high_if_passing_usd=passing)

    return list(map(filled_in, quotes))


class _Counter:
    """Has the provider count one prompt of each size, and scales that to the others."""

    def __init__(self, name: str, count: Callable[[Prompt], int | None] | None) -> None:
        self._usual = tokens_per_character(name)
        self._count = count
        self._ratios: dict[int, float] = {}
        self.estimated = False

    def tokens(self, request: Request) -> int:
        return round(self.ratio(request) * request.prompt.characters)

    def ratio(self, request: Request) -> float:
        if request.cell.size not in self._ratios:
            try:
                count = self._count(request.prompt) if self._count else None
            except RequestError:
                count = None
            self.estimated |= count is None
            self._ratios[request.cell.size] = count / request.prompt.characters if count else self._usual
        return self._ratios[request.cell.size]


def _add_up(
    quote: Quote, groups: Iterable[Sequence[Request]], info: ServerInfo, counter: _Counter, max_output: int | None
) -> Quote:
    requests = tokens = output = 0
    low = high = 0.0
    probed: set[int] = set()
    told = info.loaded.window or info.refuses_overflow
    for group in groups:
        for request, least, most in _usages(group, info, counter, max_output):
            requests += 1
            tokens += counter.tokens(request)
            output += most.output or 0
            if quote.price:
                cached = (least.cache_read or least.cache_write or 0) >= quote.price.cache_minimum
                low += quote.price.cost(least if cached else Usage(least.input, least.output))
                high += quote.price.at_most(most)
                # A server that can't count and doesn't report its window is probed, with up to two more prompts a size.
                if counter.estimated and not told and request.cell.size not in probed:
                    probed.add(request.cell.size)
                    high += 2 * quote.price.at_most(Usage((most.input or 0) + PROBE_TOKENS, SHORTEST_HOSTED_REPLY))
    known = quote.price is not None or quote.billing == "free"
    return replace(
        quote,
        requests=requests,
        input_tokens=tokens,
        max_output_tokens=output,
        low_usd=round(low, 8) if known else None,
        high_usd=round(high, 8) if known else None,
        estimated=counter.estimated,
    )


def _usages(
    group: Sequence[Request], info: ServerInfo, counter: _Counter, max_output: int | None
) -> Iterator[tuple[Request, Usage, Usage]]:
    """At best the cache always hits and replies are terse. At worst it never does and they use every token."""
    for place, request in enumerate(group):
        ratio, prompt = counter.ratio(request), request.prompt
        margin = ESTIMATED_MARGIN if counter.estimated else COUNTED_MARGIN
        fewest, most = (round(ratio * prompt.characters * (1 + sign * margin)) for sign in (-1, 1))
        shared = max(0, fewest - round(ratio * len(prompt.question))) if len(group) > 1 else 0
        terse = FEWEST_TOKENS_PER_ANSWER * len(request.questions)
        least = Usage(fewest, terse, cache_read=shared) if place else Usage(fewest, terse, cache_write=shared)
        yield request, least, Usage(most, request.output_allowance(info, max_output), cache_write=shared)


def check_cap(quotes: Iterable[Quote]) -> None:
    for quote in quotes:
        if quote.billing != "free" and quote.price is None:
            raise unknown_price(quote.model)
