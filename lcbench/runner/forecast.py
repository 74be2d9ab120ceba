"""What a run would send and cost, worked out before anything is generated."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from lcbench.analysis.spending import spending_of
from lcbench.errors import Incomplete, InputError
from lcbench.ledger.claim import resumable
from lcbench.models.base import Deployment, NoCredentials, Prompt, RequestError, Usage
from lcbench.models.prices import Price, find_price, read_prices
from lcbench.models.registry import assumed_deployment, is_local, tokens_per_character
from lcbench.runner.client import connect
from lcbench.runner.experiment import Experiment
from lcbench.runner.manifest import cast_of, manifest_of
from lcbench.runner.request import SHORTEST_HOSTED_REPLY, Request, output_allowance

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
        return self.billing == "metered" or self.price is not None


def quote(name: str, experiment: Experiment, out: Path | None, *, forecast: bool, offline_ok: bool) -> list[Quote]:
    """For the named model, then for its helpers. Without `forecast`, only the prices and what is already spent."""
    settings, cast = experiment.settings, cast_of(name, experiment)
    with ExitStack() as stack:
        links, quotes, deployments = {}, {}, {}
        for model, own, _ in cast:
            try:
                # Asking a local server would load the model, and there is nothing to pay.
                if not is_local(model):
                    links[model] = stack.enter_context(connect(model, own, may_generate=False))
            except (NoCredentials, Incomplete):
                if not offline_ok:
                    raise
            deployments[model] = links[model].deployment if model in links else assumed_deployment(model)
            price = (
                links[model].price if model in links else find_price(model, deployments[model], read_prices(own.prices))
            )
            quotes[model] = Quote(model, deployments[model].billing, price)

        done: set[str] = set()
        asking = None
        if name in links and not settings.fresh:
            manifest = manifest_of(name, experiment, links)
            if folder := resumable(manifest, experiment.folder_name(name), out):
                asking = folder.manifest().asking
                done = {request for request, record in folder.records().items() if record.finished}
                quotes[name] = replace(
                    quotes[name], spent_usd=spending_of(folder.spend.read(), manifest.prices).at_most
                )
        for model in quotes if forecast else ():
            counter = _Counter(model, links[model].count if model in links else None)
            courses = []
            for outline in experiment.outlines(deployments[name], asking):
                groups = ([r for r in group if r.id not in done and (r.model or name) == model] for group in outline)
                courses.append(
                    _forecast(quotes[model], filter(None, groups), deployments[model], counter, settings.max_output)
                )
                if not quotes[model].price:
                    break
            passing = courses[0].high_usd if len(courses) > 1 else None
            quotes[model] = replace(courses[0], high_usd=courses[-1].high_usd, high_if_passing_usd=passing)
        return list(quotes.values())


class _Counter:
    """Has the provider count one prompt of each size, and scales that to the others."""

    def __init__(self, name: str, count: Callable[[Prompt], int | None] | None) -> None:
        self._usual = tokens_per_character(name)
        self._count = count
        self._ratios: dict[int, float] = {}
        self.estimated = False

    def ratio(self, request: Request) -> float:
        if request.cell.size not in self._ratios:
            try:
                count = self._count(request.prompt) if self._count else None
            except RequestError:
                count = None
            self.estimated |= count is None
            self._ratios[request.cell.size] = count / request.prompt.characters if count else self._usual
        return self._ratios[request.cell.size]


def _forecast(
    found: Quote, groups: Iterable[Sequence[Request]], deployment: Deployment, counter: _Counter, max_output: int | None
) -> Quote:
    requests = tokens = output = 0
    low = high = 0.0
    probed: set[int] = set()
    told = deployment.loaded.window or deployment.refuses_overflow
    for group in groups:
        for request, least, most in _usages(group, deployment, counter, max_output):
            requests += 1
            tokens += round(counter.ratio(request) * request.prompt.characters)
            output += most.output or 0
            if found.price:
                cached = (least.cache_read or least.cache_write or 0) >= found.price.cache_minimum
                low += found.price.cost(least if cached else Usage(least.input, least.output))
                high += found.price.at_most(most)
                # A server that neither counts nor tells its window is probed, with up to two more prompts a size.
                if counter.estimated and not told and request.cell.size not in probed:
                    probed.add(request.cell.size)
                    high += 2 * found.price.at_most(Usage((most.input or 0) + PROBE_TOKENS, SHORTEST_HOSTED_REPLY))
    known = found.price is not None or deployment.billing == "free"
    return replace(
        found,
        requests=requests,
        input_tokens=tokens,
        max_output_tokens=output,
        low_usd=round(low, 8) if known else None,
        high_usd=round(high, 8) if known else None,
        estimated=counter.estimated,
    )


def _usages(
    group: Sequence[Request], deployment: Deployment, counter: _Counter, max_output: int | None
) -> Iterator[tuple[Request, Usage, Usage]]:
    """At best the cache always hits and replies are terse. At worst it never does and they use every token."""
    for place, request in enumerate(group):
        ratio, prompt = counter.ratio(request), request.prompt
        margin = ESTIMATED_MARGIN if counter.estimated else COUNTED_MARGIN
        fewest, most = (round(ratio * prompt.characters * (1 + sign * margin)) for sign in (-1, 1))
        shared = max(0, fewest - round(ratio * len(prompt.question))) if len(group) > 1 else 0
        terse = FEWEST_TOKENS_PER_ANSWER * len(request.questions)
        least = Usage(fewest, terse, cache_read=shared) if place else Usage(fewest, terse, cache_write=shared)
        yield request, least, Usage(most, output_allowance(request, deployment, max_output), cache_write=shared)


def check_cap(quotes: Iterable[Quote]) -> None:
    for found in quotes:
        if found.billing != "free" and found.price is None:
            raise InputError(
                f"--max-cost can't be kept, because the price of {found.model} is unknown. "
                "Give it in a --prices file, or use --yes without a cap."
            )
