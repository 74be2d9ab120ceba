"""One row per question: what the model said, and whether it was right."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Literal

from lcbench.analysis.calls import Part, read_call
from lcbench.analysis.delivery import INTACT, Delivery, delivery_of, has_cut_prompt, loss_of
from lcbench.common import patterns
from lcbench.ledger.records import PILOT_TASK, UNAIDED_TASK, Record, judge_request
from lcbench.models.base import Reply, Usage
from lcbench.parsing import AnswerKind, Reading, canonical, is_repetition, is_truth, kinds_to_try, spoken_part
from lcbench.tasks import TASKS
from lcbench.tasks.base import Check, ExpectedCall, Question

Outcome = Literal["correct", "wrong", "abstained", "unreadable", "out_of_tokens", "unscored"]
LONGEST_READ = 300
REPETITION = "repetition"
Cause = Literal["extraction", "recall", "model", "server"]
Judgement = Literal["pass", "fail", "unscored"]
SCORED = ("correct", "wrong", "abstained", "unreadable")
_JUDGED = re.compile(r'"pass"\s*:\s*"?(true|false|yes|no)\b|\A\W*(yes|no|true|false|oui|non)\s*(?:[.,:!*]|\Z)', re.I)


@dataclass(frozen=True, slots=True)
class Answer:
    question: Question
    outcome: Outcome
    read: str | None = None
    reason: str | None = None  # why it is unscored, or unreadable
    confused_with: str | None = None  # the lures that a wrong value matches
    lost: bool | None = None  # whether its card stood in the part of the prompt that was cut
    parts: Mapping[Part, bool] | None = None  # of a tool call
    judge: Judgement | None = None
    # In the conversation benchmark:
    lucky: bool | None = None
    cause: Cause | None = None
    f1: float | None = None

    @property
    def missed(self) -> str | None:
        """The members of a set that the reply left out."""
        return self._only_in(self.question.truth, self.read)

    @property
    def added(self) -> str | None:
        return self._only_in(self.read, self.question.truth)

    def _only_in(self, one: str | None, other: str | None) -> str | None:
        if self.question.kind.type != "ids" or one is None or other is None:
            return None
        return " ".join(sorted(set(one.split()) - {*other.split(), "none"})) or None

    @property
    def error(self) -> float | None:
        """By how much a count is off."""
        if not self.question.is_count or self.read is None or self.question.truth is None:
            return None
        error = float(self.read) - float(self.question.truth)
        return error if math.isfinite(error) else None


@dataclass(frozen=True, slots=True)
class Graded:
    record: Record
    delivery: Delivery
    answers: list[Answer]
    first_read: bool = True  # no earlier request had all of its context
    # What the server spent on reading the start of its guide for earlier requests. None where that is not known.
    earlier_seconds: float | None = 0.0

    @property
    def is_cold(self) -> bool:
        """Whether none of its context can have come from the server's cache."""
        usage = self.record.reply.usage if self.record.reply else Usage()
        is_new = self.first_read and self.earlier_seconds == 0 and not self.record.reused
        return is_new and 2 * (usage.cache_read or 0) <= (usage.input or 0)

    @property
    def seconds(self) -> float:
        """Loading the model aside."""
        reply = self.record.reply
        return max(0.0, self.record.seconds - ((reply and reply.load_seconds) or 0))

    @property
    def first_token_seconds(self) -> float | None:
        reply = self.record.reply
        if reply is None or reply.first_token_seconds is None:
            return None
        return max(0.0, reply.first_token_seconds - (reply.load_seconds or 0))


def judgement_of(request: str, records: Mapping[str, Record], judge: str | None) -> Judgement | None:
    """A judge that failed, was cut, or said both things has no say."""
    if judge is None:
        return None
    judged = records.get(judge_request(judge, request))
    if not (judged and judged.reply and delivery_of(judged) in INTACT):
        return "unscored"
    words = {"".join(match).lower() for match in _JUDGED.findall(spoken_part(judged.reply.text).strip())}
    verdicts = {word in ("true", "yes", "oui") for word in words}
    return "unscored" if len(verdicts) != 1 else "pass" if True in verdicts else "fail"


