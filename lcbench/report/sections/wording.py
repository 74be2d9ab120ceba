"""Says when the wording got in the model's way."""

from collections.abc import Iterator

from lcbench.analysis.asking import control_scores, in_words, ways_used
from lcbench.analysis.curves import Curve
from lcbench.analysis.effective import ATTEMPTED
from lcbench.analysis.findings import Findings

# From this share of a size's answerable questions, abstaining is more than the odd honest doubt.
MASS_ABSTENTION, FEWEST_ABSTENTIONS = 0.25, 3


def wording_remarks(run: Findings) -> Iterator[str]:
    scores = control_scores(run)
    if kept := next((score for score in scores[1:] if score.kept), None):
        first = scores[0]
        yield (
            f"Wording mattered: on short guides it scored {kept.correct / kept.asked:.0%} with {in_words(kept)}, and "
            f"{first.correct / first.asked:.0%} with {in_words(first)}. The curve uses the better way."
        )
    if len(ways_used(run)) > 1:
        yield (
            "The strategies were asked differently: the whole guide with all questions together, and retrieval "
            "with one at a time."
        )
    for curve in run.curves:
        if curve.series == "intact":
            yield from _mass_abstention(run, curve)


def _mass_abstention(run: Findings, curve: Curve) -> Iterator[str]:
    by_size: dict[int, list[bool]] = {}
    for request in run.behind(curve):
        by_size.setdefault(request.record.cell.size, []).extend(
            answer.outcome == "abstained"
            for answer in request.answers
            if answer.question.truth is not None
            and answer.question.retrieved is not False
            and answer.outcome in ATTEMPTED
        )
    for cards, marks in sorted(by_size.items()):
        if sum(marks) >= max(FEWEST_ABSTENTIONS, MASS_ABSTENTION * len(marks)):
            invited = run.manifest.asking and run.manifest.asking.reply == "json-or-null"
            advice = (
                "This run's wording offers null, which some models take too readily. --reply auto --fresh doesn't."
                if invited
                else "`lcbench show --wrong` has the replies."
            )
            yield (
                f"At {cards:,} cards it abstained on {sum(marks):,} of {len(marks):,} {curve.subject} questions "
                f"whose answer is in the guide. {advice}"
            )
            return
