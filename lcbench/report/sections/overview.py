"""Tables that hold all runs side by side."""

from collections import Counter
from collections.abc import Sequence

from lcbench.analysis.curves import Curve
from lcbench.analysis.findings import Findings
from lcbench.report.document import GAP, Table, number
from lcbench.report.naming import names_of, stamped, unit_of

CAUSES = ("correct", "wrong", "abstained", "unreadable", "out of tokens", "missed, text lost", "no reply")
# What happens past the effective context.
LIMITS = {
    "recall": "accuracy falls",
    "window": "the window is full",
    "output": "replies run out of tokens",
    "memory": "memory runs out",
    "budget": "the budget ran out",
    "unreadable": "replies can't be read",
    "baseline": "short guides fail too",
    "untested": "not tested further",
    "unknown": "it fails, perhaps cut",
}


def intact(run: Findings) -> list[Curve]:
    return [curve for curve in run.curves if curve.series == "intact"]


def loaded_window(run: Findings) -> int | None:
    """The largest window that a request was answered in."""
    windows = [point.window for curve in run.curves for point in curve.points if point.window]
    return max(windows, default=run.manifest.deployment.loaded.window)


def effective_tokens(curve: Curve) -> str:
    if curve.effective is None:
        return "not enough data"
    if curve.effective.tokens is None:
        return "none"
    return ("" if curve.effective.is_the_limit else "at least ") + number(curve.effective.tokens)


def context_table(runs: Sequence[Findings]) -> Table:
    rows = []
    for run, name in zip(runs, names_of(runs), strict=True):
        deployment, loaded = run.manifest.deployment, loaded_window(run)
        windows = (number(deployment.advertised_tokens), "up to " * bool(deployment.sizes_window and loaded))
        for curve in intact(run):
            found = curve.effective
            passed = found is not None and found.cards is not None
            rows.append(
                (
                    name,
                    curve.subject,
                    windows[0],
                    windows[1] + number(loaded),
                    effective_tokens(curve),
                    f"{found.cards:,} {unit_of(run).plural}" if found and passed else GAP,
                    ("yes" if found.confirmed else "no") if found and passed else GAP,
                    LIMITS[found.limited_by] if found else GAP,
                )
            )
    header = ("run", "task", "advertised", "loaded", "effective", "size", "confirmed", "then")
    return Table(stamped("Context in tokens", runs), header, rows, ("run", "task", "confirmed", "then"))


def causes_of(run: Findings, task: str, strategy: str) -> Counter[str]:
    """Every question, once. A miss on a prompt that lost text is the server's, not the model's."""
    causes: Counter[str] = Counter()
    for curve in run.curves:
        if (curve.task, curve.strategy) != (task, strategy):
            continue
        for point in (*curve.points, *curve.gaps):
            misses = {"wrong": point.wrong, "abstained": point.abstained, "unreadable": point.unreadable}
            causes.update(misses if curve.series == "intact" else {"missed, text lost": sum(misses.values())})
            causes.update({"correct": point.correct, "out of tokens": point.out_of_tokens, "no reply": point.unscored})
    return causes


def causes_table(runs: Sequence[Findings]) -> Table:
    rows = []
    for run, name in zip(runs, names_of(runs), strict=True):
        for curve in intact(run):
            causes = causes_of(run, curve.task, curve.strategy)
            rows.append((name, curve.subject, *(number(causes[cause]) for cause in CAUSES)))
    return Table(stamped("Questions by outcome", runs), ("run", "task", *CAUSES), rows, ("run", "task"))


def deployment_table(runs: Sequence[Findings]) -> Table:
    header = ("run", "provider", "server", "quantisation", "digest", "seed", "lcbench", "started")
    rows = []
    for run, name in zip(runs, names_of(runs), strict=True):
        manifest, found = run.manifest, run.manifest.deployment
        cells = (found.provider, found.server_version, found.quantisation, (found.digest or "")[:12])
        made = (str(manifest.seed), manifest.versions.get("lcbench"), manifest.created[:10])
        rows.append((name, *(cell or GAP for cell in (*cells, *made))))
    return Table(stamped("Deployments", runs), header, rows, header)
