"""`lcbench report`."""

from pathlib import Path
from typing import Any

import click

from lcbench.cli.options import TARGET, example, given, options


@click.command(epilog=example("report runs/gemma3-4b runs/mistral-7b"))
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Where to write. Default: plots/<name>.")
@options(*TARGET, "json")
def report(runs: tuple[Path, ...], out: Path | None, json: bool, **values: Any) -> None:
    """Grade runs again offline, compare them, and write a report.

    It writes one HTML page, Markdown, CSV, and figures as PNG, SVG and PDF.
    """
    from lcbench.analysis.findings import load_findings
    from lcbench.analysis.gate import enforce
    from lcbench.cli.measure import present
    from lcbench.settings import Settings, Target

    asked = Settings(**given(values))
    target = Target.of(asked.target, asked.relative_target) if asked.target or asked.relative_target else None
    findings = [load_findings(path, target) for path in dict.fromkeys(runs)]
    present(findings, out, as_json=json)
    enforce(findings, asked.require_cards, asked.require_tokens)
