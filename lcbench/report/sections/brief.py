"""One page for a manager: the finding, one figure, the money and what was tested, with no term or flag of ours."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from lcbench.analysis.assessment import REFUTED
from lcbench.analysis.curves import Curve
from lcbench.analysis.decision import Candidate, Decision, best_of, decide, ranked, unlike
from lcbench.analysis.delivery import DAMAGED
from lcbench.analysis.run import GradedRun
from lcbench.common.errors import InputError
from lcbench.common.terminal import dollars
from lcbench.conversation.evidence import ALL, evidence_scores
from lcbench.conversation.run import ConversationRun
from lcbench.conversation.scores import scores_of
from lcbench.report.document import GAP, Block, Code, Document, Paragraph, Picture, Section, Table, number
from lcbench.report.naming import names_of, plain_name, plain_words, stamped
from lcbench.report.sections.misses import own_line
from lcbench.report.sections.verdict import CAUSES

MOST_WORDS, MOST_ROWS = 400, 8
SAMPLE_WORDS, SAMPLE_CHARACTERS = 40, 280
USUAL_REQUESTS_A_DAY = 1000  # stands in for the user's own traffic, and the page says so
_SIMULATED = "Results marked SIMULATED come from a formula, and say nothing about any real model."
Entry = tuple[GradedRun, str, Curve]  # with its name


@dataclass(frozen=True)
class Focus:
    """A page has room for one task, and for prices at one size."""

    task: str
    size: str
    in_tokens: bool
    requests_per_day: float
    priced: list[Candidate]  # empty unless some option has a price


@dataclass(frozen=True)
class Finding:
    title: str
    words: str
    columns: dict[str, list[str]]  # of a table of all options, the best first


def focus_of(runs: Sequence[GradedRun], decision: Decision | None) -> Focus | None:
    curves = [curve for run in runs for curve in run.assessed]
    if decision and decision.options:
        curves = [curve for curve in curves if curve.task in {r.task for r in decision.options[0].results}] or curves
    if not curves:
        return None
    task = next((curve.task for curve in curves if curve.assessment.cause), curves[0].task)
    in_tokens = not (decision and decision.cards)
    if not decision:
        sizes = [{p.cards for p in curve.points if p.scored} for curve in curves if curve.task == task]
        cards = max(set.intersection(*sizes) or set.union(*sizes), default=0)
        decision = decide(runs, cards, USUAL_REQUESTS_A_DAY, [task])
    points = ((one, result.point) for one in decision.options for result in one.results if result.task == task)
    priced = [one for one, point in points if point and point.scored and one.seconds and one.cheapest is not None]
    is_paid = any(one.cheapest for one in priced)
    return Focus(task, _size(decision), in_tokens, decision.requests_per_day or 0, priced if is_paid else [])


def brief_of(
    runs: Sequence[GradedRun], figures: Collection[str], focus: Focus | None, decision: Decision | None
) -> Document:
    if not focus:
        found = _of_conversations(runs)
    else:
        found = _of_decision(runs, decision) if decision and decision.options else _of_limits(runs, focus)
    shown = [name for name in figures if name in (["brief-figure"] if focus else ["strategies", "evidence"])][:1]
    picture = [Picture(name, "Higher is better. Bars and bands show the margin of error.") for name in shown]
    warning = _SIMULATED if any(run.manifest.deployment.simulated for run in runs) else None
    tested, options = Section("What was tested", list(_tested(runs, focus))), len(found.columns.get("option", ()))
    # Rows are left to the full report until the page fits.
    for rows in range(MOST_ROWS, -1, -1):
        blocks: list[Block] = [Paragraph(found.words)]
        if options > 1 and rows:
            columns = {name: cells[:rows] for name, cells in found.columns.items()}
            blocks.append(Table.of(stamped("The options", runs), columns, ("option", "result", "beyond that")))
        if options > max(1, rows):
            blocks.append(Paragraph(f"The full report has {options - rows:,} more."))
        sections = [Section("Finding", [*blocks, *_money_and_losses(runs, focus), *picture]), tested]
        brief = Document(stamped(found.title.replace("SIMULATED ", ""), runs), warning, sections, _dates(runs))
        if brief.words <= MOST_WORDS:
            break
    return brief


def _of_decision(runs: Sequence[GradedRun], decision: Decision) -> Finding:
    options, size = ranked(decision.options), _size(decision)
    names = [plain_name(one.name, one.strategy) for one in options]
    if reason := unlike(runs):
        title, words = "These tests can't be compared", f"No choice follows from them, because {reason}."
    elif best := best_of(options):
        merit = "fastest" if best.cheapest is None or all(one.local for one in options) else "cheapest"
        title = f"Use {names[0]}{',' * (best.strategy != 'full')} for {size}"
        words = f"It is the {merit} of the options that are shown to clear the bar there."
        words += " It runs on your own hardware, with no fee for each request." * best.local
        words += " Its price is not known." * (best.cheapest is None)
    elif all(one.has_failed for one in options):
        title, words = f"No option is accurate enough for {size}", "Every one that was tested falls short."
    else:
        title, words = f"No option is shown to be accurate enough for {size}", "It takes more testing to tell."
    columns = {
        "option": names,
        "result": [
            "clears the bar" if one.passes else "falls short" if one.has_failed else "not shown" for one in options
        ],
        "seconds": [number(one.cold_seconds or one.seconds, 1) for one in options],
        "a request": [dollars(one.per_request_usd) if one.per_request_usd else GAP for one in options],
        "a month": [dollars(one.cheapest) if one.per_month_usd else GAP for one in options],
    }
    return Finding(title, f"{words} {_meaning(runs[0])}", columns)


def _of_limits(runs: Sequence[GradedRun], focus: Focus) -> Finding:
    named = zip(runs, names_of(runs, with_wording=False), strict=True)
    rivals = [
        (run, plain_name(name, c.strategy), c) for run, name in named for c in run.assessed if c.task == focus.task
    ]
    rivals.sort(key=lambda one: (one[2].assessment.confirmed or 0, one[2].assessment.estimate or 0), reverse=True)
    run, name, curve = rivals[0]
    found, name = curve.assessment, name + "," * (curve.strategy != "full")
    if found.confirmed:
        holds = f"keeps {100 * found.target.value:g}% of its accuracy" if found.target.relative else "is reliable"
        title = f"{name} {holds} {'up to' if found.accuracy_falls else 'for at least'} {_reach(curve)}"
    else:
        title = f"{name} is not shown to be" if len(rivals) == 1 else "No option is shown to be"
        title += " accurate enough at any length"
    words = [_beyond(curve) if len(rivals) == 1 else _ranking(rivals), _meaning(run)]
    costs = {id(r.point): one.cheapest for one in focus.priced for r in one.results if not one.local}
    columns = {
        "option": [name for _, name, _ in rivals],
        "its maker claims": [f"{c.advertised_tokens:,} tokens" if c.advertised_tokens else GAP for *_, c in rivals],
        "shown to hold for": [_reach(curve) for *_, curve in rivals],
        "beyond that": [_limit(curve) for *_, curve in rivals],
        "a month": [next((dollars(costs[id(p)]) for p in c.points if id(p) in costs), GAP) for *_, c in rivals],
    }
    return Finding(title, " ".join(filter(None, words)), columns)


def _size(decision: Decision) -> str:
    return f"texts of {decision.size}" if decision.tokens else f"a list of {decision.cards:,} entries"


def _reach(curve: Curve) -> str:
    if not (cards := curve.assessment.confirmed):
        return "no length"
    return f"{curve.assessment.tokens(cards):,} tokens" if curve.strategy == "full" else f"{cards:,} entries"


def _meaning(run: GradedRun) -> str:
    share = f"{100 * run.target.value:g}%"
    if run.target.relative:
        return f"The bar is {share} of its own accuracy on short texts, which may itself be low."
    return f"The bar is {share} right answers, shown with 95% confidence."


def _limit(curve: Curve) -> str:
    found = curve.assessment
    if not found.is_complete:
        return "the test is not finished"
    return "the results are unclear" if found.may_be_noise or not found.cause else CAUSES[found.cause].plain


def _beyond(curve: Curve) -> str:
    found = curve.assessment
    claim = f" Its maker claims {curve.advertised_tokens:,} tokens." if curve.advertised_tokens else ""
    if not (found.shown_at and found.is_complete):
        return f"{_limit(curve).capitalize()}.{claim}"
    size, cards = found.sizes[found.shown_at], f"{found.shown_at:,} entries"
    score = f": it got {size.sample.accuracy:.0%} right" if found.cause in ("recall", "baseline") else ""
    return f"At {f'{size.tokens:,} tokens' if curve.strategy == 'full' else cards}, {_limit(curve)}{score}.{claim}"


def _ranking(rivals: Sequence[Entry]) -> str:
    """The furthest comes first."""
    runs, found = [run for run, _, _ in rivals], [curve.assessment for _, _, curve in rivals]
    if unlike(runs) or len({run.target for run in runs}) > 1 or runs[0].target.relative:
        return "The options were not tested alike, so they can't be ranked."
    if not (furthest := found[0].confirmed):
        return ""
    if (tied := sum(one.confirmed == furthest for one in found)) > 1:
        return f"{tied} options hold for the same amount of text, so choose by cost or speed."
    if any(one.status(furthest) not in REFUTED for one in found[1:]):
        return "No other option is shown to go as far, but not all were tested until they failed."
    return "Every other option fails sooner."


def _of_conversations(runs: Sequence[GradedRun]) -> Finding:
    """Of each run's longest history. The best has the highest score, and of equals the fewest tokens."""
    rows: list[tuple[float, float, str, str]] = []
    for run, name in zip(runs, names_of(runs), strict=True):
        if isinstance(run, ConversationRun):
            scores, evidence = [score for score in scores_of(run) if score.complete], evidence_scores(run)
            results: dict[str, tuple[float, float | None, int, float | None]]
            results = {s.strategy: (s.recall[ALL], s.tokens, s.untraced, None) for s in evidence} or {
                s.strategy: (s.passed / s.asked, s.mean_input_tokens, 0, s.question_usd) for s in scores
            }
            for strategy, (share, tokens, is_bound, usd) in results.items():
                words = f"{'at least ' * bool(is_bound)}{share:.0%} {'of the facts sent' if evidence else 'right'}"
                option = f"{name} with {plain_words(strategy)}" if len(runs) > 1 else plain_words(strategy)
                rows.append((-share, tokens or 0, option, words + (f", {dollars(usd)} a question" if usd else "")))
    if not rows:
        return Finding("The test has no result yet", "No request has finished.", {})
    _, lengths, options, outcomes = zip(*sorted(rows), strict=True)
    words = f"Of the ways to carry a long conversation that were tried on {', '.join(names_of(runs))}, that one scored "
    words += "highest, on the least text among equals. Gaps of a few answers may be chance."
    columns = {"option": list(options), "result": list(outcomes), "tokens a question": list(map(number, lengths))}
    return Finding(f"The best result came from {options[0]}: {outcomes[0]}", words, columns)


