"""`lcbench label`."""

from pathlib import Path

import click

from lcbench.cli import flags
from lcbench.errors import InputError

_PATH = click.Path(path_type=Path)


@flags.command(
    "label runs/gemma3-4b-memory --export mine.csv", "label runs/gemma3-4b-memory --read mine.csv", takes_a_spec=False
)
@click.argument("run", type=_PATH)
@click.option("--export", type=_PATH, metavar="FILE", help="Write a sample of answers, to label yes or no.")
@click.option("--sample", type=click.IntRange(min=1), default=40, metavar="N", help="Its size. Default: 40.")
@click.option("--read", type=_PATH, metavar="FILE", help="Store your labels in the run, and show the agreement.")
def label(run: Path, export: Path | None, sample: int, read: Path | None) -> None:
    """Check a memory run's judge and patterns against your own labels."""
    from lcbench.conversation.causes import ConversationRun
    from lcbench.conversation.records import labels_in
    from lcbench.report.export import answers_csv, write_derived
    from lcbench.report.labels import export_sample, read_labels
    from lcbench.report.render.terminal import print_blocks, say
    from lcbench.report.sections.conversation import agreement_blocks
    from lcbench.results import load_findings

    if (export is None) == (read is None):
        raise InputError("Give either --export FILE or --read FILE.")
    findings = load_findings(run)
    if not isinstance(findings, ConversationRun):
        raise InputError(f"{run} is graded by exact values, which need no labels. Give a run of `lcbench memory`.")
    if export:
        say(f"{export} holds {export_sample(findings, export, sample)} answers. Write yes or no under label.")
    elif read:
        labels = read_labels(findings, read)
        if findings.folder.is_read_only():
            say(f"{run} was made by an earlier release and is only read, so these labels are not stored.")
        else:
            findings.folder.tables.check()
            (journal := labels_in(findings.folder)).repair()
            for entry in labels:
                journal.append(entry)
            write_derived(findings, answers_csv(findings))
        print_blocks(agreement_blocks(findings, labels))
