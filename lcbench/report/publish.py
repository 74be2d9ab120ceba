"""Writes what follows from finished requests: the derived files, the figures and the pages."""

from collections.abc import Collection, Mapping, Sequence
from itertools import count
from pathlib import Path

from lcbench.analysis.decision import Decision
from lcbench.analysis.run import GradedRun
from lcbench.common.errors import InputError
from lcbench.common.output import OutputFolder
from lcbench.common.terminal import note, warn
from lcbench.ledger.claim import slug
from lcbench.ledger.folder import RunFolder
from lcbench.report.export import answers_csv, joined, points_csv, write_derived
from lcbench.report.render.markdown import markdown_of
from lcbench.report.sections.brief import Focus, brief_of, focus_of
from lcbench.report.sections.contents import document_of
from lcbench.spec import RunSpec

PLOTS = Path("plots")


def publish(
    runs: Sequence[GradedRun],
    out: Path | None = None,
    *,
    name: str = "",
    pages: bool = False,
    decision: Decision | None = None,
    formats: Sequence[str] = RunSpec.formats,
) -> Path:
    """Returns the folder of the figures: `out`, or one under plots/. `pages` adds the brief and the whole report."""
    from lcbench.report.figures.write import figure_files

    name = name or (runs[0].name if len(runs) == 1 else slug("-vs-".join(run.name for run in runs)))
    folder = out or default_folder(runs, name, _report_files())
    answers = [answers_csv(run) for run in runs]
    for run, table in zip(runs, answers, strict=True):
        try:
            if run.is_as_made:
                write_derived(run, table)
        except (OSError, InputError) as error:
            warn(f"The tables in {run.folder.path} are not updated. {getattr(error, 'strerror', error)}")
    focus = focus_of(runs, decision) if pages else None
    # The pages hold their figures as SVG or PNG, whichever files are asked for.
    kinds, cards = {*formats, *["svg", "png"] * pages}, decision.cards if decision else None
    figures = figure_files(runs, kinds=kinds, everything=pages, mark_cards=cards, focus=focus)
    files = {name: data for name, data in figures.items() if name.endswith(tuple(formats))}
    if pages:
        files |= {"answers.csv": joined(answers), "points.csv": points_csv(runs)}
        files |= _pages(runs, figures, formats[0], focus, decision)
    try:
        if "report.html" in OutputFolder(folder, _report_files()).replace(files, subject_of(runs)):
            note(f"The report in {folder} was of earlier answers, and is removed. `lcbench report` writes it again.")
    except OSError as error:
        raise InputError(
            f"Can't write to {folder}: {error.strerror}. The run is safe: use `lcbench report RUN --out DIR`."
        ) from None
    return folder


def check_report_folder(out: Path, runs: Sequence[GradedRun]) -> None:
    OutputFolder(out, _report_files()).check()
    is_its_own = [run.folder.path.resolve() for run in runs] == [out.resolve()]
    if RunFolder(out).exists() and (not is_its_own or RunFolder(out).is_read_only()):
        raise InputError(f"{out} is a run, whose answers.csv this report would replace. Choose another --out.")


def default_folder(runs: Sequence[GradedRun], name: str, files: Collection[str]) -> Path:
    """The first folder of this name that holds nothing about other runs, and nothing of the user's in the way."""
    folders = (PLOTS / (name if number == 1 else f"{name}--{number}") for number in count(1))
    free = (folder for folder in folders if OutputFolder(folder, files).is_free_for(subject_of(runs)))
    return next(folder for folder in free if not RunFolder(folder).exists())


def subject_of(runs: Sequence[GradedRun]) -> str:
    """The runs' folders, in a form that stays the same when the whole project is moved."""
    here = Path.cwd().resolve()
    paths = (run.folder.path.resolve() for run in runs)
    return "\n".join((path.relative_to(here) if path.is_relative_to(here) else path).as_posix() for path in paths)


def _report_files() -> list[str]:
    from lcbench.report.figures.write import FIGURE_FILES

    pages = [f"{name}.{kind}" for name in ("report", "brief") for kind in ("html", "md")]
    return [*pages, "brief.pdf", "answers.csv", "points.csv", *FIGURE_FILES]


def _pages(
    runs: Sequence[GradedRun], figures: Mapping[str, bytes], kind: str, focus: Focus | None, decision: Decision | None
) -> dict[str, bytes]:
    from lcbench.report.render.html import page_of
    from lcbench.report.render.pdf import pdf_of

    svgs = {name.removesuffix(".svg"): data for name, data in figures.items() if name.endswith(".svg")}
    brief = brief_of(runs, svgs, focus, decision)
    files = {"brief.pdf": pdf_of(brief, figures)}
    for name, document in (("brief", brief), ("report", document_of(runs, svgs, brief, decision))):
        files |= {f"{name}.html": page_of(document, svgs).encode(), f"{name}.md": markdown_of(document, kind).encode()}
    return files
