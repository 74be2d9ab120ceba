"""Writes what follows from finished requests: the derived files, the figures and the pages."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from lcbench.analysis.findings import Findings
from lcbench.errors import InputError
from lcbench.files import write_atomically
from lcbench.ledger.claim import slug
from lcbench.report.document import Section
from lcbench.report.export import answers_csv, joined, points_csv, write_derived
from lcbench.report.render.markdown import markdown_of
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
    runs: Sequence[Findings],
    out: Path | None = None,
    *,
    pages: bool = False,
    opening: Sequence[Section] = (),
    mark_cards: int | None = None,
) -> Path:
    """Returns the folder of the figures.

    `pages` adds the whole report, with `opening` before its verdict. `mark_cards` is marked on the curves.
    """
    from lcbench.report.figures.write import write_plots

    answers = [answers_csv(run) for run in runs]
    for run, table in zip(runs, answers, strict=True):
        try:
            write_derived(run, table)
        except OSError as error:
            warn(f"Can't update the tables in {run.folder.path}: {error.strerror}.")
    folder = out or PLOTS / (runs[0].name if len(runs) == 1 else slug("-vs-".join(run.name for run in runs)))
    try:
        svgs = write_plots(runs, folder, everything=pages, mark_cards=mark_cards)
        if pages:
            write_atomically(folder / "answers.csv", joined(answers))
            write_atomically(folder / "points.csv", points_csv(runs))
            _write_pages(runs, folder, svgs, opening)
    except OSError as error:
        raise InputError(
            f"Can't write to {folder}: {error.strerror}. The run is safe: use `lcbench report RUN --out DIR`."
        ) from None
    return folder


def _write_pages(runs: Sequence[Findings], folder: Path, svgs: Mapping[str, bytes], opening: Sequence[Section]) -> None:
    from lcbench.report.render.html import page_of

    document = document_of(runs, svgs, opening)
    write_atomically(folder / "report.html", page_of(document, svgs).encode())
    write_atomically(folder / "report.md", markdown_of(document).encode())
