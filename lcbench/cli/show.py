"""`lcbench show`."""

from pathlib import Path

import click

from lcbench.cli import flags


@flags.command("show runs/gemma3-4b --wrong", "show runs/gemma3-4b --request lookup-full-25-1-1", takes_a_spec=False)
@click.argument("run", type=click.Path(path_type=Path))
@click.option("--wrong", is_flag=True, help="Only the answers that were missed.")
@click.option("--request", metavar="ID", help="Only this request, with its exact prompt.")
def show(run: Path, wrong: bool, request: str | None) -> None:
    """Show truth, reading and raw reply side by side."""
    from lcbench.report.render.terminal import say
    from lcbench.report.show import find_request, is_miss, print_prompt, print_request
    from lcbench.results import load_findings

    findings = load_findings(run)
    requests = [find_request(findings, request)] if request else findings.graded or findings.control
    if request:
        print_prompt(findings, requests[0])
    for graded in requests:
        print_request(graded, only_wrong=wrong)
    if wrong and not any(is_miss(answer) for graded in requests for answer in graded.answers):
        say("No answer was missed.")
