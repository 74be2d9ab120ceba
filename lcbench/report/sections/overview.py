"""Tables that hold all runs side by side."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from lcbench.analysis.curves import Curve
from lcbench.analysis.delivery import DAMAGED
from lcbench.analysis.grading import Answer
from lcbench.analysis.run import GradedRun
from lcbench.common.terminal import dollars
from lcbench.conversation.evidence import ALL, evidence_scores
from lcbench.conversation.run import ConversationRun
from lcbench.conversation.scores import scores_of
from lcbench.report.document import GAP, Table, number, percent
from lcbench.report.naming import names_of, stamped
from lcbench.report.sections.verdict import cause_in_words
from lcbench.tasks.strategies import strategy_in_words

OUTCOMES = ("correct", "wrong", "abstained", "unreadable", "out of tokens", "missed, text lost", "no reply")
COUNTS_SHOWN = 4


def loaded_window(run: GradedRun) -> int | None:
    """The largest window that a request was answered in."""
    windows = [point.window for curve in run.curves for point in curve.points if point.window]
    return max(windows, default=run.manifest.deployment.loaded.window)


def effective_context(curve: Curve) -> str:
    """With retrieval the prompt holds only a part of the guide, so its tokens say nothing of reach."""
    found = curve.assessment

    def size(cards: int | None) -> str:
        return number(found.tokens(cards)) if curve.strategy == "full" else f"{number(cards)} cards"

    if found.confirmed:
        return size(found.confirmed) + "+" * (not found.accuracy_falls)
    return f"none (~{size(found.estimate)})" if found.estimate else "none" if found.cause else "too few answers"


def context_table(runs: Sequence[GradedRun]) -> Table:
    """A row for each run and strategy, with a column for each task."""
    tasks = list(dict.fromkeys(curve.task for run in runs for curve in run.intact))
    is_simulated, targets = all(run.manifest.deployment.simulated for run in runs), {run.target for run in runs}
    rows = []
    for run, name in zip(runs, names_of(runs, with_wording=False), strict=True):
        for strategy in dict.fromkeys(curve.strategy for curve in run.intact) or ["full"]:
            curves = {curve.task: curve for curve in run.intact if curve.strategy == strategy}
            row = {
                "model": name.removeprefix("SIMULATED " * is_simulated)
                + f", {strategy_in_words(strategy)}" * (strategy != "full"),
                "advertised": number(run.manifest.deployment.advertised_tokens),
            }
            for task in tasks:
                row[task if len(tasks) > 1 else "effective"] = (
                    effective_context(curves[task]) if task in curves else GAP
                )
            cut = sum(r.delivery in DAMAGED for r in run.graded if r.record.cell.strategy == strategy)
            rows.append(
                row
                | {
                    "then": _then(next(iter(curves.values()))) if curves else "no answers",
                    "cut": number(cut),
                    "target": str(run.target) if len(targets) > 1 else GAP,
                    "cost": dollars(run.spending.usd) if run.spending.usd != 0 and strategy == "full" else GAP,
                }
            )
    target = f" at {runs[0].target}" if len(targets) == 1 else ""
    title = stamped(f"Effective context in tokens, confirmed{target} (+ is at least, ~ is an estimate)", runs)
    return Table.of(title, {name: [row[name] for row in rows] for name in rows[0]}, ("model", "then", "target"))


def _then(curve: Curve) -> str:
    found = curve.assessment
    if not found.is_complete:
        return "not finished"
    where = f" at {found.tokens(found.shown_at):,}" if found.shown_at and curve.strategy == "full" else ""
    return (cause_in_words(curve) or GAP) + where


def strategies_table(runs: Sequence[ConversationRun]) -> Table:
    """Of each run's longest history."""
    results = []
    for run in runs:
        passes = {score.strategy: f"{score.passed}/{score.asked}" for score in scores_of(run)}
        results.append(passes | {score.strategy: percent(score.recall[ALL]) for score in evidence_scores(run)})
    columns = {name: [one.get(name, GAP) for one in results] for result in results for name in result}
    title = "Evidence recall" if all(map(evidence_scores, runs)) else "Right answers"
    return Table.of(stamped(f"{title} after the longest history", runs), {"model": names_of(runs)} | columns, ["model"])


def counts_table(runs: Sequence[GradedRun]) -> Table:
    """A count is seldom exact, so a reader wants to see by how much it is off."""
    rows = []
    for run, name in zip(runs, names_of(runs, with_wording=False), strict=True):
        by_size: dict[int, list[Answer]] = defaultdict(list)
        for request in run.graded:
            if request.record.reply and request.answers[0].question.is_count:
                by_size[request.record.cell.size] += request.answers
        for cards, answers in by_size.items():
            shown = answers[:: -(-len(answers) // COUNTS_SHOWN)]
            true = ", ".join(answer.question.truth or "" for answer in shown)
            given = ", ".join((answer.read or "")[:20] or answer.outcome.replace("_", " ") for answer in shown)
            right = sum(answer.outcome == "correct" for answer in answers)
            rows.append((name, number(cards), true, given, f"{right} of {len(answers)}"))
    title = stamped(f"True and given counts, up to {COUNTS_SHOWN} of each size", runs)
    return Table(title, ("model", "cards", "true", "given", "right"), rows, ("model", "true", "given"))


def outcomes_of(run: GradedRun, task: str, strategy: str) -> Counter[str]:
    """Every question, once. A miss on a prompt that lost text is the server's, not the model's."""
    outcomes: Counter[str] = Counter()
    for curve in run.curves:
        if (curve.task, curve.strategy) != (task, strategy):
            continue
        for point in (*curve.points, *curve.gaps):
            misses = {"wrong": point.wrong, "abstained": point.abstained, "unreadable": point.unreadable}
            outcomes.update(misses if curve.series == "intact" else {"missed, text lost": sum(misses.values())})
            outcomes.update(
                {"correct": point.correct, "out of tokens": point.out_of_tokens, "no reply": point.unscored}
            )
    return outcomes


def outcomes_table(runs: Sequence[GradedRun]) -> Table:
    rows = []
    for run, name in zip(runs, names_of(runs), strict=True):
        for curve in run.intact:
            outcomes = outcomes_of(run, curve.task, curve.strategy)
            rows.append((name, curve.subject, *(number(outcomes[outcome]) for outcome in OUTCOMES)))
    return Table(stamped("Questions by outcome", runs), ("run", "task", *OUTCOMES), rows, ("run", "task"))


def deployment_table(runs: Sequence[GradedRun]) -> Table:
    header = ("run", "provider", "server", "quantisation", "digest", "seed", "lcbench", "started")
    rows = []
    for run, name in zip(runs, names_of(runs), strict=True):
        manifest, found = run.manifest, run.manifest.deployment
        cells = (found.provider, found.server_version, found.quantisation, (found.digest or "")[:12])
        made = (str(manifest.seed), manifest.versions.get("lcbench"), manifest.created[:10])
        rows.append((name, *(cell or GAP for cell in (*cells, *made))))
    return Table(stamped("Deployments", runs), header, rows, header)
