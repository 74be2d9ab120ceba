"""Adds up the verdicts for each model, and says them in words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low

from lcbench.analysis.delivery import DAMAGED
from lcbench.common.errors import InputError
from lcbench.common.terminal import one_line
from lcbench.models.windows import window_for
from lcbench.report.load import load_run
from lcbench.watch.checker import RequestVerdict
from lcbench.watch.messages import full_name


@dataclass(frozen=True)
class Sizes:
    smallest: int
    median: int
    largest: int
    estimated: int  # how many of the sizes are not counts


@dataclass(frozen=True)
class ModelSummary:
    model: str
    requests: int
    deliveries: dict[str, int]
    lost_share: float
    prompt_tokens: Sizes | None
    num_ctx: int | None  # a window that holds every request, or else the model's largest
    beyond_model: int  # the requests that no window of this model holds
    fixes: list[str]


@dataclass(frozen=True)
class EffectiveContext:
    run: str
    model: str
    task: str
    tokens: int
    confirmed: bool
    limited_by: str

    def prompts_in(self, verdicts: Sequence[RequestVerdict]) -> list[int]:
        """The sizes of this model's prompts. Its effective context says nothing of another's."""
        return [v.sent_tokens for v in verdicts if v.sent_tokens and full_name(v.model) == full_name(self.model)]

    def longer_in(self, verdicts: Sequence[RequestVerdict]) -> int:
        return sum(size > self.tokens for size in self.prompts_in(verdicts))


def read_effective_context(folder: Path) -> EffectiveContext:
    run = load_run(folder)
    curves = [curve for curve in run.assessed if curve.strategy == "full"]
    # If lookups fail at every size, the result of another task would hide that.
    for curve in [curve for curve in curves if curve.task == "lookup"] or curves:
        found, model = curve.assessment, run.manifest.deployment.model
        if found.cause and (tokens := found.tokens(found.confirmed or found.estimate)):
            return EffectiveContext(str(folder), model, curve.task, tokens, bool(found.confirmed), found.cause)
    raise InputError(
        f"{folder} shows no effective context. Give --run a finished `lcbench sweep` or `limit` that does."
    )


def summarise(verdicts: Sequence[RequestVerdict]) -> list[ModelSummary]:
    by_model: dict[str, list[RequestVerdict]] = {}
    for verdict in verdicts:
        by_model.setdefault(full_name(verdict.model), []).append(verdict)
    return list(map(_summary, by_model.values()))


def _summary(verdicts: list[RequestVerdict]) -> ModelSummary:
    sized = [verdict for verdict in verdicts if verdict.sent_tokens and verdict.delivery != "failed"]
    sizes = [verdict.sent_tokens or 0 for verdict in sized]
    estimated = sum(verdict.sent_basis != "counted" for verdict in sized)
    advertised = max(verdict.advertised_tokens or 0 for verdict in verdicts)
    needed = max((verdict.needed_tokens or 0 for verdict in sized if verdict.fix), default=0)
    num_ctx = window_for(needed, advertised) if needed else None
    cramped = [verdict for verdict in sized if verdict.delivery in (*DAMAGED, "too_long")]
    mendable = [v for v in cramped if not 0 < advertised < (v.sent_tokens or 0) + (v.reply_tokens or 0)]
    fixes = {v.fix.replace("{tokens}", str(num_ctx)) for v in mendable if v.fix and (v.window or 0) < (num_ctx or 0)}
    return ModelSummary(
        verdicts[0].model,
        len(verdicts),
        dict(Counter(verdict.delivery for verdict in verdicts)),
        sum(verdict.delivery in DAMAGED for verdict in verdicts) / len(verdicts),
        Sizes(min(sizes), median_low(sizes), max(sizes), estimated) if sizes else None,
        num_ctx,
        len(cramped) - len(mendable),
        sorted(fixes),
    )


def live_line(verdict: RequestVerdict) -> str:
    facts = []
    if verdict.sent_tokens:
        how = {"counted": "", "at least": "at least "}.get(verdict.sent_basis or "", "about ")
        facts.append(f"{how}{verdict.sent_tokens:,} tokens sent")
    if verdict.kept_tokens:
        facts.append(f"{verdict.kept_tokens:,} kept")
    if verdict.delivery == "shifted" and verdict.reply_tokens:
        facts.append(f"{verdict.reply_tokens:,} written")
    if verdict.window:
        facts.append(f"window {verdict.window:,}")
    name = verdict.delivery.upper() if verdict.delivery in DAMAGED else verdict.delivery
    said = "; ".join(filter(None, (", ".join(facts), verdict.detail)))
    return f"#{verdict.number} {name:<10} {one_line(verdict.model, 80)} {verdict.route}: {said}"


def sentences(verdicts: Sequence[RequestVerdict], effective: EffectiveContext | None) -> Iterator[str]:
    if not verdicts:
        yield "No chat or generate request came through. Check that the application uses the address of watch."
    for each in summarise(verdicts):
        counts = ", ".join(f"{count:,} {delivery}" for delivery, count in sorted(each.deliveries.items()))
        lost = round(each.lost_share * each.requests)
        verdict = f"{lost:,} of {each.requests:,} request(s) LOST TEXT ({each.lost_share:.0%})"
        if set(each.deliveries) == {"failed"}:
            verdict = "no request could be judged"
        elif not lost:
            verdict = "no loss was seen, but not all requests could be verified"
            verdict = verdict if "unverified" in each.deliveries else "no request lost text"
        yield f"{one_line(each.model, 80) or 'Without a model'}: {verdict}: {counts}."
        if sizes := each.prompt_tokens:
            estimated = f" ({sizes.estimated:,} estimated)" if sizes.estimated else ""
            spread = f"smallest {sizes.smallest:,}, median {sizes.median:,}, largest {sizes.largest:,}"
            yield f"  Prompt tokens{estimated}: {spread}."
        if each.beyond_model:
            yield f"  {each.beyond_model:,} request(s) exceed the model's largest window, and must be shortened."
        elif each.num_ctx:
            yield f"  A window (num_ctx) of {each.num_ctx:,} holds them with their replies."
        yield from (f"  Fix: {fix}." for fix in each.fixes)
    if effective:
        yield _against(effective, verdicts)


def _against(effective: EffectiveContext, verdicts: Sequence[RequestVerdict]) -> str:
    model, prompts = one_line(effective.model, 80), len(effective.prompts_in(verdicts))
    if not prompts:
        return f"{effective.run} measured {model}, and no request was for that model."
    limit = "" if effective.limited_by == "recall" else " That run didn't show recall failing, so it may be larger."
    return (
        f"{effective.longer_in(verdicts):,} of {prompts:,} prompt(s) to {model} were longer than its effective context "
        f"of {effective.tokens:,} tokens ({effective.task}, {'confirmed' if effective.confirmed else 'an estimate'}, "
        f"from {effective.run}).{limit}"
    )