def _money_and_losses(runs: Sequence[GradedRun], focus: Focus | None) -> Iterator[Block]:
    money = []
    if focus and (costs := [one.cheapest for one in focus.priced if one.cheapest]):
        bill = " to ".join(dict.fromkeys(map(dollars, (min(costs), max(costs)))))
        money.append(
            f"At {focus.requests_per_day:,.10g} requests a day for {focus.size}, the fees come to {bill} a month, "
            "with the discount for repeated text where that is cheaper."
        )
    if spent := sum(run.spending.usd or 0 for run in runs):
        money.append(f"The test itself cost {'over ' * any(run.spending.usd is None for run in runs)}{dollars(spent)}.")
    if money:
        yield Paragraph(" ".join(money), "Cost")
    if cut := sum(request.delivery in DAMAGED for run in runs for request in run.graded):
        yield Paragraph(f"The server silently dropped text from {cut:,} request{'s' * (cut > 1)}.", "Warning")


def _dates(runs: Sequence[GradedRun]) -> str:
    times = sorted(record.time for run in runs for record in run.records.values() if record.time)
    with suppress(ValueError):
        days = map(datetime.fromisoformat, times[:1] + times[-1:] or [runs[0].manifest.created])
        return "Measured " + " to ".join(dict.fromkeys(f"{day.day} {day:%B %Y}" for day in days))
    return ""


