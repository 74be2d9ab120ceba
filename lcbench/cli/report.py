"""`lcbench report`."""

from pathlib import Path
from typing import Any

import click

from lcbench.cli import flags


@flags.command(
    "report runs/gemma3-4b runs/mistral-7b", "report runs/gemma3-4b --guide-cards 400 --requests-per-day 1000"
)
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--guide-cards", type=click.IntRange(min=1), metavar="N", help="Your guide's size: opens with a decision."
)
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Where to write. Default: plots/<name>.")
@flags.traffic
@flags.as_json
def report(
    runs: tuple[Path, ...],
    guide_cards: int | None,
    requests_per_day: float | None,
    out: Path | None,
    json: bool,
    **values: Any,
) -> None:
    """Grade runs again offline, compare them, and write a report.

    RUN is a run, or a folder that holds runs. It writes one HTML page, Markdown, CSV, and figures
    as PNG, SVG and PDF.
    """
    from lcbench.analysis.gate import enforce
    from lcbench.cli.present import present
    from lcbench.options import spec_of
    from lcbench.reporting import prepare_report

    spec = spec_of("report", **values)
    contents = prepare_report(runs, spec, guide_cards, requests_per_day, out)
    present(contents.runs, out, name=contents.name, as_json=json, pages=True, decision=contents.decision)
    enforce(contents.runs, spec.require_cards, spec.require_tokens, stored=True)
