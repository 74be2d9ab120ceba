"""`summary.json` and `answers.csv`, as data."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from lcbench.analysis.calls import PARTS
from lcbench.analysis.comparison import comparisons
from lcbench.analysis.curves import Curve
from lcbench.analysis.delivery import tokens_sent
from lcbench.analysis.run import GradedRun
from lcbench.analysis.wording import pilot_scores
from lcbench.conversation.run import ConversationRun
from lcbench.ledger.records import OUTPUT_FORMAT
from lcbench.report.sections.conversation import conversation_summary
from lcbench.report.sections.remarks import remarks
from lcbench.report.sections.verdict import short_verdict, verdict
from lcbench.stats import Fit

if TYPE_CHECKING:
    import pandas as pd

# Each column of the answers table, with its pandas type.
COLUMNS = {
    "run": "object",
    "label": "object",
    "model": "object",
    "task": "object",
    "strategy": "object",
    "cards": "int64",
    "trial": "int64",
    "request": "object",
    "key": "object",
    "depth": "float64",
    "truth": "object",
    "read": "object",
    "outcome": "object",
    "delivery": "object",
    "prompt_tokens": "Int64",
    "tokens_sent": "int64",
    "window": "Int64",
    "seconds": "float64",
    "error": "float64",
    "confused_with": "object",
    "lost": "boolean",
    "retrieved": "boolean",
    "reason": "object",
    "source": "object",
    "lucky": "boolean",
    "cause": "object",
    "judge": "object",
    "first_token_seconds": "float64",
    "cold": "boolean",
    "missed": "object",
    "added": "object",
    **{f"right_{part}": "boolean" for part in PARTS},
    "category": "object",
    "f1": "float64",
}


def summary_of(runs: Sequence[GradedRun]) -> dict[str, Any]:
    costs = [run.spending.usd for run in runs]
    return {
        "format": OUTPUT_FORMAT,
        "cost_usd": None if None in costs else round(sum(cost or 0.0 for cost in costs), 10),
        "unsettled_usd": round(sum(run.spending.unsettled_usd for run in runs), 10),
        "curves": [_curve(run, curve) for run in runs for curve in run.curves],
        "comparisons": [asdict(pair) for pair in comparisons(runs)],
        "runs": [_about(run) for run in runs],
    }


def _curve(run: GradedRun, curve: Curve) -> dict[str, Any]:
    found, fit = curve.assessment, curve.assessment.crossing
    answered = any(size.answered for size in found.sizes.values())
    effective = {
        "cards": found.estimate,
        "tokens": found.tokens(found.estimate),
        "confirmed": bool(found.confirmed) and found.confirmed == found.estimate,
        "limited_by": found.cause,
        "confirmed_cards": found.confirmed,
        "confirmed_tokens": found.tokens(found.confirmed),
        "more_trials": found.more_trials if curve.settled is None else None,
        "next_cards": found.next_cards,
        "within_noise": found.within_noise,
    }
    return {name: value for name, value in vars(curve).items() if name != "assessment"} | {
        "points": list(map(asdict, curve.points)),
        "gaps": list(map(asdict, curve.gaps)),
        "middle_dip": curve.middle_dip and asdict(curve.middle_dip),
        "target": curve.target,
        "relative_target": found.target.value if found.target.relative and found.sizes else None,
        "effective": effective if found.cause and (found.cause != "unanswered" or answered) else None,
        "crossing": fit and {"cards": round(fit.size), "low": round(fit.low), "high": round(fit.high)},
        "fitted": curve.fit and [_fitted(curve.fit, sample.size) for sample in found.samples],
        "verdict": " ".join(verdict(run, curve)) if found.sizes else None,
    }


def _fitted(fit: Fit, cards: int) -> dict[str, float]:
    band = fit.accuracy(cards)
    return {"cards": cards, "accuracy": round(band.value, 4), "low": round(band.low, 4), "high": round(band.high, 4)}


def _about(run: GradedRun) -> dict[str, Any]:
    prompt_format = run.manifest.prompt_format
    return {
        "run": run.name,
        "finding": short_verdict(run),
        "relative_target" if run.target.relative else "target": run.target.value,
        "model_versions": run.model_versions,
        "providers": run.providers,
        "cost_usd": run.spending.usd,
        "cost_by_kind_usd": run.spending.parts,
        "unsettled_usd": run.spending.unsettled_usd,
        "remarks": remarks(run),
        "asking": prompt_format
        and {"reply": prompt_format.reply, "ask": prompt_format.ask, "control": list(map(asdict, pilot_scores(run)))},
        **(conversation_summary(run) if isinstance(run, ConversationRun) else {}),
    }


def answers_of(runs: Sequence[GradedRun]) -> "pd.DataFrame":
    import pandas as pd

    rows = [row for run in runs for row in answer_rows(run)]
    return pd.DataFrame(rows, columns=list(COLUMNS), dtype="object").astype(COLUMNS)


def answer_rows(run: GradedRun) -> Iterator[tuple[object, ...]]:
    """In the order of `COLUMNS`."""
    deployment = (run.name, run.manifest.label, run.manifest.model)
    source = "SIMULATED" if run.manifest.deployment.simulated else "measured"
    for request in run.graded:
        record, cell = request.record, request.record.cell
        place = (*deployment, cell.task, cell.strategy, cell.size, cell.trial, record.request)
        count, seconds = (record.reply.usage.input, record.seconds) if record.reply else (None, None)
        arrival = (request.delivery, count, tokens_sent(record), record.evidence.window, seconds)
        timing = (record.reply.first_token_seconds, request.is_cold) if record.reply else (None, None)
        for answer in request.answers:
            question = answer.question
            result = (question.key, question.depth, question.truth, answer.read, answer.outcome)
            notes = (answer.error, answer.confused_with, answer.lost, question.retrieved, answer.reason, source)
            verdicts = (answer.lucky, answer.cause, answer.judge)
            parts = map((answer.parts or {}).get, PARTS)
            words = (question.check.kind if question.check and question.rubric else None, answer.f1)
            yield (*place, *result, *arrival, *notes, *verdicts, *timing, answer.missed, answer.added, *parts, *words)