def _tested(runs: Sequence[GradedRun], focus: Focus | None) -> Iterator[Block]:
    answers = sum(len(request.answers) for run in runs for request in run.graded)
    tokens = "Tokens are the pieces of words that models read."
    if not focus:
        asked = f"We told the model facts during long conversations, and then asked {answers:,} questions about them."
        unasked = "We checked how many of the facts that a question needs would be sent to a model. None was asked."
        yield Paragraph(f"{asked if answers else unasked} {tokens}")
        return
    run, record = next((run, r.record) for run in runs for r in run.graded if r.record.cell.task == focus.task)
    question, spec = record.questions[0], run.manifest.spec
    yield Paragraph(
        f"We gave the model texts made of {spec.guide or spec.filler or 'invented product entries'}, and "
        f"asked {answers:,} questions with known answers. {tokens} This measures finding facts, not reasoning."
    )
    # The brief gets passed on, so it holds no more of the user's material than the question and its answer.
    entry = f"{question.key} | {question.kind.field}: {question.truth or 'not in the list'}" if spec.guide else ""
    with suppress(InputError):  # A run that has lost texts/ still gets its brief.
        lines = run.folder.restore(record.prompt).context.splitlines()
        entry = entry or own_line(lines, next(iter(question.needs), question.key))
    parts = {"An entry": "" if spec.questions else entry, "A question": question.text or record.prompt.question}
    yield Code("\n".join(f"{label}: {_shortened(text)}" for label, text in parts.items() if text))


def _shortened(text: str) -> str:
    """The sentences that follow a question only say how to reply."""
    words = "".join(text.partition("?")[:2]).split()
    start = " ".join(words[:SAMPLE_WORDS])[:SAMPLE_CHARACTERS]
    return start if start == " ".join(words) else f"{start} [...]"
