"""The tables of the conversation benchmark, and its part of `summary.json`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict

from lcbench.common.terminal import dollars, one_line
from lcbench.conversation.agreement import agreements, disagreements, unstable
from lcbench.conversation.audit import audit_of
from lcbench.conversation.evidence import ALL, EvidenceScore, evidence_scores, evidence_verdict
from lcbench.conversation.records import Label
from lcbench.conversation.run import ConversationRun, sees_all
from lcbench.conversation.scores import StrategyScore, conversation_verdict, scores_of
from lcbench.report.document import GAP, Block, Paragraph, Table, number, percent

MOST_ROWS = 30


def _of(part: int, whole: int) -> str:
    return f"{part}/{whole}" if whole else GAP


def _usd(usd: float | None) -> str:
    return GAP if usd is None else dollars(usd)


def _payback(score: StrategyScore, unit: str) -> str:
    if not score.payback or (unit == "usd" and score.upkeep_usd is None):
        return GAP
    after = getattr(score.payback, unit)
    return f"{after:,} question{'s' * (after != 1)}" if after else "never"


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
    cells = {name: list(map(cell, scores)) for name, cell in columns.items()}
    places = {"messages": [number(s.messages) for s in scores], "strategy": [s.strategy for s in scores]}
    return Table.of(title, places | cells, ("strategy", "failures"))


def _evidence_tables(scores: Sequence[EvidenceScore], name: str) -> Iterator[Table]:
    def table(title: str, shares: Sequence[Mapping[str, float]], **more: Callable[[EvidenceScore], str]) -> Table:
        columns = {"messages": [number(s.messages) for s in scores]} if scores[-1].messages else {}
        columns["strategy"] = [score.strategy for score in scores]
        for category in max(shares, key=len):
            columns[category] = [percent(one.get(category)) for one in shares]
        columns |= {column.replace("_", " "): list(map(cell, scores)) for column, cell in more.items()}
        return Table.of(f"{name}: {title}", columns, ("strategy",))

    yield table(
        "evidence recall, the share of what an answer needs that was in its prompt",
        [score.recall for score in scores],
        all_of_it=lambda s: f"{s.complete:.0%} ({100 * s.low:.0f}-{100 * s.high:.0f})",
        untraced=lambda s: number(s.untraced),
        tokens_a_question=lambda s: number(s.tokens),
    )
    if any(f1 := [score.f1 for score in scores]):
        yield table("F1 as in LoCoMo's paper, which counts shared words", f1, answers=lambda s: number(s.answered))
    if any(judged := [score.judge for score in scores]):
        yield table("answers that the judge passed", judged)


def conversation_finding(run: ConversationRun) -> str:
    evidence = evidence_scores(run)
    return evidence_verdict(evidence) if evidence else conversation_verdict(scores_of(run))


def conversation_blocks(run: ConversationRun, name: str) -> Iterator[Block]:
    scores, quality = scores_of(run), _QUALITY
    if evidence := evidence_scores(run):
        yield from _evidence_tables(evidence, name)
        quality = {column: _QUALITY[column] for column in ("out of tokens", "lost text", "failures")}
    if any(score.untraced for score in evidence):
        yield Paragraph("An untraced prompt may hold its evidence in other words, so recall is then a lower bound.")
    for title, columns in (("answers" if evidence else "quality", quality), ("cost", _COST)):
        if len((table := _table(f"{name}: {title}", scores, columns)).header) > 2:
            yield table
    audit = [
        (f.strategy, f.statement, f.user, f.problem, "yes" if f.asked else "no", str(f.stores), one_line(f.detail, 60))
        for f in audit_of(run)
    ]
    yield from _listing(
        f"{name}: audit of the store", ("strategy", "statement", "user", "problem", "asked", "stores", "detail"), audit
    )
    if not audit and any(carried.stated for carried in run.carried.values()):
        seen = "found" if all(map(sees_all, run.carried.values())) else "searched the store, and found"
        yield Paragraph(f"The audit {seen} every stated fact in the store, and none that should be gone.")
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
        "verdict": conversation_finding(run),
        "evidence": list(map(asdict, evidence := evidence_scores(run))),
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
    if last := [score for score in evidence if score.messages == evidence[-1].messages]:
        finding = "evidence recall: " + ", ".join(f"{score.strategy} {score.recall[ALL]:.0%}" for score in last)
    return {"finding": finding, "conversation": details}
