"""The commands on stored runs: `report`, `show`, `label` and `runs`."""

from dataclasses import asdict
from datetime import datetime
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from lcbench.cli import flags
from lcbench.common.errors import InputError
from lcbench.common.terminal import printable

if TYPE_CHECKING:
    from lcbench.commands.runs import Entry


_HEADER = ("date (UTC)", "run", "deployment", "status", "cost", "finding")
_STATUS = {True: "finished", False: "not finished", None: "not recorded"}


@flags.command(
    "report runs/gemma3-4b runs/mistral-7b", "report runs/gemma3-4b --guide-cards 400 --requests-per-day 1000"
)
@click.argument("runs", metavar="RUN...", nargs=-1, required=True, type=flags.PATH)
@click.option(
    "--guide-cards", type=click.IntRange(min=1), metavar="N", help="Your guide's size: opens with a decision."
)
@click.option("--out", type=flags.PATH, metavar="DIR", help="Where to write. Default: plots/<name>.")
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
    from lcbench.commands.report import prepare_report
    from lcbench.options import spec_of

    spec = spec_of("report", **values)
    contents = prepare_report(runs, spec, guide_cards, requests_per_day, out)
    present(contents.runs, out, name=contents.name, as_json=json, pages=True, decision=contents.decision)
    enforce(contents.runs, spec.require_cards, spec.require_tokens, stored=True)


@flags.command("show runs/gemma3-4b --wrong", "show runs/gemma3-4b --request lookup-full-25-1-1", takes_a_spec=False)
@click.argument("run", type=flags.PATH)
@click.option("--wrong", is_flag=True, help="Only the answers that were missed.")
@click.option("--request", metavar="ID", help="Only this request, with its exact prompt.")
def show(run: Path, wrong: bool, request: str | None) -> None:
    """Show truth, reading and raw reply side by side."""
    from lcbench.report.load import load_run
    from lcbench.report.render.terminal import say
    from lcbench.report.show import find_request, is_miss, print_prompt, print_request

    loaded = load_run(run)
    requests = [find_request(loaded, request)] if request else loaded.graded or loaded.pilot
    if request:
        print_prompt(loaded, requests[0])
    for graded in requests:
        print_request(graded, only_wrong=wrong)
    if wrong and not any(is_miss(answer) for graded in requests for answer in graded.answers):
        say("No answer was missed.")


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


@flags.command("runs", "runs archive/ --json", takes_a_spec=False)
@click.argument("folder", metavar="[DIR]", default="runs", type=flags.PATH)
@flags.as_json
def runs(folder: Path, json: bool) -> None:
    """List the runs in a folder, with what each found and cost.

    DIR is runs by default, and the folders in it are searched too. The newest run comes last.
    """
    from lcbench.commands.runs import list_runs

    entries = list_runs(folder)
    if json:
        print(dumps({"runs": list(map(asdict, entries))}, indent=2, allow_nan=False))
    else:
        _print_rows([_HEADER, *map(_row, entries)])


def _row(entry: "Entry") -> tuple[str, ...]:
    date = f"{datetime.fromisoformat(entry.created):%Y-%m-%d %H:%M}" if entry.created else "-"
    name = f"{entry.model} ({entry.label})" if entry.label else entry.deployment or "-"
    about = (date, entry.path, f"SIMULATED {name}" if entry.simulated else name)
    if entry.error:
        return (*about, "unreadable", "unknown", entry.error)
    status = _STATUS[entry.finished] + (f" ({entry.stopped})" if entry.stopped else "")
    return (*about, status, _cost(entry), entry.finding or "-")


def _cost(entry: "Entry") -> str:
    from lcbench.analysis.spending import dollars

    unsettled = f" + up to {dollars(entry.unsettled_usd)}" if entry.cost_usd and entry.unsettled_usd else ""
    return dollars(entry.cost_usd) + unsettled


def _print_rows(rows: list[tuple[str, ...]]) -> None:
    """No cell is shortened. The tables of `report.render` would do this too, but importing them loads NumPy."""
    from rich.cells import cell_len

    cells = [[printable(" ".join(cell.split())) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        print("  ".join(padded).rstrip())
