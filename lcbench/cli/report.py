"""`lcbench report`."""

from pathlib import Path

import click

from lcbench.cli.options import TARGET, example, options


@click.command(epilog=example("report runs/gemma3-4b runs/mistral-7b"))
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="Where to write. Default: plots/<name>.")
@options(*TARGET, "json")
def report(
    runs: tuple[Path, ...], out: Path | None, target: float | None, relative_target: float | None, json: bool
) -> None:
    """Grade and draw runs again, offline."""
    from lcbench.analysis.findings import load_findings
    from lcbench.cli.measure import present
    from lcbench.settings import Target

    goal = None if target is None and relative_target is None else Target.of(target, relative_target)
    present([load_findings(path, goal) for path in dict.fromkeys(runs)], out, as_json=json)
