"""The table and the sentence that open a report about one size and one rate of requests."""

from lcbench.analysis.decision import Decision, Option
from lcbench.analysis.spending import dollars
from lcbench.report.document import GAP, Paragraph, Section, Table, number
from lcbench.report.sections.sizes import accuracy
from lcbench.strategies import strategy_in_words

_HEADER = ("model", "strategy", "task", "accuracy (95%)", "against the target", "seconds", "a month", "with caching")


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
    table = Table(title, _HEADER, rows, ("model", "strategy", "task", "against the target"))
    return Section("Decision", [table, Paragraph(decision.sentence)] if rows else [Paragraph(decision.sentence)])


def _cost(option: Option, usd: float | None) -> str:
    if option.seconds is None:
        return GAP
    return "local" if option.local else dollars(usd)
