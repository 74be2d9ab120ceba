"""The sections of a report, in the order in which they are read."""

import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from lcbench.analysis.comparison import comparisons
from lcbench.analysis.decision import Decision, unlike
from lcbench.analysis.run import GradedRun
from lcbench.analysis.wording import wording_of
from lcbench.conversation.run import ConversationRun
from lcbench.report.document import Block, Bullets, Code, Document, Paragraph, Picture, Section, Table
from lcbench.report.naming import names_of
from lcbench.report.sections.advice import next_step, setting_advice
from lcbench.report.sections.conversation import conversation_blocks, conversation_finding
from lcbench.report.sections.decision import decision_section
from lcbench.report.sections.differences import difference_blocks, difference_table
from lcbench.report.sections.misses import example_blocks
from lcbench.report.sections.overview import (
    context_table,
    counts_table,
    deployment_table,
    outcomes_table,
    strategies_table,
)
from lcbench.report.sections.remarks import remarks
from lcbench.report.sections.reproduce import command_line
from lcbench.report.sections.sizes import run_tables
from lcbench.report.sections.verdict import verdict

CAPTIONS = {
    "context": "Advertised is what the model claims, loaded is what the server gave it, and confirmed is the largest "
    "tested size whose accuracy is surely at the target or above. An arrow marks a deployment that never failed.",
    "accuracy": "Lines are set slightly apart, so that equal scores stay visible. Dashed lines with crosses are "
    "prompts that lost text: what users get, not what the model can do. A size without a score is a gap.",
    "accuracy-tokens": "The same answers against the size of the prompt in each model's own tokens.",
    "depth": "Accuracy by where the answer stands, with 95% intervals.",
    "heatmap": "Each cell holds few answers, so read patterns and not single cells. A cross marks a size that lost "
    "text, and a hatched cell has no scored answer.",
    "outcomes": "What became of every question, all sizes together. The shares depend on the sizes that a run tested.",
    "tokens": "A point below the diagonal is a prompt of which the server reported only a part.",
    "latency": "The median request, loading the model aside. Cached means that an earlier request had the same "
    "context, so the server was able to reuse it.",
    "strategies": "The intervals take the scenarios as a sample of what users might ask.",
    "evidence": "The share of what an answer needs that was in its prompt. Higher and further left is better.",
    "growth": "What each turn of the first conversation would send, scaled from its characters by the measured "
    "tokens of the questions.",
    "cost": "The mean request, at the prices stored with the run. A model without a price is not drawn.",
}
_PAIRING = (
    "Each run is set against an earlier one, on the questions that both answered about the same guides. "
    'Single sizes are listed further down, and among many, one may differ by chance. "No clear difference" '
    "does not say that there is none: the interval shows how large it could be."
)


def document_of(
    runs: Sequence[GradedRun], figures: Collection[str], brief: Document, decision: Decision | None = None
) -> Document:
    """The brief, and then each detail that has something to show. `figures` names those that were drawn."""
    named = list(zip(runs, names_of(runs), strict=True))
    compared = comparisons(runs)
    guides = [run for run in runs if run.has_target]

    def pictures(*kinds: str) -> list[Picture]:
        # Some kinds have a figure for each task: heatmap-lookup.
        kind_of = {name: name if name in CAPTIONS else name.partition("-")[0] for name in figures}
        return [Picture(name, CAPTIONS[kind]) for kind in kinds for name in figures if kind_of[name] == kind]

    parts: dict[str, Iterable[Block]] = {
        "Verdicts and next steps": [
            _shareable(block, run) for run, name in named for block in verdict_blocks(run, name)
        ],
        "Advertised, loaded, effective": [context_table(guides), *pictures("context")] if guides else [],
        "Worth knowing": [Paragraph(remark, name) for run, name in named for remark in remarks(run)],
        "Conversations": [
            *pictures("evidence", "strategies", "growth"),
            *(block for run, name in named if not run.has_target for block in tables_of(run, name)),
        ],
        "Accuracy": pictures("accuracy", "accuracy-tokens"),
        "Counts": [counts_table(guides)],
        "Differences": [Paragraph(_PAIRING), *difference_blocks(runs, compared)] if compared else [],
        "Depth": pictures("heatmap", "depth"),
        "Outcomes": [*pictures("outcomes"), outcomes_table(runs), *pictures("tokens")],
        "Time and cost": pictures("latency", "cost"),
        "Example failures": [block for run, name in named for block in example_blocks(run, name)],
        "Every size": [table for run, name in named if run.has_target for table in run_tables(run, name)],
        "Differences by size": [difference_table(runs, comparison, by_size=True) for comparison in compared],
        "Reproduce": [deployment_table(runs), *(Code(command_line(run)) for run in runs)],
    }
    details = [
        Section(title, shown, folded=True)
        for title, blocks in parts.items()
        if (shown := [block for block in blocks if not isinstance(block, Table) or block.rows])
    ]
    return replace(brief, sections=[*brief.sections, *([decision_section(decision)] if decision else []), *details])


def _shareable(block: Block, run: GradedRun) -> Block:
    """A report may be passed on, so it never shows a path from the root."""
    if not (isinstance(block, Code) and run.folder.path.is_absolute()):
        return block
    path = str(run.folder.path)
    return Code(block.text.replace(shlex.quote(path), "RUN_FOLDER").replace(repr(path)[1:-1], "RUN_FOLDER"))


def results_blocks(runs: Sequence[GradedRun]) -> Iterator[Block]:
    """For a terminal, where the last lines are read first. Several runs get one table and one next step."""
    if len(runs) == 1:
        (run,), (name,) = runs, names_of(runs)
        yield from (*tables_of(run, name), *map(Paragraph, remarks(run)), *verdict_blocks(run, name))
        return
    if conversations := [run for run in runs if isinstance(run, ConversationRun)]:
        yield strategies_table(conversations)
    if guides := [run for run in runs if run.has_target]:
        yield context_table(guides)
        if reason := unlike(guides):
            yield Paragraph(f"They can't be ranked, because {reason}.")
        elif len({wording_of(run) for run in guides}) > 1:
            yield Paragraph("They were asked in different ways, which can itself change a score.")
        yield from _one_step(guides)


def _one_step(runs: Sequence[GradedRun]) -> Iterator[Block]:
    """For a run that is unfinished, else for one that lost text, and else for the one that may reach furthest."""
    named = zip(runs, names_of(runs, with_wording=False), strict=True)
    firsts = [(run, name, run.intact[0].assessment) for run, name in named if run.intact]
    firsts.sort(key=lambda one: (one[2].is_complete, one[0].curves == one[0].intact, -(one[2].estimate or 0)))
    for run, name, _ in firsts:
        if step := next_step(run, run.intact[0]):
            yield Paragraph(step.words, name)
            yield from [Code(step.command)] if step.command else []
            return


def tables_of(run: GradedRun, name: str) -> Iterable[Block]:
    return conversation_blocks(run, name) if isinstance(run, ConversationRun) else run_tables(run, name)


def verdict_blocks(run: GradedRun, name: str) -> Iterator[Block]:
    if isinstance(run, ConversationRun):
        yield Paragraph(conversation_finding(run), name)
        return
    offered = set()
    for curve in run.intact:
        lines = verdict(run, curve, setting_advice(run, curve))
        step = next_step(run, curve)
        if step in offered:
            step = None
        offered.add(step)
        yield Bullets(f"{name}, {curve.subject}", list(filter(None, [*lines, step.words if step else ""])))
        if step and step.command:
            yield Code(step.command)
    if not run.curves:
        yield Paragraph("Not enough data: no request has finished.", name)
