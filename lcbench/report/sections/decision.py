"""The ranked table of candidates, for `choose` and for a report's decision."""

from collections.abc import Callable, Sequence

from lcbench.analysis.decision import Candidate, Decision, Result, best_of, ranked
from lcbench.common.terminal import dollars
from lcbench.report.document import GAP, Paragraph, Section, Table, number
from lcbench.report.sections.sizes import accuracy, cold_and_warm
from lcbench.tasks.strategies import strategy_in_words


def _memory(one: Candidate) -> str:
    if one.least_memory_bytes:
        return f"over {one.least_memory_bytes / 1e9:.1f}"
    return number(one.memory_bytes and one.memory_bytes / 1e9, 1)


def _cost(one: Candidate, usd: float | None) -> str:
    if one.local:
        return "local"
    return dollars(usd) if usd is not None or one.seconds is not None else GAP


_COLUMNS: dict[str, Callable[[Candidate, Result], str]] = {
    "model": lambda one, _: one.name.removeprefix("SIMULATED "),
    "strategy": lambda one, _: strategy_in_words(one.strategy),
    "task": lambda _, result: result.task,
    "verdict": lambda _, result: result.status,
    "right (95%)": lambda _, result: accuracy(result.point) if result.point else GAP,
    "at tokens": lambda _, result: number(result.point.tokens) if result.point else GAP,
    "GB": lambda one, _: _memory(one),
    "cold / warm s": lambda one, _: cold_and_warm(one.cold_seconds, one.warm_seconds),
    "a request": lambda one, _: _cost(one, one.per_request_usd),
    "a month": lambda one, _: GAP if one.per_month_usd is None else dollars(one.per_month_usd),
    "with caching": lambda one, _: GAP if one.per_month_usd is None else dollars(one.per_month_cached_usd),
}


def decision_table(title: str, candidates: Sequence[Candidate]) -> Table:
    simulated = [one.name.startswith("SIMULATED") for one in candidates]
    rows = [(one, result) for one in ranked(candidates) for result in one.results if not result.is_left_out]
    rows += [(one, r) for one in candidates for r in one.results if r.is_left_out and not r.passes]
    columns = {name: [cell(*row) for row in rows] for name, cell in _COLUMNS.items()}
    if not all(simulated):
        columns["model"] = [one.name for one, _ in rows]
    for name, usual in (("strategy", strategy_in_words("full")), ("task", "lookup")):
        if set(columns[name]) == {usual}:
            del columns[name]
    title = f"SIMULATED: {title}" if any(simulated) else title
    return Table.of(title, columns, ("model", "strategy", "task", "verdict"))


def decision_section(decision: Decision) -> Section:
    traffic = f", {decision.requests_per_day:,.10g} requests a day" if decision.requests_per_day else ""
    table = [decision_table(decision.size + traffic, decision.options)] if decision.options else []
    return Section("Decision", [*table, Paragraph(decision.sentence)])


def choice_in_words(candidates: Sequence[Candidate], tokens: int) -> str:
    """The answer of `choose`."""
    statuses = {one.name: one.results[0].status for one in candidates if not (one.passes or one.has_failed)}
    undecided = " and ".join(name for name, status in statuses.items() if not status.startswith("not settled"))
    if not (best := best_of(candidates)):
        if undecided:
            return f"Undecided: none is confirmed at {tokens:,} tokens, and {undecided} may still qualify."
        return f"None qualifies at {tokens:,} tokens. Shorten the prompts, retrieve, or name other models."
    window = f", with num_ctx {best.num_ctx}" if best.num_ctx else ""
    is_free = best.local and any(one.cheapest for one in candidates)
    merit = "cheapest" if best.cheapest else "fastest that costs nothing" if is_free else "fastest"
    return (
        f"Use {best.name}{window}. Of those that are confirmed to get {100 * (best.target or 0):g}% right at "
        f"{tokens:,} tokens, it is the {merit}.{f' Not ruled out: {undecided}.' if undecided else ''}"
    )
