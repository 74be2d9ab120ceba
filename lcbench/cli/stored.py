"""The commands on stored runs: `report`, `show`, `label` and `runs`."""

from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from lcbench.cli import flags
from lcbench.common.errors import InputError
from lcbench.common.terminal import note


@flags.command(
    "report runs/gemma3-4b runs/mistral-7b", "report runs/gemma3-4b --guide-cards 400 --requests-per-day 1000"
)
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=flags.PATH)
@click.option("--out", type=flags.PATH, metavar="DIR", help="Where to write. Default: plots/<name>.")
@flags.as_json
def report(runs: tuple[Path, ...], out: Path | None, json: bool, **values: Any) -> None:
    """Grade runs again offline, compare them, and write a report.

    RUN is a run, or a folder that holds runs. It writes a one-page brief, the full report as HTML and
    Markdown, tables as CSV, and each figure.
    """
    from lcbench.analysis.gate import enforce
    from lcbench.cli.present import present
    from lcbench.commands.report import prepare_report
    from lcbench.options import spec_of

    contents = prepare_report(runs, spec := spec_of("report", **values), out)
    folder = present(contents.runs, contents.write, contents.decision, as_json=json, paths={})
    note(f"The report is {folder / 'report.html'}. The one-page brief is {folder / 'brief.pdf'}.")
    enforce(contents.runs, spec.require_cards, spec.require_tokens, stored=True)


@flags.command(
    "show runs/gemma3-4b --wrong --cards 200", "show runs/gemma3-4b --request lookup-full-25-1-1", takes_a_spec=False
)
@click.argument("run", type=flags.PATH)
@click.option("--wrong", is_flag=True, help="Only the misses.")
@click.option("--cards", metavar="N,N", help="Only these sizes. For a conversation, they are its messages.")
@click.option("--tasks", "--task", metavar="NAME,NAME", help="Only these tasks.")
@click.option("--request", metavar="ID", help="Only this request, with its exact prompt.")
def show(run: Path, wrong: bool, cards: str | None, tasks: str | None, request: str | None) -> None:
    """Show the answers of a run, and explain each miss."""
    from lcbench.options import spec_of
    from lcbench.report import show
    from lcbench.report.load import load_run

    sizes = [0] if cards == "0" else spec_of(cards=cards).cards
    show.show(load_run(run), request, sizes or (), spec_of(tasks=tasks).tasks or (), wrong=wrong)


@flags.command(
    "label runs/gemma3-4b-memory --export mine.csv", "label runs/gemma3-4b-memory --read mine.csv", takes_a_spec=False
)
@click.argument("run", type=flags.PATH)
@click.option("--export", type=flags.PATH, metavar="FILE", help="Write a sample of answers, to label yes or no.")
@click.option("--sample", type=click.IntRange(min=1), default=40, metavar="N", help="Its size. Default: 40.")
@click.option("--read", type=flags.PATH, metavar="FILE", help="Store your labels in the run, and show the agreement.")
def label(run: Path, export: Path | None, sample: int, read: Path | None) -> None:
    """Check a memory run's judge and patterns against your own labels."""
    from lcbench.conversation.records import labels_in
    from lcbench.conversation.run import ConversationRun
    from lcbench.report.export import answers_csv, write_derived
    from lcbench.report.labels import export_sample, read_labels
    from lcbench.report.load import load_run
    from lcbench.report.render.terminal import print_blocks, say
    from lcbench.report.sections.conversation import agreement_blocks

    if (export is None) == (read is None):
        raise InputError("Give either --export FILE or --read FILE.")
    loaded = load_run(run)
    if not isinstance(loaded, ConversationRun):
        raise InputError(f"{run} is graded by exact values, which need no labels. Give a run of `lcbench memory`.")
    if export:
        say(f"{export} holds {export_sample(loaded, export, sample)} answers. Write yes or no under label.")
    elif read:
        labels = read_labels(loaded, read)
        if loaded.folder.is_read_only():
            say(f"{run} was made by an earlier release and is only read, so these labels are not stored.")
        else:
            loaded.folder.tables.check()
            (journal := labels_in(loaded.folder)).repair()
            for entry in labels:
                journal.append(entry)
            write_derived(loaded, answers_csv(loaded))
        print_blocks(agreement_blocks(loaded, labels))


@flags.command("runs", "runs --model gemma3:4b --since 2026-11-01", takes_a_spec=False)
@click.argument("folder", metavar="[DIR]", default="runs", type=flags.PATH)
@click.option("--model", metavar="TEXT", help="Only deployments with this in their name, and what changed in each.")
@click.option("--command", type=click.Choice(["sweep", "limit", "compare", "memory"]), help="Only its runs.")
@click.option("--since", type=click.DateTime(["%Y-%m-%d"]), metavar="YYYY-MM-DD", help="Only runs from this day on.")
@flags.as_json
def runs(folder: Path, model: str | None, command: str | None, since: datetime | None, json: bool) -> None:
    """List the runs in a folder, with what each found and cost.

    DIR is runs by default, and the folders in it are searched too. The newest run comes last.
    """
    from lcbench.commands.runs import list_runs, table_of
    from lcbench.report.render.terminal import aligned, print_json

    entries = list_runs(folder, model, command, since.date().isoformat() if since else None)
    if json:
        print_json({"runs": list(map(asdict, entries))})
    elif entries:
        print(*aligned(table_of(entries, with_changes=bool(model))), sep="\n")
    else:
        note(f"No run in {folder} matches. Without the options, `lcbench runs` lists them all.")
