"""Adds up the verdicts for each model, and says them in words."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low

from lcbench.analysis.delivery import DAMAGED
from lcbench.common.errors import InputError
from lcbench.common.terminal import one_line
from lcbench.models.windows import window_for
from lcbench.report.load import load_run
from lcbench.watch.request import full_name
from lcbench.watch.rereading import Basis, Cause, Reuse
from lcbench.watch.verdict import RequestVerdict

UNJUDGED = ("unverified", "failed")
BASES: dict[Basis, str] = {
    "counts": "the server's counts",
    "timings": "timings",
    "prompts": "the prompts alone, so at least",
}
# Each cause in words, and its fix.
CAUSES: dict[Cause, tuple[str, str]] = {
    "changed": (
        "the application changed {part}",
        "keep {part} the same from one request to the next, and put what varies at the end of the prompt",
    ),
    "other_request": (
        "another request took the cache",
        "give the server a slot for each conversation (OLLAMA_NUM_PARALLEL, or llama-server's -np and --cache-ram), "
        "or send side requests to another model",
    ),
    "reloaded": (
        "the model was reloaded",
        "send the same num_ctx every time, raise keep_alive, and leave memory for every model that is in use",
    ),
    "cut": ("a cut moved the start", "give the model a window that holds the prompts, or shorten them"),
    "server": (
        "the server did not reuse it",
        "check that the server caches this model's prompts (a sliding window needs llama-server's --swa-full, "
        "and Claude needs cache_control)",
    ),
}


@dataclass(frozen=True)
class Sizes:
    smallest: int
    median: int
    largest: int
    estimated: int  # how many of the sizes are not counts


@dataclass(frozen=True)
class Rereading:
    requests: int
    tokens: int
    seconds: float | None  # None if no request could be timed
    bases: list[Basis]
    # Of the one cause that cost most.
    cause: Cause
    changed_part: str | None
    share: float
    fix: str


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
    replies_ended_by_window: int
    read_again: Rereading | None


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
    needed = max((verdict.needed_tokens or 0 for verdict in sized if verdict.window_fix), default=0)
    num_ctx = window_for(needed, advertised) if needed else None
    cramped = [v for v in sized if (v.delivery in (*DAMAGED, "too_long") or v.window_ended_reply) and v.needed_tokens]
    cramped = [verdict for verdict in cramped if verdict.window_fix or not verdict.other_fix]
    mendable = [v for v in cramped if not 0 < advertised < (v.sent_tokens or 0) + (v.reply_tokens or 0)]
    fixes = {v.window_fix for v in mendable if (v.window or 0) < (num_ctx or 0)} | {v.other_fix for v in verdicts}
    return ModelSummary(
        verdicts[0].model,
        len(verdicts),
        dict(Counter(verdict.delivery for verdict in verdicts)),
        sum(verdict.delivery in DAMAGED for verdict in verdicts) / len(verdicts),
        Sizes(min(sizes), median_low(sizes), max(sizes), estimated) if sizes else None,
        num_ctx,
        len(cramped) - len(mendable),
        sorted(fix.replace("{tokens}", str(num_ctx)) for fix in fixes if fix),
        sum(verdict.window_ended_reply for verdict in verdicts),
        _rereading([verdict.cache for verdict in verdicts if verdict.cache]),
    )


def _rereading(found: list[Reuse]) -> Rereading | None:
    found = [each for each in found if each.cause]
    is_timed = all(each.reread_seconds for each in found)
    costs: dict[tuple[Cause, str | None], float] = defaultdict(float)
    for each in found:
        if each.cause:
            costs[each.cause, each.changed_part] += (is_timed and each.reread_seconds) or each.reread_tokens
    if not costs:
        return None
    cause, part = max(costs, key=costs.__getitem__)
    return Rereading(
        len(found),
        sum(each.reread_tokens for each in found),
        round(sum(each.reread_seconds or 0 for each in found), 2) or None,
        sorted({each.basis for each in found}),
        cause,
        part,
        costs[cause, part] / sum(costs.values()),
        CAUSES[cause][1].format(part=part),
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
    if verdict.window_ended_reply:
        facts.append(f"which ended the reply at {verdict.reply_tokens or 0:,} tokens")
    said = "; ".join(filter(None, (", ".join(facts), verdict.detail)))
    lines = [f"#{verdict.number} {name:<10} {one_line(verdict.model, 80)} {verdict.route}: {said}"]
    if verdict.lost:
        lines.append(f"Lost: {'; '.join(verdict.lost)}.")
    if verdict.cache and verdict.cache.cause:
        lines.append(_reuse_words(verdict.cache, verdict.cache.cause))
    elif verdict.cache and verdict.cache.basis != "prompts":
        lines[0] += f"; {verdict.cache.reused_tokens:,} reused"
    return "\n   ".join(lines)


def _reuse_words(found: Reuse, cause: Cause) -> str:
    why = CAUSES[cause][0].format(part=found.changed_part)
    where = f", after its first {found.changed_offset:,} characters" if found.changed_offset else ", near its start"
    time = f" in {found.reread_seconds:,.1f} s" if found.reread_seconds else ""
    return (
        f"Read again, by {BASES[found.basis]}: {found.reread_tokens:,} tokens{time}, with {found.reused_tokens:,} "
        f"reused, because {why}{where if cause == 'changed' else ''}."
    )


def sentences(
    verdicts: Sequence[RequestVerdict], unjudged_routes: Mapping[str, int], effective: EffectiveContext | None
) -> Iterator[str]:
    for each in summarise(verdicts):
        counts = ", ".join(f"{count:,} {delivery}" for delivery, count in sorted(each.deliveries.items()))
        lost = round(each.lost_share * each.requests)
        verdict = f"{lost:,} of {each.requests:,} request(s) LOST TEXT ({each.lost_share:.0%})"
        if set(each.deliveries) <= set(UNJUDGED):
            verdict = "no request could be judged"
        elif not lost:
            verdict = "no loss was seen, but not all requests could be verified"
            verdict = verdict if unjudged_routes or each.deliveries.keys() & UNJUDGED else "no request lost text"
        yield f"{one_line(each.model, 80) or 'Without a model'}: {verdict}: {counts}."
        if sizes := each.prompt_tokens:
            estimated = f" ({sizes.estimated:,} estimated)" if sizes.estimated else ""
            spread = f"smallest {sizes.smallest:,}, median {sizes.median:,}, largest {sizes.largest:,}"
            yield f"  Prompt tokens{estimated}: {spread}."
        if each.replies_ended_by_window:
            yield f"  The window was full, and so ended {each.replies_ended_by_window:,} of the replies early."
        if each.beyond_model:
            yield f"  {each.beyond_model:,} request(s) exceed the model's largest window, and must be shortened."
        elif each.num_ctx:
            yield f"  A window (num_ctx) of {each.num_ctx:,} holds them with their replies."
        yield from (f"  Fix: {fix}." for fix in each.fixes)
        if again := each.read_again:
            time = f", which cost {again.seconds:,.1f} s" if again.seconds else ""
            bases = " and ".join(BASES[basis].partition(",")[0] for basis in again.bases)
            yield f"  Read again, by {bases}: {again.tokens:,} tokens in {again.requests:,} request(s){time}."
            why = CAUSES[again.cause][0].format(part=again.changed_part)
            yield f"  {again.share:.0%} of that was because {why}. Fix: {again.fix}."
    for route, count in unjudged_routes.items():
        yield f"{count:,} request(s) to {one_line(route, 80)} were passed on unjudged, as watch can't read that route."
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
