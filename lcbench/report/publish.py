"""Writes what follows from finished requests: the derived files, the figures and the pages."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from lcbench.analysis.decision import Decision
from lcbench.analysis.findings import Findings
from lcbench.errors import InputError
from lcbench.ledger.claim import slug
from lcbench.output import write_atomically
from lcbench.report.document import Document
from lcbench.report.export import answers_csv, joined, points_csv, write_derived
from lcbench.report.render.markdown import markdown_of
from lcbench.report.sections.brief import brief_of, focus_of
from lcbench.report.sections.contents import document_of
from lcbench.terminal import warn

PLOTS = Path("plots")


@contextmanager
def _sparing_the_collector() -> Iterator[None]:
    """Drawing sets off full collections, and each would walk every answer of every run again."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


@_sparing_the_collector()
def publish(
    runs: Sequence[Findings], out: Path | None = None, *, pages: bool = False, decision: Decision | None = None
) -> Path:
    """Returns the folder of the figures. `pages` adds the brief and the whole report."""
    from lcbench.report.figures.write import write_plots

    answers = [answers_csv(run) for run in runs]
    for run, table in zip(runs, answers, strict=True):
        try:
            write_derived(run, table)
        except OSError as error:
            warn(f"Can't update the tables in {run.folder.path}: {error.strerror}.")
    folder = out or PLOTS / (runs[0].name if len(runs) == 1 else slug("-vs-".join(run.name for run in runs)))
    focus = focus_of(runs, decision) if pages else None
    try:
        svgs = write_plots(runs, folder, everything=pages, mark_cards=decision.cards if decision else None, focus=focus)
        if pages:
            write_atomically(folder / "answers.csv", joined(answers))
            write_atomically(folder / "points.csv", points_csv(runs))
            _write_pages(runs, folder, svgs, brief_of(runs, svgs, focus, decision), decision)
    except OSError as error:
        raise InputError(
            f"Can't write to {folder}: {error.strerror}. The run is safe: use `lcbench report RUN --out DIR`."
        ) from None
    return folder


def _write_pages(
    runs: Sequence[Findings], folder: Path, svgs: Mapping[str, bytes], brief: Document, decision: Decision | None
) -> None:
    from lcbench.report.render.html import page_of
    from lcbench.report.render.pdf import pdf_of

    for name, document in (("brief", brief), ("report", document_of(runs, svgs, brief, decision))):
        write_atomically(folder / f"{name}.html", page_of(document, svgs).encode())
        write_atomically(folder / f"{name}.md", markdown_of(document).encode())
    write_atomically(folder / "brief.pdf", pdf_of(brief, folder))
