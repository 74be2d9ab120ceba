"""Tables that hold all runs side by side."""

from collections import Counter
from collections.abc import Sequence

from lcbench.analysis.curves import Curve
from lcbench.analysis.decision import Candidate, Decision
from lcbench.analysis.run import GradedRun
from lcbench.analysis.spending import dollars
from lcbench.report.document import GAP, Paragraph, Section, Table, number
from lcbench.report.naming import names_of, stamped
from lcbench.report.sections.sizes import accuracy
from lcbench.report.sections.verdict import cause_in_words
from lcbench.tasks.strategies import strategy_in_words

OUTCOMES = ("correct", "wrong", "abstained", "unreadable", "out of tokens", "missed, text lost", "no reply")


def loaded_window(run: GradedRun) -> int | None:
    """The largest window that a request was answered in."""
    windows = [point.window for curve in run.curves for point in curve.points if point.window]
    return max(windows, default=run.manifest.deployment.loaded.window)


def confirmed_tokens(curve: Curve) -> str:
    found = curve.assessment
    if not found.confirmed:
        return "none" if found.cause else "not enough data"
    return ("" if found.accuracy_falls else "at least ") + number(found.tokens(found.confirmed))


def context_table(runs: Sequence[GradedRun]) -> Table:
    rows = []
    for run, name in zip(runs, names_of(runs), strict=True):
        deployment, loaded = run.manifest.deployment, loaded_window(run)
        windows = (
            number(deployment.advertised_tokens),
            "up to " * bool(deployment.sizes_window and loaded) + number(loaded),
        )
        for curve in run.intact:
            found = curve.assessment
            limits = (confirmed_tokens(curve), number(found.confirmed), number(found.tokens(found.estimate)))
            rows.append((name, curve.subject, *windows, *limits, cause_in_words(curve) or GAP))
    header = ("run", "task", "advertised", "loaded", "confirmed", "in cards", "estimated", "then")
    return Table(stamped("Context in tokens", runs), header, rows, ("run", "task", "then"))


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


def decision_section(decision: Decision) -> Section:
    rows = [
        (
            option.name,
            strategy_in_words(option.strategy),
            result.task,
            accuracy(result.point) if result.point else GAP,
            result.status,
            number(option.seconds, 1),
            _cost(option, option.per_month_usd),
            _cost(option, option.per_month_cached_usd),
        )
        for option in decision.options
        for result in option.results
    ]
    title = f"{decision.cards:,} cards"
    if decision.requests_per_day:
        title += f", {decision.requests_per_day:,.10g} requests a day"
    if any(option.name.startswith("SIMULATED") for option in decision.options):
        title = f"With SIMULATED models: {title}"
    header = ("model", "strategy", "task", "accuracy (95%)", "against the target", "seconds", "a month", "with caching")
    table = Table(title, header, rows, ("model", "strategy", "task", "against the target"))
    return Section("Decision", [table, Paragraph(decision.sentence)] if rows else [Paragraph(decision.sentence)])


def _cost(option: Candidate, usd: float | None) -> str:
    if option.seconds is None:
        return GAP
    return "local" if option.local else dollars(usd)
