"""Paired differences in words and tables."""

from collections.abc import Iterator, Mapping, Sequence

from lcbench.analysis.change import PairedInterval, Scoring
from lcbench.analysis.comparison import Difference, RunComparison
from lcbench.analysis.run import GradedRun
from lcbench.ledger.records import CONVERSATION_TASK
from lcbench.report.document import Block, Paragraph, Table, number, percent
from lcbench.report.naming import names_of

_FINDINGS = {"worse": "worse", "better": "better", "unclear": "no clear difference"}
SCORES = {"probability": "probability of the right answer", "right or wrong": "accuracy"}


def difference_blocks(runs: Sequence[GradedRun], compared: Sequence[RunComparison]) -> Iterator[Block]:
    """All sizes together, or the reason why there is no comparison."""
    for comparison in compared:
        if comparison.reason:
            yield Paragraph(f"Not comparable: {comparison.reason}.", _title(runs, comparison))
            continue
        yield difference_table(runs, comparison, by_size=False)
        baseline, place = comparison.places
        if notes := " ".join(_notes(comparison, same_target=runs[place].target == runs[baseline].target)):
            yield Paragraph(notes)


def difference_table(runs: Sequence[GradedRun], comparison: RunComparison, *, by_size: bool) -> Table:
    run = runs[comparison.places[1]]
    subject = "task" if run.has_target else "strategy"
    header = (
        subject,
        run.unit,
        run.clusters,
        "pairs",
        "baseline",
        "this run",
        "difference in points (95%)",
        "finding",
    )
    rows = [_row(found) for found in comparison.differences if (found.cards is not None) == by_size]
    return Table(_title(runs, comparison), header, rows, (subject, "finding"))


def overall_in_words(overall: Mapping[Scoring, PairedInterval]) -> str:
    return ", and ".join(
        f"the {SCORES[scoring]} changed by {100 * found.difference:+z.1f} points "
        f"(95% interval {100 * found.low:+z.1f} to {100 * found.high:+z.1f})"
        for scoring, found in overall.items()
    )


def _title(runs: Sequence[GradedRun], comparison: RunComparison) -> str:
    names, (baseline, place) = names_of(runs), comparison.places
    return f"{names[place]} against {names[baseline]}"


def _row(found: Difference) -> tuple[str, ...]:
    subject = found.task if found.strategy == "full" else f"{found.task} with {found.strategy}"
    if found.task == CONVERSATION_TASK:
        subject = found.strategy
    return (
        subject + (", text lost" if found.series == "damaged" else ""),
        "all" if found.cards is None else number(found.cards),
        number(found.guides),
        number(found.pairs),
        percent(found.baseline_accuracy),
        percent(found.accuracy),
        f"{100 * found.difference:+z.1f} ({100 * found.low:+z.1f} to {100 * found.high:+z.1f})",
        _FINDINGS[found.finding],
    )


def _notes(comparison: RunComparison, *, same_target: bool) -> Iterator[str]:
    first = comparison.differences[0]
    if set(comparison.overall.values()) - {PairedInterval(first.difference, first.low, first.high)}:
        yield f"Over all questions, with no answer counted as wrong, {overall_in_words(comparison.overall)}."
    if comparison.changed:
        yield f"The two differ in: {', '.join(comparison.changed)}."
    if comparison.asked_differently:
        yield "They were asked differently, and wording alone can change a score. Give both the same --reply and --ask."
    if comparison.left_out:
        yield f"{comparison.left_out:,} shared question(s) are not in the table, as one run or both have no score."
    if not same_target:
        yield "Their targets differ, so their effective contexts are not comparable: give the report one --target."
