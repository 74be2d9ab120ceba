"""The one-page brief, and the advice that ends a verdict."""

import re
import shlex
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from pdfminer.high_level import extract_pages, extract_text

from lcbench.report.figures.brief import brief_plot
from lcbench.report.figures.delivery import context_plot
from lcbench.report.figures.lines import lines_of
from lcbench.report.load import load_run
from lcbench.report.publish import publish
from lcbench.report.sections.brief import focus_of
from tests.servers.reader import fails_from

pytestmark = pytest.mark.slow

LABEL = "<b>Ωμέγα</b> & " + "very " * 15 + "long"
CATALOG = Path(__file__).parents[2] / "examples/catalog.csv"


def words_of(folder):
    page = MarkdownIt().enable("table").render((folder / "brief.md").read_text(encoding="utf-8"))
    return " ".join(re.sub("<[^>]*>", " ", page).split())


@pytest.mark.parametrize("copies", [1, 12])
def test_it_is_one_page_with_a_sample_and_whole_labels(swept, copies):
    run = swept("sim/cliff,point=50 --cards 10,25,200 --trials 12 --label", LABEL)
    folder = publish([run] * copies, pages=True)
    words, printed = words_of(folder), " ".join(extract_text(folder / "brief.pdf").split())
    assert len(words.split()) <= 400
    assert len(list(extract_pages(folder / "brief.pdf"))) == 1
    key = run.graded[0].record.questions[0].key
    for text in (words, printed):
        assert re.search(rf"An entry: .{{0,20}}{key}.* A question: .*{key}", text)
        assert re.search(r"(reliable up to|hold for the same amount).* [\d,]+ tokens", text)
    assert LABEL in printed
    assert (folder / "report.md").read_text(encoding="utf-8").startswith((folder / "brief.md").read_text("utf-8"))


@pytest.mark.parametrize("model", ["perfect", "cliff,point=50", "truncating", "guessing"])
def test_it_has_a_date_and_no_flag_or_term_of_ours(swept, model):
    folder = publish([swept(f"sim/{model} --cards 10,25,200 --trials 8")], pages=True)
    words = words_of(folder)
    assert re.search(r"Measured \d+ \w+ 20\d\d", words)
    assert not re.findall(r"--\w+|num_ctx|lcbench|\b(?:cards?|guides?|trials?|sweep|lookup)\b", words, re.IGNORECASE)
    assert len(list(folder.iterdir())) <= 20
    assert not list(folder.glob("*.svg"))


def test_any_script_is_drawn(swept, capsys, recwarn):
    label = "模型 모델 नमस्ते ทดสอบ"
    folder = publish([swept("sim/perfect --cards 10,25 --trials 3 --label", label)], pages=True)
    assert "No font" not in capsys.readouterr().err
    assert not [warning for warning in recwarn if "missing from" in str(warning.message)]
    assert set("模型모델नमทด") <= set(extract_text(folder / "brief.pdf"))


def test_runs_with_a_relative_target_are_not_ranked(swept):
    runs = [
        swept(f"sim/perfect --cards 10,25 --trials 3 --tasks lookup {more}") for more in ("--relative-target 0.5", "")
    ]
    assert "can't be ranked" in words_of(publish(runs, pages=True))


def test_accuracy_stands_against_the_monthly_cost(swept, ollama):
    ollama(model=fails_from(50))
    Path("prices.toml").write_text("[fake]\ninput = 2\noutput = 0\n")
    run = swept("fake --cards 10,20 --tasks lookup --reply json --prices prices.toml --yes")
    costs = brief_plot(lines_of([run]), focus_of([run], None)).axes[1]
    a_month = run.curves[0].points[1].tokens * 2e-6 * 1000 * 30
    assert costs.lines[0].get_xydata().tolist() == [[pytest.approx(a_month, rel=0.02), 1.0]]
    assert "At 1,000 requests a day for a list of 20 entries, the fees come to" in words_of(publish([run], pages=True))


def test_context_is_drawn_to_scale_and_open_ended_where_nothing_failed(swept):
    for model, arrows in (("perfect", 1), ("cliff,point=15", 0)):
        (axes,) = context_plot(lines_of([swept(f"sim/{model} --cards 10,50 --trials 12 --tasks lookup")])).axes
        assert (axes.get_xscale(), axes.get_xlim()[0]) == ("linear", 0)
        assert sum(text.arrow_patch is not None for text in axes.texts) == arrows


def test_a_whole_catalog_that_is_confirmed_is_safe(lcbench):
    curve = lcbench("sweep sim/perfect --cards 10,60 --trials 8 --tasks lookup --json --guide", CATALOG).curve()
    assert "It is safe to send all of catalog.csv (60 rows)." in curve["verdict"]


@pytest.mark.parametrize(
    ("first", "then"),
    [
        ("sweep fake --cards 10,200", {10, 45, 200}),
        ("sweep fake --cards 10", {10, 40}),
        ("sweep fake --cards 200", {10, 200}),
        (f"sweep sim/perfect --cards 10 --guide {CATALOG}", {10, 60}),
    ],
)
def test_the_command_to_paste_extends_the_run(lcbench, ollama, first, then):
    ollama(model=fails_from(100))
    out = lcbench(f"{first} --trials 8 --tasks lookup --reply json --out run").out
    lcbench("", *shlex.split(re.findall("^    lcbench (.*)", out, re.MULTILINE)[-1]))
    assert {point.cards for point in load_run(Path("run")).curves[0].points} == then


def test_the_advised_window_holds_the_reliable_prompt(lcbench, ollama):
    ollama(model=fails_from(300))
    out = lcbench("sweep fake --cards 150,300 --trials 8 --tasks lookup --reply json").out
    tokens = int(re.search(r"Keep prompts within ([\d,]+) tokens", out)[1].replace(",", ""))
    assert 4096 < tokens < 8192
    assert "Set num_ctx to 8192," in out


def test_a_weak_model_that_meets_a_low_target_is_not_called_flawless(lcbench):
    out = lcbench("sweep sim/plateau,top=0.8 --cards 10,25 --trials 6 --relative-target 0.6 --tasks lookup").out
    assert "never fell short of the target" in out
    assert "never failed" not in out
    assert "Reliable" not in out


def test_a_run_in_tokens_gets_a_command_that_works(lcbench):
    out = lcbench("sweep sim/perfect --tokens 1k --trials 8 --tasks lookup --out run").out
    lcbench(re.findall("^    lcbench (.*)", out, re.MULTILINE)[-1])
    small, large = load_run(Path("run")).curves[0].points
    assert large.cards == 4 * small.cards
