"""`lcbench report`."""

from pathlib import Path
from typing import Any

import click

from lcbench.cli.options import TARGET, example, names, options
from lcbench.errors import InputError


@click.command(
    epilog=example(
        "report runs/gemma3-4b runs/mistral-7b", "report runs/gemma3-4b --guide-cards 400 --requests-per-day 1000"
    )
)
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--guide-cards", type=click.IntRange(min=1), metavar="N", help="Your guide's size: opens with a decision."
)
@click.option("--tasks", type=names, metavar="NAME,NAME", help="The tasks that the decision rests on. Default: all.")
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Where to write. Default: plots/<name>.")
@options("requests_per_day", "prices", *TARGET, "json")
def report(
    runs: tuple[Path, ...],
    guide_cards: int | None,
    requests_per_day: float | None,
    out: Path | None,
    json: bool,
    **values: Any,
) -> None:
    """Grade runs again offline, compare them, and write a report.

    It writes one HTML page, Markdown, CSV, and figures as PNG, SVG and PDF.
    """
    from lcbench.analysis.decision import decide
    from lcbench.analysis.gate import enforce
    from lcbench.analysis.traffic import check_rate
    from lcbench.cli.measure import present
    from lcbench.models.prices import read_prices
    from lcbench.results import load_findings
    from lcbench.settings import Settings, Target, known
    from lcbench.tasks import TASKS

    settings = Settings.of(**values)
    asked, tasks = settings.goal, settings.questions.tasks
    if (guide_cards is None) != (requests_per_day is None) or (tasks and not guide_cards):
        raise InputError("A decision needs both --guide-cards N and --requests-per-day R. Add the missing one.")
    target = Target.of(asked.target, asked.relative_target) if asked.target or asked.relative_target else None
    prices = read_prices(settings.limits.prices)
    findings = [load_findings(path, target, prices) for path in dict.fromkeys(runs)]
    decision = None
    if guide_cards and requests_per_day is not None:
        check_rate(requests_per_day)
        decision = decide(findings, guide_cards, requests_per_day, known(tasks or (), TASKS, "task"))
    present(findings, out, as_json=json, pages=True, decision=decision)
    enforce(findings, asked.require_cards, asked.require_tokens)
