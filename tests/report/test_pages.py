import csv
import shlex
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from lcbench.analysis.decision import decide
from lcbench.models.prices import Price, Rates
from lcbench.report.document import Code, Document, Paragraph, Section, Table
from lcbench.report.load import load_run
from lcbench.report.publish import publish
from lcbench.report.render.markdown import markdown_of
from lcbench.report.render.terminal import print_blocks
from lcbench.report.sections.brief import brief_of, focus_of
from lcbench.report.sections.contents import document_of
from lcbench.report.sections.reproduce import command_line

pytestmark = pytest.mark.slow

MARKUP = "<b>*a*</b> | [b](c) `d` $e^$ &amp; \\"


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def tables(document):
    return [block for section in document.sections for block in section.blocks if isinstance(block, Table)]


@pytest.mark.figures
def test_every_figure_comes_in_the_formats_asked_for_and_says_simulated(swept):
    run = swept("sim/truncating --tasks lookup --cards 20,200 --label", f"{MARKUP} --> \uffff")
    price = Price(
        [Rates(above=0, input=1, output=2, thinking=2, cache_read=0.1, cache_write=1.25)],
        source="a test",
        date="2026-01-01",
    )
    run = replace(run, manifest=replace(run.manifest, prices={run.manifest.model: price}))
    folder = publish([run], pages=True, decision=decide([run], 150, 1000, ()), formats=("png", "svg", "pdf"))
    names = {"context", "accuracy", "accuracy-tokens", "depth", "heatmap-lookup", "outcomes", "tokens"}
    for name in names | {"latency", "cost", "brief-figure"}:
        assert (folder / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert (folder / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert ElementTree.parse(folder / f"{name}.svg")
        assert "SIMULATED: " in (folder / f"{name}.svg").read_text(encoding="utf-8")
        assert f"]({name}.png)" in (folder / "report.md").read_text(encoding="utf-8")
    assert "your size (150)" in (folder / "accuracy.svg").read_text(encoding="utf-8")


@pytest.mark.figures
def test_a_run_without_points_still_gets_a_report(swept):
    refused = swept("sim/truncating,cut=refuse --tasks lookup --cards 400")
    folder = publish([refused, replace(refused, graded=[])], pages=True)
    assert not (folder / "accuracy.png").exists()
    assert "no request has finished" in (folder / "report.html").read_text(encoding="utf-8")


def test_the_verdict_comes_first_and_every_table_says_simulated(swept):
    runs = [swept(f"sim/{model} --cards 20,200 --trials 3") for model in ("guessing", "truncating")]
    document = document_of(runs, [], brief_of(runs, [], focus_of(runs, None), None))
    assert document.sections[0].title == "Finding"
    assert all("SIMULATED" in table.title for table in tables(document))
    (outcomes,) = [table for table in tables(document) if "outcome" in table.title]
    cut = dict(zip(outcomes.header, outcomes.rows[2], strict=True))
    assert (cut["wrong"], cut["abstained"]) == ("0", "0")
    assert int(cut["correct"]) + int(cut["missed, text lost"]) == 60


def test_sizes_of_a_conversation_are_messages(lcbench):
    lcbench("memory sim/perfect --messages 0,2 --strategy full --trials 1 --out run")
    run = load_run(Path("run"))
    assert "messages" in [table.header[0] for table in tables(document_of([run], [], brief_of([run], [], None, None)))]
    assert command_line(run) == "lcbench memory sim/perfect --strategy full --trials 1 --messages 0,2"


def test_the_csv_files_hold_every_run_and_no_formula(swept):
    runs = [swept("sim/perfect --cards 10,20 --trials 3 --label", label) for label in ("=1+1", "plain")]
    folder = publish(runs, pages=True)
    for name, count in (("answers.csv", 168), ("points.csv", 8)):
        found = rows(folder / name)
        assert len(found) == count
        assert {(row["label"], row["source"]) for row in found} == {("'=1+1", "SIMULATED"), ("plain", "SIMULATED")}


def test_the_command_reproduces_the_run(swept, lcbench):
    run = swept("sim/forgetful --cards 10,20 --seed 7 --no-schema --target 0.8 --label", "it's $HOME")
    words = shlex.split(command_line(run))
    assert "--trials" not in words
    lcbench("", *words[1:], "--out", "again")
    first, again = (rows(folder / "answers.csv") for folder in (run.folder.path, Path("again")))
    assert [(row["key"], row["read"]) for row in first] == [(row["key"], row["read"]) for row in again]


@pytest.mark.parametrize("text", [MARKUP, "# title", "1. item", "- item", "---", "![a](b)", "~~a~~", "_a_"])
def test_text_stays_text_in_markdown(text):
    section = Section(text, [Paragraph(text), Table(text, [text], [[text]]), Code(f"```\n{text}")])
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown_of(Document(text, None, [section])))
    inline = [[(child.type, child.content) for child in token.children] for token in tokens if token.children]
    assert inline == [[("text", text)]] * 6
    assert [token.content for token in tokens if token.type == "fence"] == [f"```\n{text}\n"]


def test_text_stays_text_in_the_terminal(capsys):
    text = "\x1b[31m[bold]"
    print_blocks([Paragraph(text, text), Table(text, [text], [[text]]), Code(text)])
    assert capsys.readouterr().out.count("\\x1b[31m[bold]") == 6
