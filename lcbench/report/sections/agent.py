"""What the verdict on an agent adds: the part that failed first, its cause, and when to compact."""

from collections import Counter
from collections.abc import Sequence

from lcbench.analysis.calls import AS_TEXT, MALFORMED, PARTS, Part
from lcbench.analysis.curves import Curve
from lcbench.analysis.grading import Answer
from lcbench.analysis.run import GradedRun
from lcbench.tasks.tool_call import NO_HISTORY

PART_WORDS: dict[Part, str] = {
    "tool": "the choice of tool",
    "argument": "the argument from an earlier result",
    "rule": "the standing rule",
}


def without_history(run: GradedRun, curve: Curve) -> str:
    """The whole verdict, for a model that fails where length can't be the cause."""
    found = curve.assessment
    if found.status(NO_HISTORY) not in ("fails", "unreadable") and not (found.is_guessing and not found.estimate):
        return ""
    if NO_HISTORY not in found.sizes or found.cause in ("output", "unanswered", "window", "cache"):
        return ""
    sample, answers = found.sizes[NO_HISTORY].sample, _answers(run, curve, 0, NO_HISTORY)
    faults = _faults(answers)
    return (
        f"It can't make the call even with no history: it got {sample.correct:,} of {sample.scored:,} right, so it has "
        f"no limit to find. {_tally(answers)} {faults}".strip()
    )


def first_to_fail(run: GradedRun, curve: Curve) -> str:
    found = curve.assessment
    answers = _answers(run, curve, found.estimate or 0, found.shown_at or 0)
    misses = Counter(part for answer in answers for part, is_right in (answer.parts or {}).items() if not is_right)
    first = f"What failed first was {PART_WORDS[misses.most_common(1)[0][0]]}. {_tally(answers)}" if misses else ""
    if found.cause == "window":
        return f"{first} The window is the cause, not the model.".strip()
    if found.accuracy_falls:
        return f"{first} {_faults(answers) or 'The model is the cause, not the window.'}".strip()
    return f"{first if found.cause in ('unknown', 'recall', 'baseline') else ''} {_faults(answers)}".strip()


def compaction_point(curve: Curve) -> str:
    """A share of a poor score is no reason to trust an agent, so a relative target gives none."""
    found = curve.assessment
    tokens = None if found.target.relative else found.tokens(found.confirmed)
    return f"Compact before {tokens:,} tokens." if tokens else ""


def _answers(run: GradedRun, curve: Curve, above: int, up_to: int) -> list[Answer]:
    cells = ((request, request.record.cell) for request in run.graded)
    return [request.answers[0] for request, cell in cells if cell.task == curve.task and above < cell.size <= up_to]


def _tally(answers: Sequence[Answer]) -> str:
    judged = {part: [a.parts[part] for a in answers if a.parts and part in a.parts] for part in PARTS}
    counts = [f"the {part} in {sum(marks):,} of {len(marks):,}" for part, marks in judged.items() if marks]
    return f"It had right {', '.join(counts)}." if counts else ""


def _faults(answers: Sequence[Answer]) -> str:
    """They are named once they make up a fair share of the misses."""
    reasons = Counter(answer.reason for answer in answers if answer.outcome != "correct")
    if 4 * (reasons[AS_TEXT] + reasons[MALFORMED]) <= reasons.total():
        return ""
    return (
        f"{reasons[AS_TEXT]:,} call(s) arrived as text and {reasons[MALFORMED]:,} were malformed, which points to the "
        "chat template or the server's parser."
    )
