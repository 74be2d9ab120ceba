"""The tables of one run: its control, each size, and the memory of each window."""

from collections.abc import Callable

from lcbench.analysis.points import Point
from lcbench.analysis.run import GradedRun
from lcbench.analysis.wording import in_words, pilot_scores
from lcbench.common.terminal import dollars
from lcbench.report.document import GAP, Table, number, percent


def accuracy(point: Point) -> str:
    if point.accuracy is None or point.low is None or point.high is None:
        return GAP
    return f"{point.accuracy:.0%} ({100 * point.low:.0f}-{100 * point.high:.0f})"


def _delivery(point: Point) -> str:
    if len(point.delivery) == 1:
        return next(iter(point.delivery))
    return ", ".join(f"{count} {name}" for name, count in point.delivery.items())


def cold_and_warm(cold: float | None, warm: float | None) -> str:
    return GAP if cold is None and warm is None else f"{number(cold, 1)} / {number(warm, 1)}"


def _count(field: str) -> Callable[[Point], str]:
    return lambda point: GAP if point.seconds is None else number(getattr(point, field))


_COLUMNS: dict[str, Callable[[Point], str]] = {
    "tokens": lambda point: number(point.tokens),
    "window": lambda point: number(point.window),
    "delivery": _delivery,
    "accuracy (95%)": accuracy,
    "tool": lambda point: percent(point.right_tool),
    "argument": lambda point: percent(point.right_argument),
    "rule": lambda point: percent(point.right_rule),
    "wrong": _count("wrong"),
    "abstained": _count("abstained"),
    "unreadable": _count("unreadable"),
    "out of tokens": _count("out_of_tokens"),
    "unscored": _count("unscored"),
    "mean error": lambda point: number(point.mean_error, 1),
    "seconds, cold / warm": lambda point: cold_and_warm(point.cold_seconds, point.warm_seconds),
    "first token": lambda point: cold_and_warm(point.cold_first_token_seconds, point.warm_first_token_seconds),
    "tokens/s": lambda point: number(point.tokens_per_second),
    "cost a request": lambda point: GAP if point.cost_usd is None else dollars(point.cost_usd),
}


def run_tables(run: GradedRun, run_name: str) -> list[Table]:
    return [
        table
        for table in (pilot_table(run, run_name), *size_tables(run, run_name), window_table(run, run_name))
        if table
    ]


def pilot_table(run: GradedRun, run_name: str) -> Table | None:
    rows = [
        (
            in_words(score),
            f"{score.correct} of {score.asked}",
            percent(score.correct / score.asked),
            "kept" * score.kept,
        )
        for score in pilot_scores(run)
    ]
    header = ("way of asking", "right", "share", "")
    return (
        Table(f"{run_name}: control, on short guides that are not scored", header, rows, header[:1])
        if len(rows) > 1
        else None
    )


def size_tables(run: GradedRun, run_name: str) -> list[Table]:
    """One table per task and strategy, one row per size and kind of delivery."""
    points: dict[str, list[Point]] = {}
    for curve in run.curves:
        points.setdefault(curve.subject, []).extend([*curve.points, *curve.gaps])
    tables = []
    for title, listed in points.items():
        listed.sort(key=lambda point: point.cards)
        columns = {run.unit: [number(point.cards) for point in listed]}
        columns |= {name: [cell(point) for point in listed] for name, cell in _COLUMNS.items()}
        if run.manifest.deployment.is_function:
            columns["delivery"] = [cell.replace("unverified", "not observed") for cell in columns["delivery"]]
        tables.append(Table.of(f"{run_name}: {title}", columns, ["delivery"]))
    return tables


def window_table(run: GradedRun, run_name: str) -> Table | None:
    """What each loaded window took."""
    points = [point for curve in run.curves for point in curve.points if point.window and point.memory_bytes]
    by_window = {point.window or 0: point for point in points}
    rows = [
        (number(window), number((point.memory_bytes or 0) / 1e9, 2), percent(point.gpu_share))
        for window, point in sorted(by_window.items())
    ]
    return Table(f"{run_name}: memory", ("window", "GB", "on the GPU"), rows) if rows else None
