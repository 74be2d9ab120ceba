"""One page for a reader who has never seen lcbench: the recommendation, one figure, and what was tested."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from lcbench.analysis.assessment import REFUTED
from lcbench.analysis.curves import Curve
from lcbench.analysis.decision import Candidate, Decision, decide, unlike
from lcbench.analysis.delivery import DAMAGED
from lcbench.analysis.run import GradedRun
from lcbench.common.errors import InputError
from lcbench.conversation.run import ConversationRun
from lcbench.ledger.records import Record
from lcbench.report.document import GAP, Block, Bullets, Code, Document, Paragraph, Picture, Section, Table
from lcbench.report.naming import names_of, stamped
from lcbench.report.sections.advice import setting_advice
from lcbench.report.sections.conversation import conversation_finding
from lcbench.report.sections.verdict import cause_in_words, size_in_words, verdict

MOST_WORDS = 400
SAMPLE_WORDS, SAMPLE_CHARACTERS = 40, 280
MOST_ROWS = 6
USUAL_REQUESTS_A_DAY = 1000  # stands in for the user's own traffic, and the page says so
_SIMULATED = "Results marked SIMULATED come from a formula, and say nothing about any real model."


@dataclass(frozen=True)
class Focus:
    """A page has room for one task, and for prices at one size."""

    task: str
    cards: int
    requests_per_day: float
    priced: list[Candidate]  # empty unless some option has a price


def focus_of(runs: Sequence[GradedRun], decision: Decision | None) -> Focus | None:
    curves = [curve for run in runs for curve in run.assessed]
    if decision and decision.options:
        curves = [curve for curve in curves if curve.task in {r.task for r in decision.options[0].results}] or curves
    if not curves:
        return None
    task = next((curve.task for curve in curves if curve.assessment.cause), curves[0].task)
    sizes = [{p.cards for p in curve.points if p.scored} for curve in curves if curve.task == task]
    cards = decision.cards if decision else max(set.intersection(*sizes) or set.union(*sizes), default=0)
    rate = (decision and decision.requests_per_day) or USUAL_REQUESTS_A_DAY
    priced = [
        option
        for option in decide(runs, cards, rate, [task]).options
        if option.cheapest is not None and option.results[0].point and option.results[0].point.scored
    ]
    return Focus(task, cards, rate, priced if any(option.cheapest for option in priced) else [])


def brief_of(
    runs: Sequence[GradedRun], figures: Collection[str], focus: Focus | None, decision: Decision | None
) -> Document:
    names = names_of(runs)
    if len(runs) > 1:
        title = stamped(f"{len(runs)} runs compared", runs)
    else:
        title = f"How {'much text can' if focus else 'should'} {names[0]} {'use' if focus else 'carry a conversation'}?"
    warning = _SIMULATED if any(run.manifest.deployment.simulated for run in runs) else None
    picture = [
        Picture(name, _caption(focus))
        for name in figures
        if name in (["brief-figure"] if focus else ["strategies", "evidence"])
    ][:1]
    tested = Section("What was tested", list(_tested(runs, focus)))
    # Rows are left to the full report until the page fits.
    for rows in range(MOST_ROWS, -1, -1):
        found = _findings(runs, names, focus, decision, rows) if focus else _conversations(runs, names, max(1, rows))
        brief = Document(title, warning, [Section("Recommendation", [*found, *picture]), tested])
        if brief.words <= MOST_WORDS:
            break
    return brief


def _conversations(runs: Sequence[GradedRun], names: Sequence[str], rows: int) -> Iterator[Block]:
    for run, name in list(zip(runs, names, strict=True))[:rows]:
        words = conversation_finding(run) if isinstance(run, ConversationRun) else "No request has finished."
        yield Paragraph(words, name)
    yield from _left_out(len(runs) - rows)


def _left_out(results: int) -> Iterator[Block]:
    if results > 0:
        yield Paragraph(f"The full report has {results:,} more result{'s' * (results > 1)}.")


def _findings(
    runs: Sequence[GradedRun], names: Sequence[str], focus: Focus, decision: Decision | None, rows: int
) -> Iterator[Block]:
    named = zip(runs, names, strict=True)
    everything = [(run, name, curve) for run, name in named for curve in run.assessed]
    everything.sort(key=lambda entry: (entry[2].task == focus.task, *_reach(entry[2])), reverse=True)
    rivals = [entry for entry in everything if entry[2].task == focus.task]
    run, name, curve = rivals[0]
    if decision:
        yield Paragraph(decision.sentence)
    elif len(rivals) > 1:
        yield Paragraph(_ranking([run for run, _, _ in rivals], [curve for _, _, curve in rivals]))
    if not decision or len(rivals) == 1:
        yield Bullets(f"{name}, {curve.subject}", verdict(run, curve, setting_advice(run, curve)))
    if len(everything) > 1 and rows:
        header = ("deployment", "task", "confirmed up to", "estimate", "then")
        yield Table(
            stamped("Results", runs), header, [_row(name, curve) for _, name, curve in everything[:rows]], header
        )
    yield from _left_out(len(everything) - max(rows, not decision or len(rivals) == 1))
    if cut := sum(request.delivery in DAMAGED for run in runs for request in run.graded):
        yield Paragraph(f"The server silently dropped text from {cut:,} prompt{'s' * (cut > 1)}.", "Warning")


def _reach(curve: Curve) -> tuple[int, int]:
    return curve.assessment.confirmed or 0, curve.assessment.estimate or 0


def _ranking(runs: Sequence[GradedRun], curves: Sequence[Curve]) -> str:
    """`curves` come with the furthest first, and its verdict follows this sentence."""
    if reason := unlike(runs):
        return f"These runs can't be ranked, because {reason}."
    if len({run.target for run in runs}) > 1 or runs[0].target.relative:
        return "Each has a target of its own, so these can't be ranked. Give one --target to rank them."
    if not (furthest := curves[0].assessment.confirmed):
        return f"None of the {len(curves)} options has a confirmed size, so they can't be ranked."
    if (tied := sum(curve.assessment.confirmed == furthest for curve in curves)) > 1:
        return f"{tied} options met the target up to the same size, so choose by cost or speed. This is one of them."
    if any(curve.assessment.status(furthest) not in REFUTED for curve in curves[1:]):
        return "This option met the target furthest, but not all the others were tested until they failed."
    return f"Of the {len(curves)} options, this one met the target furthest."


def _row(name: str, curve: Curve) -> tuple[str, ...]:
    found = curve.assessment
    size = size_in_words(curve, found.confirmed) if found.confirmed else "no size" if found.cause else "not enough data"
    estimate = f"{found.estimate:,} cards" if found.estimate else GAP
    return name, curve.subject, size, estimate, cause_in_words(curve) or GAP


def _caption(focus: Focus | None) -> str:
    caption = "Higher is better. Bars and bands are 95% intervals."
    if focus and focus.priced:
        caption += f" Costs assume {focus.requests_per_day:,.10g} requests a day, with caching where it is cheaper."
    return caption


def _tested(runs: Sequence[GradedRun], focus: Focus | None) -> Iterator[Block]:
    answers = sum(len(request.answers) for run in runs for request in run.graded)
    if not (focus or answers):
        yield Paragraph("We checked how much of what each answer needs would be sent to a model. None was asked.")
        return
    if not focus:
        yield Paragraph(
            f"We told the model facts during long conversations, and then asked {answers:,} questions that need them."
        )
        return
    run = next(run for run in runs if any(curve.task == focus.task for curve in run.curves))
    own = run.manifest.spec.guide or run.manifest.spec.filler
    yield Paragraph(
        f"We gave the model ever longer guides of {f'cards made from {own}' if own else 'invented product cards'}, "
        f"and asked {answers:,} questions with known answers. Tokens are the pieces of words that models read. "
        "This measures finding facts, not reasoning about them."
    )
    if sample := _sample(run, focus.task):
        yield Code(sample)


def _sample(run: GradedRun, task: str) -> str:
    record = next(request.record for request in run.graded if request.record.cell.task == task)
    parts = {"A card": _card(run, record), "A question": record.prompt.question}
    return "\n".join(f"{label}: {_shortened(text)}" for label, text in parts.items() if text)


def _card(run: GradedRun, record: Record) -> str:
    """The brief gets passed on, so it holds no more of the user's material than the question and its answer."""
    question, spec = record.questions[0], run.manifest.spec
    if spec.questions:
        return ""
    if spec.guide:
        return f"{question.key} | {question.kind.field}: {question.truth or 'not in the guide'}"
    try:
        lines = run.folder.restore(record.prompt).context.splitlines()
    except InputError:  # the figures don't need texts/, so a run that lost it still gets its brief
        lines = []
    key = next(iter(question.needs), question.key)
    # Other cards may mention this one, and its own line is the one that names it first.
    mentions = sorted((line for line in lines if key in line), key=lambda line: line.find(key))
    return next(iter(mentions or ([] if spec.filler else lines[len(lines) // 2 :])), "")


def _shortened(text: str) -> str:
    words = text.split()
    start = " ".join(words[:SAMPLE_WORDS])[:SAMPLE_CHARACTERS]
    return start if start == " ".join(words) else f"{start} [...]"
