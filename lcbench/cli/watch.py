"""`lcbench watch`."""

from dataclasses import asdict
from pathlib import Path

import click

from lcbench.cli import flags
from lcbench.common.errors import CheckFailed, Incomplete
from lcbench.common.terminal import note


@flags.command(
    "watch -- python app.py",
    "watch --port 11435 --upstream http://127.0.0.1:11434",
    takes_a_spec=False,
    context_settings={"allow_interspersed_args": False},
)
@click.argument("command", nargs=-1)
@click.option(
    "--port", type=click.IntRange(0, 65_535), default=0, metavar="N", help="The loopback port. Default: a free one."
)
@click.option(
    "--upstream", metavar="URL", help="The real server. Default: OLLAMA_HOST, and OPENAI_BASE_URL for /v1 if it is set."
)
@click.option(
    "--run",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="A finished run. Also count the prompts that are longer than its effective context.",
)
@click.option(
    "--save",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Append each prompt and reply to this JSON Lines file, with known secrets hidden.",
)
@flags.as_json
def watch(
    command: tuple[str, ...], port: int, upstream: str | None, run: Path | None, save: Path | None, json: bool
) -> int:
    """Say which of an application's own requests lose text, and which are read again.

    It passes everything on to the real server. A COMMAND is watched through OLLAMA_HOST, OLLAMA_API_BASE,
    OPENAI_BASE_URL and ANTHROPIC_BASE_URL, and watch ends with it. Exit 1 means lost text. Otherwise a command
    that fails gives the status, and exit 3 means that nothing came through or a prompt could not be judged.
    """
    from lcbench.analysis.delivery import DAMAGED
    from lcbench.report.render.terminal import print_json, say
    from lcbench.watch import session, summary

    effective = summary.read_effective_context(run) if run else None
    watched = session.watch(upstream, port, command, save, lambda v: note(summary.live_line(v)), keep_stdout=json)
    verdicts = watched.verdicts
    lost = sum(verdict.delivery in DAMAGED for verdict in verdicts)
    if json:
        compared = effective and asdict(effective) | {
            "prompts": len(effective.prompts_in(verdicts)),
            "longer": effective.longer_in(verdicts),
        }
        print_json(
            {
                "format": 1,
                "lost_text": lost,
                "command_status": watched.command_status,
                "probes": watched.probes,
                "other_requests": watched.other_requests,
                "unjudged_routes": watched.unjudged_routes,
                "models": list(map(asdict, summary.summarise(verdicts))),
                "effective_context": compared,
                "requests": [verdict.public() for verdict in verdicts],
            }
        )
    else:
        for sentence in summary.sentences(verdicts, watched.unjudged_routes, effective):
            say(sentence)
    if watched.command_status:
        note(f"The command failed with exit status {watched.command_status}.")
    if lost:
        raise CheckFailed(f"{lost:,} of {len(verdicts):,} request(s) lost text. The summary gives the fix.")
    if watched.command_status:
        return watched.command_status
    unjudged = sum(verdict.delivery in summary.UNJUDGED for verdict in verdicts) + sum(watched.unjudged_routes.values())
    if unjudged:
        raise Incomplete(
            f"{unjudged:,} request(s) could not be judged, so text may have been lost. Their lines say why."
        )
    if not verdicts:
        raise Incomplete("No prompt came through. Check that the application uses the address of watch.")
    return 0
