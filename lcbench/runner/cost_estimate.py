"""What a run would send and cost, worked out before anything is generated."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from math import inf

from lcbench.analysis.grading import Graded, grade, judgement_of
from lcbench.analysis.spending import bill_of
from lcbench.common.errors import LcbenchError
from lcbench.ledger.claim import numbered_folders, slug
from lcbench.ledger.folder import RunFolder
from lcbench.ledger.records import Cell, Manifest, Record
from lcbench.ledger.resuming import continued
from lcbench.models.base import SHORTEST_HOSTED_REPLY, Prompt, RequestError, ServerInfo, Usage
from lcbench.models.prices import Price
from lcbench.models.registry import tokens_per_character
from lcbench.runner.budget import is_paid, unknown_price
from lcbench.runner.job import Job
from lcbench.runner.policy import RunState
from lcbench.runner.request import Request, Sent
from lcbench.runner.speed import Speed, Work

# How far the tokens may be from the figure shown, with the provider's count of a sample and without it.
COUNTED_MARGIN, ESTIMATED_MARGIN = 0.03, 0.25
FEWEST_TOKENS_PER_ANSWER = 6
PROBE_TOKENS = 1000


@dataclass(frozen=True)
class CostEstimate:
    model: str
    billing: str
    price: Price | None
    spent_usd: float = 0.0  # by the run that would be resumed, unsettled requests included
    requests: int = 0
    input_tokens: int = 0
    max_output_tokens: int = 0
    low_usd: float | None = None
    high_usd: float | None = None
    high_if_passing_usd: float | None = None  # the high cost if the answers call for no further requests
    seconds: float | None = None  # on the user's own hardware, if an earlier run shows its speed
    estimated: bool = True  # the provider didn't count the tokens

    @property
    def is_paid(self) -> bool:
        return is_paid(self.billing, self.price)


def prices_only(job: Job) -> list[CostEstimate]:
    """For the model under test, then for its helpers."""
    prices = job.prices()
    estimates = [CostEstimate(name, job.info(name).billing, prices.get(name)) for name in job.deployments]
    if all(one.billing == "free" and not one.price for one in estimates) or not (folder := job.earlier_run()):
        return estimates
    bill = bill_of(folder, folder.manifest(), folder.records(), {})
    estimates[0] = replace(estimates[0], spent_usd=bill.spending.at_most)
    # What has answered so far is the best guide to what will.
    return [
        replace(one, billing="metered", price=bill.repriced[one.model] or one.price)
        if one.model in bill.repriced
        else one
        for one in estimates
    ]


def estimate_costs(jobs: Sequence[Job]) -> list[CostEstimate]:
    """For jobs that follow one policy together."""
    estimates = [prices_only(job) for job in jobs]
    counters = [
        {
            name: _Counter(name, job.connections[name].count if name in job.connections else None)
            for name in job.deployments
        }
        for job in jobs
    ]

    def course(*, dearest: bool, lacks_cache: bool = False) -> list[CostEstimate]:
        runs = [_DryRun(*side, dearest) for side in zip(jobs, estimates, counters, strict=True)]
        for run in runs:
            run.lacks_cache = lacks_cache
        for batch in jobs[0].policy.batches(*runs):
            assert isinstance(batch.run, _DryRun)
            for request in chain(*chain(*batch.chains())):
                batch.run.add(request)
        return [estimate for run in runs for estimate in run.estimates.values()]

    usual = course(dearest=False)
    if not any(estimate.price for estimate in usual):
        return usual
    # A search asks more where it finds a cache, and pays more for each request where it doesn't.
    dearest = [course(dearest=True, lacks_cache=lacks) for lacks in (False, True)]
    highs = (max(most.high_usd or 0 for most in courses) for courses in zip(*dearest, strict=True))
    return [
        one if high <= (one.high_usd or 0) else replace(one, high_usd=high, high_if_passing_usd=one.high_usd)
        for one, high in zip(usual, highs, strict=True)
    ]


class _DryRun(RunState):
    """It sends nothing, and adds up what would be sent."""

    is_dry = True

    def __init__(
        self, job: Job, estimates: Sequence[CostEstimate], counters: Mapping[str, "_Counter"], dearest: bool
    ) -> None:
        earlier = job.earlier_run()
        self.manifest = continued(earlier.manifest(), job.manifest()) if earlier else job.manifest()
        self.records = earlier.records() if earlier else {}
        self.is_dearest = dearest
        self.estimates = {
            estimate.model: replace(estimate, low_usd=0.0, high_usd=0.0)
            if estimate.price or estimate.billing == "free"
            else estimate
            for estimate in estimates
        }
        self._job, self._counters = job, counters
        self._probed: set[tuple[str, int]] = set()
        self._sent, self._speed = Sent(), _speed_of(job, self.manifest, self.records.values())
        self._is_ahead = False  # of the answers that are stored

    def graded(self, wanted: Callable[[Cell], bool], *, complete: bool = False) -> list[Graded]:
        records = () if self._is_ahead else self.records.values()
        judged = partial(judgement_of, records=self.records, judge=self.manifest.spec.judge)
        return [grade(record, judged(record.request)) for record in records if record.questions and wanted(record.cell)]

    def measure(self, request: Request) -> int:
        return self._counters[self.manifest.name].tokens(request)

    def embed(self, model: str, texts: Sequence[str]) -> tuple[list[list[float]], int]:
        self.add(Request("", Cell("embed", "", 0, 0), Prompt(" ".join(texts)), [], 0, model=model))
        return [[1.0]] * len(texts), 0

    def add(self, request: Request) -> None:
        name, reused = request.model or self.manifest.name, self._sent.share_of(request)
        info, counter, estimate = self._job.info(name), self._counters[name], self.estimates[name]
        self._sent.add(request)
        self._is_ahead = True
        least, most = _usages(request, reused, info, counter, self._job.deployments[name].spec.max_output)
        if price := estimate.price:
            cached = (least.cache_read or 0) + (least.cache_write or 0) >= price.cache_minimum
            low, high = price.cost(least if cached else Usage(least.input, least.output)), price.at_most(most)
            # A server that can't count and doesn't report its window is probed, with up to two more prompts a size.
            told = info.loaded.window or info.refuses_overflow
            if counter.estimated and not told and (name, request.cell.size) not in self._probed:
                self._probed.add((name, request.cell.size))
                high += 2 * price.at_most(Usage((most.input or 0) + PROBE_TOKENS, SHORTEST_HOSTED_REPLY))
            low, high = round(low + (estimate.low_usd or 0), 10), round(high + (estimate.high_usd or 0), 10)
            estimate = replace(estimate, low_usd=low, high_usd=high)
        if self._speed.is_known and not request.model and counter.tokens(request) <= (info.advertised_tokens or inf):
            work = Work.of(request.cell, reused, len(request.questions))
            estimate = replace(estimate, seconds=(estimate.seconds or 0) + self._speed.seconds(work.terms))
        self.estimates[name] = replace(
            estimate,
            requests=estimate.requests + 1,
            input_tokens=estimate.input_tokens + counter.tokens(request),
            max_output_tokens=estimate.max_output_tokens + (most.output or 0),
            estimated=counter.estimated,
        )


def _speed_of(job: Job, manifest: Manifest, records: Iterable[Record]) -> Speed:
    """Of a local model: from the run that would be resumed, or else from the latest of it on the same material."""
    if manifest.deployment.billing != "free" or manifest.deployment.simulated:
        return Speed()
    speed = Speed(records)
    names = (slug(job.deployment.model, manifest.label, command) for command in (None, "limit"))
    for folder in map(RunFolder, chain(*(numbered_folders(name).values() for name in names))):
        with suppress(LcbenchError):  # A damaged run is no reason to refuse an estimate.
            if not speed.is_known and _is_alike(folder.manifest(), manifest):
                speed = Speed(folder.records().values())
    return speed


def _is_alike(earlier: Manifest, now: Manifest) -> bool:
    """Only a run that counts its requests has recorded which of them could use the cache."""
    same = all(earlier.identity.get(key) == now.identity.get(key) for key in ("guide", "scenarios"))
    return same and earlier.name == now.name and earlier.requests > 0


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


def _usages(
    request: Request, reused: float, info: ServerInfo, counter: _Counter, max_output: int | None
) -> tuple[Usage, Usage]:
    """At best the cache always hits and replies are terse. At worst it never does and they use every token."""
    ratio, prompt = counter.ratio(request), request.prompt
    margin = ESTIMATED_MARGIN if counter.estimated else COUNTED_MARGIN
    fewest, most = (round(ratio * prompt.characters * (1 + sign * margin)) for sign in (-1, 1))
    shared = max(0, fewest - round(ratio * len(prompt.question))) if request.shared else 0
    read = round(reused * shared)
    least = Usage(fewest, FEWEST_TOKENS_PER_ANSWER * len(request.questions), cache_read=read, cache_write=shared - read)
    return least, Usage(most, request.output_allowance(info, max_output), cache_write=shared)


def check_cap(estimates: Iterable[CostEstimate]) -> None:
    for estimate in estimates:
        if estimate.billing != "free" and estimate.price is None:
            raise unknown_price(estimate.model)
