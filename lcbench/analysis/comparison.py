"""Paired differences between runs that answered the same questions about the same guides."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

from lcbench.analysis.asking import wording_options
from lcbench.analysis.findings import Findings
from lcbench.analysis.grading import SCORED
from lcbench.ledger.records import Cell
from lcbench.truncation.delivery import DAMAGED

Series = Literal["intact", "damaged"]
# A few guides that happen to agree don't prove that all would, so the spread never starts from nothing:
# it starts from that of a few disagreements, which come in clumps as correlated answers do.
UNSEEN_DISAGREEMENTS = 2.5
CORRELATION = 0.3


@dataclass(frozen=True)
class Difference:
    """The accuracy of a run less that of its baseline, on the questions that both were scored on."""

    task: str
    strategy: str
    series: Series  # damaged: the prompt lost text in one run or both
    cards: int | None  # None: all sizes together
    guides: int
    pairs: int
    baseline_accuracy: float
    accuracy: float
    difference: float
    low: float
    high: float
    finding: Literal["worse", "better", "unclear"]


@dataclass(frozen=True)
class Comparison:
    baseline: str
    run: str
    places: tuple[int, int]  # of the two among the runs given, since folders may share a name
    simulated: bool
    reason: str | None  # why the two can't be compared
    changed: list[str]  # what differs in their set-up
    asked_differently: bool
    left_out: int  # questions that both were asked, and that one or both have no score for
    differences: list[Difference]


class GuidePairs(NamedTuple):
    """The paired answers about one guide."""

    pairs: int
    baseline_correct: int
    correct: int


class _Mark(NamedTuple):
    correct: bool | None
    damaged: bool
    scenario: str | None  # In a conversation this is the cluster. Otherwise the guide is.


class _Pairs(NamedTuple):
    """Questions about one guide that went the same way."""

    cell: Cell
    before: _Mark
    after: _Mark
    questions: int


_Marks = dict[Cell, dict[Hashable, _Mark]]


def comparisons(runs: Sequence[Findings]) -> list[Comparison]:
    """Each later run against the earliest that it can be compared with, or else flagged against the first."""
    if len(runs) < 2:
        return []
    marks = [_marks(run) for run in runs]
    found = []
    for place in range(1, len(runs)):
        tried = (_compare(runs, marks, earlier, place) for earlier in range(place))
        first = next(tried)
        found.append(next((other for other in tried if not other.reason), first) if first.reason else first)
    return found


def paired_interval(guides: Sequence[GuidePairs]) -> tuple[float, float, float]:
    """The difference and its 95% interval. Answers about one guide move together, so the guide is the unit."""
    from scipy.special import stdtrit

    count, pairs = len(guides), sum(guide.pairs for guide in guides)
    difference = sum(guide.correct - guide.baseline_correct for guide in guides) / pairs
    if count < 2:
        return difference, -1.0, 1.0
    spread = sum((guide.correct - guide.baseline_correct - difference * guide.pairs) ** 2 for guide in guides)
    seen = float(stdtrit(count - 1, 0.975)) * math.sqrt(spread * count / (count - 1))
    unseen = 1.96 * math.sqrt(UNSEEN_DISAGREEMENTS * (1 + CORRELATION * (pairs / count - 1)))
    reach = math.hypot(seen, unseen) / pairs
    return difference, max(-1.0, difference - reach), min(1.0, difference + reach)


def _marks(run: Findings) -> _Marks:
    marks: _Marks = {}
    mark = cache(_Mark)  # There are few different ones.
    for request in run.graded:
        of_guide = marks.setdefault(request.record.cell, {})
        damaged = request.delivery in DAMAGED
        for answer in request.answers:
            question = answer.question
            correct = answer.outcome == "correct" if answer.outcome in SCORED else None
            # All counts have the same key, so the request tells them apart.
            key = request.record.request if question.is_count else question.key
            of_guide[key, question.needs, question.truth] = mark(correct, damaged, question.check and question.key)
    return marks


def _shared(earlier: _Marks, later: _Marks) -> Iterator[_Pairs]:
    for cell, marks in earlier.items():
        others = later.get(cell, {})
        for (before, after), questions in Counter(zip(marks.values(), map(others.get, marks), strict=True)).items():
            if after:
                yield _Pairs(cell, before, after, questions)


def _compare(runs: Sequence[Findings], marks: Sequence[_Marks], earlier: int, later: int) -> Comparison:
    baseline, run = runs[earlier], runs[later]
    # The seed and the source decide the guide. What a strategy then sends of it is what is being compared.
    same_guides = baseline.manifest.guide_fingerprint == run.manifest.guide_fingerprint
    shared = list(_shared(marks[earlier], marks[later])) if same_guides else []
    scored = [pairs for pairs in shared if None not in (pairs.before.correct, pairs.after.correct)]
    asked, kept = (sum(pairs.questions for pairs in found) for found in (shared, scored))
    reason = obstacle(baseline, run, asked, kept)
    return Comparison(
        baseline=baseline.name,
        run=run.name,
        places=(earlier, later),
        simulated=baseline.manifest.deployment.simulated or run.manifest.deployment.simulated,
        reason=reason,
        changed=changed_settings(baseline, run),
        asked_differently=wording_options(baseline) != wording_options(run),
        left_out=asked - kept,
        differences=[] if reason else list(_differences(scored)),
    )


def obstacle(baseline: Findings, run: Findings, shared: int, scored: int) -> str | None:
    one, other = baseline.manifest, run.manifest
    if one.deployment.simulated != other.deployment.simulated:
        return "one is simulated and the other measured"
    if one.seed != other.seed:
        return f"their seeds differ ({one.seed} and {other.seed})"
    if not (baseline.graded and run.graded):
        return "one has no finished request"
    if one.identity.get("scenarios") != other.identity.get("scenarios"):
        return "their scenarios differ"
    tasks = {r.record.cell.task for r in baseline.graded} & {r.record.cell.task for r in run.graded}
    for task, option in (("chain", "--hops"), ("ordinal", "--notices"), ("referrers", "--links")):
        if task in tasks and one.decisive.get(option) != other.decisive.get(option):
            return f"their {option} differ, so they were asked different questions"
    if not shared:
        guides = one.identity.get("guide"), other.identity.get("guide")
        if one.guide_fingerprint != other.guide_fingerprint:
            return f"their guides differ ({guides[0]} and {guides[1]})"
        return "they share no question about the same guide, so their sizes, tasks, strategies or --lookups differ"
    return None if scored else "no question was scored in both"


def changed_settings(baseline: Findings, run: Findings) -> list[str]:
    before, after = (
        found.manifest.decisive
        | wording_options(found)
        | {"quantisation": found.manifest.deployment.quantisation, "guide": found.manifest.guide_fingerprint}
        for found in (baseline, run)
    )
    return [name for name in before if name != "--label" and before[name] != after.get(name, before[name])]


def _differences(scored: Sequence[_Pairs]) -> Iterator[Difference]:
    groups: dict[tuple[str, str, Series], list[_Pairs]] = defaultdict(list)
    for pairs in scored:
        series: Series = "damaged" if pairs.before.damaged or pairs.after.damaged else "intact"
        groups[pairs.cell.task, pairs.cell.strategy, series].append(pairs)
    for group, paired in groups.items():
        yield _difference(*group, None, paired)
        for cards in sorted({pairs.cell.size for pairs in paired}):
            yield _difference(*group, cards, [pairs for pairs in paired if pairs.cell.size == cards])


def _difference(task: str, strategy: str, series: Series, cards: int | None, paired: Sequence[_Pairs]) -> Difference:
    clusters: dict[Hashable, list[int]] = defaultdict(lambda: [0, 0, 0])
    for cell, first, second, questions in paired:
        counts = clusters[first.scenario or cell]
        counts[0] += questions
        counts[1] += questions * bool(first.correct)
        counts[2] += questions * bool(second.correct)
    guides = [GuidePairs(*counts) for counts in clusters.values()]
    pairs, before, after = map(sum, zip(*guides, strict=True))
    difference, low, high = paired_interval(guides)
    return Difference(
        task=task,
        strategy=strategy,
        series=series,
        cards=cards,
        guides=len(guides),
        pairs=pairs,
        baseline_accuracy=before / pairs,
        accuracy=after / pairs,
        difference=difference,
        low=low,
        high=high,
        finding="worse" if high < 0 else "better" if low > 0 else "unclear",
    )
