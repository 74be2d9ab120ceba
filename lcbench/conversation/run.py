"""A graded run of the conversation benchmark, which also knows of each answer its luck, its cause and the judge."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from lcbench.analysis.delivery import DAMAGED, INTACT, delivery_of
from lcbench.analysis.grading import Cause, Graded, Judgement
from lcbench.analysis.run import GradedRun
from lcbench.common import patterns
from lcbench.conversation.records import HistoryState, states_in
from lcbench.conversation.strategies import is_plugin
from lcbench.ledger.records import Cell, Record, judge_request
from lcbench.parsing import spoken_part

_SAID = re.compile(r'"pass"\s*:\s*"?(true|false|yes|no)\b|\A\W*(yes|no|true|false|oui|non)\s*(?:[.,:!*]|\Z)', re.I)


@dataclass(frozen=True)
class ConversationRun(GradedRun):
    carried: Mapping[Cell, HistoryState] = field(default_factory=dict)

    unit, axis, clusters = "messages", "Messages of padding", "scenarios"
    has_target = False

    def completed(self) -> Self:
        carried = {entry.cell: entry for entry in states_in(self.folder).read()}
        graded = _annotated(self.graded, self.records, carried, self.manifest.spec.judge)
        return replace(self, graded=graded, carried=carried)


def _annotated(
    graded: Sequence[Graded], helpers: Mapping[str, Record], carried: Mapping[Cell, HistoryState], judge: str | None
) -> list[Graded]:
    # A fact question that passes with no history at all shows nothing about carrying it.
    lucky = {
        answer.question.key
        for request in graded
        for answer in request.answers
        if request.record.cell.strategy == "none" and answer.outcome == "correct" and answer.question.needs_a_fact
    }
    annotated = []
    for request in graded:
        (answer,), record = request.answers, request.record
        judged = _judgement(helpers.get(judge_request(judge, record.request))) if judge else None
        cause = _cause(request, carried.get(record.cell))
        answer = replace(answer, lucky=answer.question.key in lucky, cause=cause, judge=judged)
        annotated.append(replace(request, answers=[answer]))
    return annotated


def _cause(request: Graded, carried: HistoryState | None) -> Cause | None:
    (answer,) = request.answers
    check = answer.question.check
    if answer.outcome in ("correct", "unscored", "out_of_tokens") or check is None:
        return None
    if request.delivery in DAMAGED:
        return "server"
    if answer.question.retrieved is not False or not check.fact:
        return "model"
    if request.record.cell.strategy == "compact":
        return "extraction"  # the summary is all that there is to recall from
    if carried and (request.record.cell.strategy == "memory" or is_plugin(request.record.cell.strategy)):
        live = (fact.text for fact in carried.stored if fact.user == check.user and fact.is_live)
        return "recall" if holds(check.fact, live) else "extraction"
    return "recall"


def holds(pattern: str, texts: Iterable[str]) -> bool:
    return any(patterns.found(pattern, text) for text in texts)


def _judgement(record: Record | None) -> Judgement:
    """A judge that failed, was cut, or said both things has no say."""
    if not (record and record.reply and delivery_of(record) in INTACT):
        return "unscored"
    words = {"".join(match).lower() for match in _SAID.findall(spoken_part(record.reply.text).strip())}
    verdicts = {word in ("true", "yes", "oui") for word in words}
    return "unscored" if len(verdicts) != 1 else "pass" if True in verdicts else "fail"
