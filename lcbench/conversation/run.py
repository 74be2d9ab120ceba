"""A graded run of the conversation benchmark, which also knows of each answer its luck, its cause and the judge."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from lcbench.analysis.delivery import DAMAGED
from lcbench.analysis.grading import Cause, Graded, judgement_of
from lcbench.analysis.run import GradedRun
from lcbench.common import patterns
from lcbench.conversation.f1 import f1_of
from lcbench.conversation.records import HistoryState, states_in
from lcbench.conversation.strategies import is_plugin
from lcbench.ledger.records import Cell
from lcbench.parsing import spoken_part


@dataclass(frozen=True)
class ConversationRun(GradedRun):
    carried: Mapping[Cell, HistoryState] = field(default_factory=dict)

    unit, axis, clusters = "messages", "Messages of padding", "scenarios"
    has_target = False

    def completed(self) -> Self:
        carried = {entry.cell: entry for entry in states_in(self.folder).read()}
        return replace(self, graded=_annotated(self, carried), carried=carried)


def _annotated(run: GradedRun, carried: Mapping[Cell, HistoryState]) -> list[Graded]:
    # A fact question that passes with no history at all shows nothing about carrying it.
    lucky = {
        answer.question.key
        for request in run.graded
        for answer in request.answers
        if request.record.cell.strategy == "none" and answer.outcome == "correct" and answer.question.needs_a_fact
    }
    annotated = []
    for request in run.graded:
        (answer,), record = request.answers, request.record
        judged = judgement_of(record.request, run.records, run.manifest.spec.judge)
        cause = _cause(request, carried.get(record.cell))
        answer = replace(answer, lucky=answer.question.key in lucky, cause=cause, judge=judged, f1=_f1(request))
        annotated.append(replace(request, answers=[answer]))
    return annotated


def _f1(request: Graded) -> float | None:
    check, reply = request.answers[0].question.check, request.record.reply
    if not (check and check.f1_answer and reply):
        return None
    return f1_of(spoken_part(reply.text), check.f1_answer, is_list=check.kind == "multi-hop")


def sees_all(state: HistoryState) -> bool:
    """Whether a fact that `stored` lacks is surely not in the store."""
    return state.is_searched is False or not is_plugin(state.cell.strategy)


def _cause(request: Graded, carried: HistoryState | None) -> Cause | None:
    (answer,) = request.answers
    check = answer.question.check
    if answer.outcome in ("correct", "unscored", "out_of_tokens") or check is None:
        return None
    if request.delivery in DAMAGED:
        return "server"
    if answer.question.rubric:
        is_known = answer.outcome == "wrong" and answer.question.retrieved is not None
        return ("model" if answer.question.retrieved else "recall") if is_known else None
    if answer.question.retrieved is not False or not check.fact:
        return "model"
    if request.record.cell.strategy == "compact":
        return "extraction"  # the summary is all that there is to recall from
    if carried and (request.record.cell.strategy == "memory" or is_plugin(request.record.cell.strategy)):
        live = (fact.text for fact in carried.stored if fact.user == check.user and fact.is_live)
        return "recall" if holds(check.fact, live) else "extraction" if sees_all(carried) else None
    return "recall"


def holds(pattern: str, texts: Iterable[str]) -> bool:
    return any(patterns.found(pattern, text) for text in texts)
