"""Graded requests and whole runs, made by hand, so that verdicts and policies are tested without a sweep.

guides(50, 10, 10, 9)                     three guides of 50 cards, with that many of ten answers right
guides(50, 6, 6, miss="refused")          the other four questions of each were refused
curve({10: [10] * 8, 50: [4, 5]})         several sizes
run_of(requests, target=Target(0.8))      `GradedRun`, for verdicts, gates and decisions
"""

from dataclasses import replace
from functools import cache
from pathlib import Path

from lcbench.analysis.grading import Answer, Graded
from lcbench.ledger.records import Cell, Estimate, Evidence, Record, StoredPrompt
from lcbench.models.base import Reply, Usage
from lcbench.parsing import AnswerKind
from lcbench.report.load import load_run
from lcbench.spec import Target
from lcbench.tasks.base import Question

TOKENS_A_CARD = 40
FLOOR = 0.125
# The ways to miss that take a whole request: its delivery, and what its record holds.
_LOST = {
    "refused": (
        "whole",
        {"reply": Reply("", "refused", refusal="content_filter"), "detail": "refused: content_filter"},
    ),
    "raised": ("failed", {"status": "failed", "reply": None, "detail": "your code raised KeyError"}),
    "timed out": (
        "failed",
        {"status": "failed", "reply": None, "temporary": True, "detail": "no reply within 9 s (--timeout allows more)"},
    ),
    "outage": ("failed", {"status": "failed", "reply": None, "temporary": True, "detail": "HTTP 503"}),
    "too long": ("too_long", {"status": "too_long", "reply": None, "limit": "window", "detail": "too long"}),
    "not sent": ("not_sent", {"status": "not_sent", "reply": None, "limit": "window", "detail": "it doesn't fit"}),
    "memory": ("failed", {"status": "failed", "reply": None, "limit": "memory", "detail": "out of memory"}),
}


def guides(
    cards, *right, of=10, miss="wrong", task="lookup", strategy="full", floor=FLOOR, delivery="whole", first_trial=1
):
    """`miss` is an outcome (wrong, abstained, unreadable, out_of_tokens), or a key of `_LOST`."""
    requests, tokens = [], TOKENS_A_CARD * (cards if strategy == "full" else 5)
    evidence = Evidence(Estimate(tokens, tokens, tokens, "counted"), refuses_overflow=True)
    for trial, correct in enumerate(right, first_trial):
        cell, outcomes = Cell(task, strategy, cards, trial), ["correct"] * correct + [miss] * (of - correct)
        parts = [outcomes[:correct], outcomes[correct:]] if miss in _LOST else [outcomes]
        for number, part in enumerate(filter(None, parts), 1):
            questions = [Question(f"K{place}", "12", AnswerKind("months"), floor) for place in range(len(part))]
            reply = Reply("12", usage=Usage(tokens, 5))
            record = Record(
                cell.request(number),
                cell,
                questions,
                StoredPrompt("How long?", None, 4 * tokens),
                "answered",
                evidence,
                reply,
            )
            record = replace(record, max_output=100, seconds=1, time="2026-01-02T03:04:05+00:00")
            if part[0] in _LOST:
                arrival, fields = _LOST[miss]
                answers = [Answer(question, "unscored", reason=fields["detail"]) for question in questions]
                requests.append(Graded(replace(record, **fields), arrival, answers))
            else:
                requests.append(Graded(record, delivery, list(map(Answer, questions, part))))
    return requests


def curve(scores, **options):
    return [request for cards, right in scores.items() for request in guides(cards, *right, **options)]


def run_of(requests, target=None, **manifest):
    """A finished sweep with these requests. Other keywords replace fields of its manifest."""
    run = _stored_sweep()
    return replace(run, graded=list(requests), target=target or Target(), manifest=replace(run.manifest, **manifest))


@cache
def _stored_sweep():
    return replace(load_run(Path(__file__).parent / "fixtures/format-1/sweep"), pilot=[], records={})
