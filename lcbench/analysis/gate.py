"""`--require-cards` and `--require-tokens`: pass only on a confirmed result, and fail only on a clear one."""

import math
from collections.abc import Iterator, Sequence

from lcbench.analysis.curves import Curve
from lcbench.analysis.effective import ATTEMPTED
from lcbench.analysis.findings import Findings
from lcbench.analysis.points import asked_apart, clustered, tallies
from lcbench.errors import CheckFailed, Incomplete, InputError, LcbenchError
from lcbench.stats import interval
from lcbench.terminal import note


def enforce(runs: Sequence[Findings], cards: int | None, tokens: int | None) -> None:
    """Raises `CheckFailed` if a requirement is missed, and `Incomplete` if the evidence can't tell yet."""
    for unit, size in (("cards", cards), ("tokens", tokens)):
        if size is None:
            continue
        problems = [problem for run in runs for problem in _problems(run, unit, size)]
        if problems:
            raise min(problems, key=lambda problem: problem.exit_status)
        curves = (curve for run in runs for curve in run.curves if curve.series == "intact")
        left_out = {curve.subject for curve in curves if not _can_confirm(curve)}
        but = f" Not checked, for too few answers: {', '.join(sorted(left_out))}." if left_out else ""
        note(f"--require-{unit} {size} is met.{but}")


def _can_confirm(curve: Curve) -> bool:
    return curve.effective is not None and not curve.is_thin


def _problems(run: Findings, unit: str, size: int) -> Iterator[LcbenchError]:
    if run.is_conversation:
        raise InputError(f"{run.name} compares conversations, and has no size to require. Give a sweep or a limit.")
    curves = [curve for curve in run.curves if curve.series == "intact"]
    silent = any(not (curve.effective or any(point.scored for point in curve.points)) for curve in curves)
    if silent or not any(map(_can_confirm, curves)):
        yield Incomplete(f"--require-{unit} {size} is undecided: {run.title} has too few answers. Add --trials.")
    for curve in curves:
        if (getattr(curve.effective, f"confirmed_{unit}", None) or 0) >= size:
            continue
        who = f"{run.title} on {curve.subject}"
        if cause := _refutation(run, curve, unit, size):
            yield CheckFailed(f"--require-{unit} {size} is missed by {who}: {cause}.")
        elif _can_confirm(curve):  # a task with too few answers, as `count` has by default, can only fail clearly
            advice = _advice(run, curve, unit, size)
            yield Incomplete(f"--require-{unit} {size} is undecided for {who}: it is not confirmed. {advice}.")


def _advice(run: Findings, curve: Curve, unit: str, size: int) -> str:
    if curve.target == 1:
        return "No number of trials confirms 100%, so lower --target"
    if run.manifest.settings.get("command") == "limit":
        return f"`lcbench limit --require-{unit} {size}` spends trials on it, up to --max-cards"
    if any(size <= getattr(point, unit) <= 1.25 * size for point in curve.points):
        return "Add --trials"
    if unit == "tokens" and run.manifest.settings.get("tokens"):
        return f"A prompt is up to a tenth shorter than its size, so add {math.ceil(size / 0.9)} to --tokens"
    return f"Add a size of {size:,} {unit} to --cards"


def _refutation(run: Findings, curve: Curve, unit: str, size: int) -> str | None:
    """Why the required size surely fails. A failure at a smaller size counts, since larger guides are no easier."""
    effective = curve.effective
    own = [other for other in run.curves if (other.task, other.strategy) == (curve.task, curve.strategy)]
    points = [point for other in own for point in (*other.points, *other.gaps)]
    # Tokens vary between guides, so a requirement in tokens is judged at the first size that reaches it.
    reach = size if unit == "cards" else min((p.cards for p in points if size <= p.tokens <= 1.1 * size), default=0)
    within = {point.cards for point in points if getattr(point, unit) <= size or point.cards <= reach}
    limit, at, passed = (effective.limited_by, effective.next_cards, effective.cards) if effective else (None,) * 3
    if limit in ("window", "memory") and at in within:
        return f"the {limit} runs out at {at:,} cards"
    if limit == "baseline" and curve.relative_target:
        return "it can't be told from guessing on short guides"
    requests = list(run.behind(curve))
    failing = [cards for cards in sorted(within) if cards > (passed or 0)]
    for start, first in enumerate(failing):
        pooled = [
            tally
            for cards in failing[start:]
            for tally in tallies(clustered(r for r in requests if r.record.cell.size == cards), ATTEMPTED)
        ]
        if pooled and interval(pooled, asked_apart(requests))[1] < (curve.target or 0):
            return f"from {first:,} cards, accuracy is clearly under the target of {curve.target_in_words}"
    return None
