"""The tables of the conversation benchmark, and its part of `summary.json`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict

from lcbench.analysis.spending import dollars
from lcbench.common.terminal import one_line
from lcbench.conversation.agreement import agreements, disagreements, unstable
from lcbench.conversation.audit import audit_of
from lcbench.conversation.records import Label
from lcbench.conversation.run import ConversationRun
from lcbench.conversation.scores import StrategyScore, conversation_verdict, scores_of
from lcbench.report.document import GAP, Block, Paragraph, Table, number

MOST_ROWS = 30


def _of(part: int, whole: int) -> str:
    return f"{part}/{whole}" if whole else GAP


def _usd(usd: float | None) -> str:
    return GAP if usd is None else dollars(usd)


def _payback(score: StrategyScore, unit: str) -> str:
    if not score.payback or (unit == "usd" and score.upkeep_usd is None):
        return GAP
    after = getattr(score.payback, unit)
    return f"{after:,} questions" if after else "never"


Columns = dict[str, Callable[[StrategyScore], str]]
_QUALITY: Columns = {
    "passed": lambda s: _of(s.passed, s.asked),
    "without lucky": lambda s: _of(s.passed_without_lucky, s.asked_without_lucky),
    "judge": lambda s: _of(s.judge_passed, s.judge_scored),
    "fact in context": lambda s: _of(s.fact_in_context, s.fact_questions),
    "compactions": lambda s: number(s.compactions),
    "out of tokens": lambda s: number(s.out_of_tokens),
    "lost text": lambda s: number(s.lost_text),
    "unscored": lambda s: number(s.unscored),
    "failures": lambda s: ", ".join(f"{count} {cause}" for cause, count in sorted(s.causes.items())) or GAP,
}
_COST: Columns = {
    "input tokens a question": lambda s: number(s.mean_input_tokens),
    "cost a question": lambda s: _usd(s.question_usd),
    "upkeep tokens": lambda s: "not observed" if s.upkeep_tokens is None else number(s.upkeep_tokens),
    "upkeep cost": lambda s: _usd(s.upkeep_usd),
    "pays back in tokens after": lambda s: _payback(s, "tokens"),
    "in dollars after": lambda s: _payback(s, "usd"),
}


def _table(title: str, scores: Sequence[StrategyScore], columns: Columns) -> Table:
    """A column with nothing in it is left out."""
    used = {name: cell for name, cell in columns.items() if {cell(score) for score in scores} - {GAP, "0"}}
    rows = [(number(s.messages), s.strategy, *(cell(s) for cell in used.values())) for s in scores]
    return Table(title, ("messages", "strategy", *used), rows, ("strategy", "failures"))


def conversation_blocks(run: ConversationRun, name: str) -> Iterator[Block]:
    scores = scores_of(run)
    if not scores:
        return
    yield _table(f"{name}: quality", scores, _QUALITY)
    yield _table(f"{name}: cost", scores, _COST)
    audit = [
        (f.strategy, f.statement, f.user, f.problem, "yes" if f.asked else "no", str(f.stores), one_line(f.detail, 60))
        for f in audit_of(run)
    ]
    yield from _listing(
        f"{name}: audit of the store", ("strategy", "statement", "user", "problem", "asked", "stores", "detail"), audit
    )
    if not audit and any(carried.stated for carried in run.carried.values()):
        yield Paragraph("The audit found every stated fact in the store, and none that should be gone.")
    disputed = [
        (r.record.request, answer.question.key, answer.outcome, answer.judge or "", one_line(answer.read or "", 60))
        for r in disagreements(run)
        for answer in r.answers
    ]
    yield from _listing(
        f"{name}: judge and patterns disagree", ("request", "scenario", "patterns", "judge", "reply"), disputed
    )
    changing = [(u.strategy, number(u.messages), u.scenario, _of(u.passed, u.trials)) for u in unstable(run)]
    yield from _listing(
        f"{name}: answers that change between trials", ("strategy", "messages", "scenario", "passed"), changing
    )
    yield from agreement_blocks(run)
    answers = [answer for request in run.graded for answer in request.answers]
    if lucky := list(dict.fromkeys(answer.question.key for answer in answers if answer.lucky)):
        yield Paragraph(f"Lucky, because they pass with no history at all: {', '.join(lucky)}.")
    if silent := sum(answer.judge == "unscored" for answer in answers):
        yield Paragraph(f"The judge gave no usable verdict on {silent:,} answer(s), which it leaves unscored.")
    if damaged := sum(score.damaged_calls for score in scores):
        yield Paragraph(f"{damaged:,} extraction or summary call(s) lost text, ran out of tokens or were refused.")


def agreement_blocks(run: ConversationRun, new: Sequence[Label] = ()) -> Iterator[Block]:
    for found in agreements(run, new):
        kappa = "" if found.kappa is None else f", kappa {found.kappa:.2f}"
        yield Paragraph(
            f"Your labels agree with the {found.grader} on {found.agreed} of {found.labelled} answers "
            f"(95% interval {found.low:.0%} to {found.high:.0%}{kappa})."
        )


def _listing(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[Block]:
    if len(rows) > MOST_ROWS:
        title += f" (the first {MOST_ROWS} of {len(rows):,}; summary.json has them all)"
    if rows:
        yield Table(title, header, rows[:MOST_ROWS], header)


def conversation_summary(run: ConversationRun) -> dict[str, object]:
    scores = scores_of(run)
    details = {
        "verdict": conversation_verdict(scores),
        "strategies": list(map(asdict, scores)),
        "lucky": sorted({answer.question.key for request in run.graded for answer in request.answers if answer.lucky}),
        "audit": list(map(asdict, audit_of(run))),
        "disagreements": [request.record.request for request in disagreements(run)],
        "unstable": list(map(asdict, unstable(run))),
        "agreement": list(map(asdict, agreements(run))),
    }
    longest = max((score.messages for score in scores), default=0)  # It tells the strategies apart best.
    results = ", ".join(f"{s.strategy} {s.passed:,} of {s.asked:,}" for s in scores if s.messages == longest)
    finding = f"right answers after {longest:,} messages: {results}" if results else "no answers"
    return {"finding": finding, "conversation": details}
