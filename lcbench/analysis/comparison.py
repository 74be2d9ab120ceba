"""Whether two runs can be compared, and the paired differences that a report shows of them."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Literal

import numpy as np

from lcbench.analysis.change import (
    Clusters,
    PairedInterval,
    ScoredAnswer,
    Scoring,
    intervals_of,
    last_interval,
    mark_guides,
    split,
)
from lcbench.analysis.delivery import DAMAGED
from lcbench.analysis.grading import SCORED
from lcbench.analysis.run import GradedRun
from lcbench.analysis.wording import wording_options
from lcbench.stats.sequential import PairedGains


@dataclass(frozen=True)
class Difference:
    """The accuracy of a run less that of its baseline, on the questions that both were scored on."""

    task: str
    strategy: str
    series: str  # "intact", or "damaged" if the prompt lost text in one run or both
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
class RunComparison:
    baseline: str
    run: str
    places: tuple[int, int]  # of the two among the runs given, since folders may share a name
    simulated: bool
    reason: str | None  # why the two can't be compared
    changed: list[str]  # what differs in their set-up
    asked_differently: bool
    left_out: int  # questions that both were asked, and that one or both have no score for
    differences: list[Difference]
    overall: dict[Scoring, PairedInterval]  # what `compare` judges: every task, with no answer counted as wrong


def comparisons(runs: Sequence[GradedRun]) -> list[RunComparison]:
    """Each later run against the earliest that it can be compared with, or else flagged against the first."""
    found = []
    for place in range(1, len(runs)):
        tried = (_compare(runs, earlier, place) for earlier in range(place))
        first = next(tried)
        found.append(next((other for other in tried if not other.reason), first) if first.reason else first)
    return found


def share_guides(runs: Sequence[GradedRun]) -> bool:
    """By the texts that were sent, or where only a part was, by the truths. Failing both, by their settings."""

    def share(one: GradedRun, other: GradedRun) -> bool:
        if one.manifest.seed == other.manifest.seed:
            for evidence in (_texts, _truths):
                if matches := _matches(evidence(one), evidence(other)):
                    return all(matches)
        return not changed_settings(one, other).keys() & {"guide", "scenarios"}

    return all(share(*two) for two in combinations(runs, 2))


def obstacle(baseline: GradedRun, run: GradedRun, shared: int) -> str | None:
    """Why the two can't be compared, given how many questions they seem to share."""
    one, other = baseline.manifest, run.manifest
    if one.deployment.simulated != other.deployment.simulated:
        return "one is simulated and the other measured"
    if one.seed != other.seed:
        return f"their seeds differ ({one.seed} and {other.seed})"
    if not (baseline.graded and run.graded):
        return "one has no finished request"
    if (same_guides := share_guides([baseline, run])) and shared:
        return None
    changed = changed_settings(baseline, run)
    if option := next((name for name in ("scenarios", "--hops", "--notices", "--links") if name in changed), None):
        return f"their {option} differ, so they were asked different questions"
    if "prompt version" in changed:
        return "they were made by versions of lcbench that write different guides"
    if not same_guides:
        return "their guides differ" + (" ({} and {})".format(*changed["guide"]) if "guide" in changed else " in text")
    return "they share no question about the same guide, so their sizes, tasks, strategies or --lookups differ"


def changed_settings(baseline: GradedRun, run: GradedRun) -> dict[str, tuple[object, object]]:
    before, after = (
        found.manifest.decisive | wording_options(found) | {"quantisation": found.manifest.deployment.quantisation}
        for found in (baseline, run)
    )
    # A file that was renamed, or a recipe in a newer format, still gives the same texts.
    same = {"--label", "guide", "scenarios"} if _matches(_texts(baseline), _texts(run)) == {True} else {"--label"}
    return {
        name: (old, after[name]) for name, old in before.items() if name not in same and old != after.get(name, old)
    }


def _texts(run: GradedRun) -> dict[Hashable, object]:
    """The hash of each guide, or of each scenario's history, that was sent whole."""
    whole = ((r.record, r.record.questions[0]) for r in run.graded if r.record.cell.strategy == "full")
    return {(r.cell, first.check and first.key): (r.prompt.context, r.prompt.history) for r, first in whole}


def _truths(run: GradedRun) -> dict[Hashable, object]:
    """They are drawn with the guide. A scenario's truth is not, and says nothing of its history."""
    asked = ((r.record.cell, question) for r in run.graded for question in r.record.questions if not question.check)
    return {(cell.task, cell.size, cell.trial, question.key): question.truth for cell, question in asked}


def _matches(one: Mapping[Hashable, object], other: Mapping[Hashable, object]) -> set[bool]:
    return {one[place] == other[place] for place in one.keys() & other.keys()}


def _compare(runs: Sequence[GradedRun], earlier: int, later: int) -> RunComparison:
    baseline, run = runs[earlier], runs[later]
    guides = mark_guides(baseline.graded, run.graded, (baseline.records, run.records))
    if reason := obstacle(baseline, run, len(guides)):
        guides = []
    answered = [guide.pairs for guide in guides if guide.pairs]
    both = ([two for two in pairs if all(side.answer.outcome in SCORED for side in two)] for pairs in answered)
    scored = list(filter(None, both))
    return RunComparison(
        baseline=baseline.name,
        run=run.name,
        places=(earlier, later),
        simulated=baseline.manifest.deployment.simulated or run.manifest.deployment.simulated,
        reason=reason or (None if scored else "no question was scored in both"),
        changed=list(changed_settings(baseline, run)),
        asked_differently=wording_options(baseline) != wording_options(run),
        left_out=sum(len(guide.pairs) + guide.failed for guide in guides) - sum(map(len, scored)),
        differences=list(_differences(scored)),
        overall=intervals_of(answered) if run.has_target else {},
    )


def _differences(scored: Clusters) -> Iterator[Difference]:
    def series_of(old: ScoredAnswer, new: ScoredAnswer) -> tuple[str, str, str]:
        cell, damaged = old.request.record.cell, old.request.delivery in DAMAGED or new.request.delivery in DAMAGED
        return cell.task, cell.strategy, "damaged" if damaged else "intact"

    for series, together in split(scored, series_of).items():
        by_size = split(together, lambda old, _: old.request.record.cell.size)
        for cards, guides in [(None, together), *sorted(by_size.items())]:
            before, after = ([sum(pair[side].right for pair in guide) for guide in guides] for side in (0, 1))
            sizes = list(map(len, guides))
            found, pairs = last_interval(PairedGains(sizes, np.subtract(after, before))), sum(sizes)
            yield Difference(
                *(*series, cards, len(guides), pairs, sum(before) / pairs, sum(after) / pairs),
                **vars(found),
                finding="worse" if found.high < 0 else "better" if found.low > 0 else "unclear",
            )