def grade(record: Record, judgement: Judgement | None = None, *, cuts_from_start: bool = False) -> Graded:
    delivery, reply = delivery_of(record), record.reply
    if reply is None or reply.finish == "refused" or delivery in ("too_long", "failed"):
        refused = reply and reply.finish == "refused" and f"refused: {reply.refusal or 'no reason given'}"
        reason = refused or record.detail or "the server counted more tokens than its window holds"
        return Graded(record, delivery, [Answer(q, "unscored", reason=reason) for q in record.questions])

    cut_off = reply.finish != "stop"
    if call := record.questions[0].call:
        answers = [_by_call(record.questions[0], call, reply)]
    elif record.questions[0].rubric:
        answers = [_by_judge(record.questions[0], judgement, reply.text, cut_off=cut_off)]
    elif check := record.questions[0].check:
        answers = [_by_patterns(record.questions[0], check, reply.text, cut_off=cut_off)]
    else:
        answers = _by_values(record, reply.text, cuts_from_start=cuts_from_start, cut_off=cut_off)
    # A model that loops has failed, and more room would not have helped it.
    written = reply.text if reply.text.strip() else reply.thinking
    if reply.finish == "repetition" or (cut_off and written.strip() and is_repetition(written)):
        answers = [
            replace(a, outcome="unreadable", reason=REPETITION) if a.outcome == "out_of_tokens" else a for a in answers
        ]
    return Graded(record, delivery, answers)


def _by_values(record: Record, reply: str, *, cuts_from_start: bool, cut_off: bool) -> list[Answer]:
    task = TASKS[{PILOT_TASK: "lookup", UNAIDED_TASK: "questions"}.get(record.cell.task, record.cell.task)]

    @cache
    def read_as(kind: AnswerKind) -> list[Reading]:
        questions = [replace(question, kind=kind) for question in record.questions]
        return task.read(reply, questions, cut_off=cut_off, asked=record.prompt.question)

    lost_keys = loss_of(record, cuts_from_start=cuts_from_start).lost_keys if has_cut_prompt(record) else None
    answers = []
    for place, question in enumerate(record.questions):
        truth = question.truth or ""
        readings = {kind: read_as(kind)[place] for kind in kinds_to_try(truth, question.kind, reply)}
        right = [reading for kind, reading in readings.items() if truth and is_truth(reading.value, truth, kind)]
        if question.kind.type == "text" and len(record.questions) == 1 and not cut_off:
            # Text such as "Love is all" may look like a sentence about something else.
            whole = canonical(spoken_part(reply), question.kind)
            right += [Reading("value", whole)] if is_truth(whole, truth, question.kind) else []
        reading, *_ = right or readings.values()
        outcome = "correct" if right else _outcome(question, reading, cut_off=cut_off)
        confusion = _confusion(question, reading) if outcome == "wrong" else None
        lost = None if lost_keys is None or question.offset is None else question.key in lost_keys
        answers.append(Answer(question, outcome, reading.value, confused_with=confusion, lost=lost))
    return answers


def _by_call(question: Question, expected: ExpectedCall, reply: Reply) -> Answer:
    read, parts, fault = read_call(expected, reply)
    if reply.finish != "stop" and (fault or not reply.calls):
        return Answer(question, "out_of_tokens")
    outcome: Outcome = "unreadable" if fault else "correct" if all(parts.values()) else "wrong"
    return Answer(question, outcome, read and read[:LONGEST_READ], fault, parts=parts)


def _by_judge(question: Question, judgement: Judgement | None, reply: str, *, cut_off: bool) -> Answer:
    if not (read := " ".join(spoken_part(reply).split())[:LONGEST_READ]):
        return Answer(question, "out_of_tokens" if cut_off else "unreadable")
    if judgement in (None, "unscored"):
        reason = "the judge gave no verdict" if judgement else "only a --judge can tell"
        return Answer(question, "unscored", read, reason, judge=judgement)
    outcome: Outcome = "correct" if judgement == "pass" else "out_of_tokens" if cut_off else "wrong"
    return Answer(question, outcome, read, judge=judgement)


def _by_patterns(question: Question, check: Check, reply: str, *, cut_off: bool) -> Answer:
    text = spoken_part(reply).strip()
    if not text:
        return Answer(question, "out_of_tokens" if cut_off else "unreadable")
    read = " ".join(text.split())[:LONGEST_READ]
    expected, forbidden = ([patterns.found(pattern, text) for pattern in side] for side in (check.expect, check.forbid))
    if None in expected or None in forbidden:
        return Answer(question, "unscored", read, reason=f"a pattern of scenario {question.key!r} is too slow")
    if any(forbidden):
        return Answer(question, "wrong", read)
    # What a reply that was cut short didn't say, it might have gone on to say.
    if cut_off and not (expected and all(expected)):
        return Answer(question, "out_of_tokens", read)
    return Answer(question, "correct" if all(expected) else "wrong", read)


def _outcome(question: Question, reading: Reading, *, cut_off: bool) -> Outcome:
    """The outcome of a reply that doesn't give the true value."""
    if reading.status == "none":
        return "out_of_tokens" if cut_off else "unreadable"
    if reading.status == "abstained":
        return "correct" if question.truth is None else "abstained"
    return "wrong"


def _confusion(question: Question, reading: Reading) -> str | None:
    matched = [
        name
        for name, values in question.distractors.items()
        if any(reading.value == canonical(value, question.kind) for value in values)
    ]
    return "+".join(matched) or None
