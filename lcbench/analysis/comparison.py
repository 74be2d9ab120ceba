"""Paired differences between runs that answered the same questions about the same guides."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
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
    cell: Cell
    correct: bool | None
    damaged: bool
    cluster: Hashable  # its guide, or its scenario in a conversation


_Pair = tuple[_Mark, _Mark]
_Marks = dict[Hashable, _Mark]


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
    for request in run.graded:
        cell = request.record.cell
        # The seed and the source decide the guide. What a strategy then sends of it is what is being compared.
        place = (run.manifest.guide_fingerprint, cell)
        damaged = request.delivery in DAMAGED
        for answer in request.answers:
            correct = answer.outcome == "correct" if answer.outcome in SCORED else None
            cluster = answer.question.key if answer.question.check else cell
            # All counts have the same key, so the request tells them apart.
            key = request.record.request if answer.question.is_count else (answer.question.key, answer.question.needs)
            marks[place, key, answer.question.truth] = _Mark(cell, correct, damaged, cluster)
    return marks


def _compare(runs: Sequence[Findings], marks: Sequence[_Marks], earlier: int, later: int) -> Comparison:
    baseline, run = runs[earlier], runs[later]
    shared = [(before, after) for key, before in marks[earlier].items() if (after := marks[later].get(key))]
    scored = [(before, after) for before, after in shared if None not in (before.correct, after.correct)]
    reason = obstacle(baseline, run, len(shared), len(scored))
    return Comparison(
        baseline=baseline.name,
        run=run.name,
        places=(earlier, later),
        simulated=baseline.manifest.deployment.simulated or run.manifest.deployment.simulated,
        reason=reason,
        changed=changed_settings(baseline, run),
        asked_differently=wording_options(baseline) != wording_options(run),
        left_out=len(shared) - len(scored),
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
        if task in tasks and one.identity.get(option) != other.identity.get(option):
            return f"their {option} differ, so they were asked different questions"
    if not shared:
        guides = one.identity.get("guide"), other.identity.get("guide")
        if one.guide_fingerprint != other.guide_fingerprint:
            return f"their guides differ ({guides[0]} and {guides[1]})"
        return "they share no question about the same guide, so their sizes, tasks, strategies or --lookups differ"
    return None if scored else "no question was scored in both"


def changed_settings(baseline: Findings, run: Findings) -> list[str]:
    before, after = (
        found.manifest.identity
        | wording_options(found)
        | {"quantisation": found.manifest.deployment.quantisation, "guide": found.manifest.guide_fingerprint}
        for found in (baseline, run)
    )
    return [name for name in before if name != "--label" and before[name] != after.get(name, before[name])]


def _differences(scored: Sequence[_Pair]) -> Iterator[Difference]:
    groups: dict[tuple[str, str, Series], list[_Pair]] = defaultdict(list)
    for before, after in scored:
        series: Series = "damaged" if before.damaged or after.damaged else "intact"
        groups[before.cell.task, before.cell.strategy, series].append((before, after))
    for group, pairs in groups.items():
        yield _difference(*group, None, pairs)
        for cards in sorted({before.cell.size for before, _ in pairs}):
            yield _difference(*group, cards, [pair for pair in pairs if pair[0].cell.size == cards])


def _difference(task: str, strategy: str, series: Series, cards: int | None, paired: Sequence[_Pair]) -> Difference:
    clusters: dict[Hashable, list[tuple[bool, bool]]] = defaultdict(list)
    for first, second in paired:
        clusters[first.cluster].append((bool(first.correct), bool(second.correct)))
    guides = [GuidePairs(len(marks), *map(sum, zip(*marks, strict=True))) for marks in clusters.values()]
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
