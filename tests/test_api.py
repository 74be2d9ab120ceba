"""The whole job from a notebook."""

import asyncio
import html
import inspect
import json
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import matplotlib as mpl
import pytest

import lcbench as api

pytestmark = pytest.mark.slow


def small(model="sim/perfect", **options):
    return api.sweep(model, cards=[10, 1600], tasks="lookup", **options)


def in_a_loop(work):
    async def cell():
        return work()

    return asyncio.run(cell())


def in_a_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


@pytest.mark.parametrize("place", [in_a_loop, in_a_thread])
def test_the_whole_job(place):
    def job():
        search = api.limit("sim/perfect", max_cards=50)
        change = api.compare("sim/perfect", "sim/forgetful", cards=400)
        return search, change, api.report([search, change.candidate], out="page"), search.plot()

    search, change, page, figure = place(job)
    assert search.summary["curves"][0]["effective"]["cards"] == 50
    assert (change.verdict, change.exit_status) == ("worse", 1)
    assert change.summary == json.loads((change.path / "compare.json").read_text())
    assert page == Path("page/report.html")
    assert "sim/forgetful" in page.read_text(encoding="utf-8")
    assert figure.axes[0].get_title("left") == "lookup"


def test_compare_takes_runs_and_paths(lcbench):
    good, bad = small(trials=10), small("sim/forgetful", trials=10)
    change = api.compare(good, bad.path)
    command = lcbench("compare --json", good.path, bad.path, status=change.exit_status)
    assert (change.verdict, change.summary) == ("worse", command.json)
    assert "<table>" in change._repr_html_()
    with pytest.raises(api.LcbenchError, match="two deployments or two runs"):
        api.compare(good, "sim/perfect")


def test_report_takes_the_options_of_the_command(lcbench):
    run = small("sim/forgetful")
    page = api.report(run, guide_cards=10, requests_per_day=100, target=0.8, out="python")
    lcbench("report runs --guide-cards 10 --requests-per-day 100 --target 0.8 --out command")
    assert page.read_bytes() == Path("command/report.html").read_bytes()
    with pytest.raises(api.LcbenchError) as missed:
        api.report("runs", require_cards=1600)
    assert missed.value.exit_status == 1


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: api.report(), "no runs"),
        (lambda: api.report(3), "valid string"),
        (lambda: api.report("runs", guide_cards=0), "from 1 to"),
        (lambda: api.report("runs", requests_per_day=5), "Add --guide-cards"),
        (lambda: api.limit("sim/perfect", cards=[10]), "its own sizes"),
        (lambda: api.limit("sim/perfect", precision="fine"), "--precision"),
        (lambda: api.compare("sim/perfect", None), "not a model's name"),
        (lambda: api.compare("sim/perfect", "sim/perfect", require_cards=9), "Leave it out"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(api.LcbenchError, match=words):
        call()


def test_the_plot_shows_the_scores_and_leaves_matplotlib_alone():
    run = small("sim/forgetful")
    with mpl.rc_context({"font.size": 33}):
        before = dict(dict.items(mpl.rcParams))  # reading "backend" in the usual way would choose one
        figure = run.plot()
        assert figure._repr_png_().startswith(b"\x89PNG")
        assert dict(dict.items(mpl.rcParams)) == before
    assert list(figure.axes[0].lines[0].get_ydata()) == [p["accuracy"] for p in run.summary["curves"][0]["points"]]


def test_the_notebook_view_is_escaped():
    run = small(label="<script>x</script>")
    view = run._repr_html_()
    assert "<script>" not in view
    assert "SIMULATED sim/perfect (&lt;script&gt;x&lt;/script&gt;)" in view
    assert "<tr><td>1,600</td>" in view
    assert "<li>Reliable for at least" in view


def test_the_next_step_for_a_function_is_a_call_that_works():
    def shrugs(documents, question):
        return "12 months"

    view = api.sweep(shrugs, cards=25, tasks="lookup", out="own")._repr_html_()
    call = html.unescape(re.search("<pre>(.*)</pre>", view)[1])
    run = eval(call, {"lcbench": api, "shrugs": shrugs})
    assert set(run.answers["cards"]) == {10, 25}


def test_a_conversation_has_a_view_and_a_plot():
    run = api.load(shutil.copytree(Path(__file__).parent / "fixtures/memory", "memory"))
    assert "<td>memory</td>" in run._repr_html_()
    assert run.plot()._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("first", ["import lcbench.report.document", "from lcbench import report"])
def test_report_is_both_a_function_and_a_package(first):
    code = (
        f"{first}; import lcbench.report.document; from lcbench import report; "
        "assert callable(report) and report is lcbench.report and lcbench.report.document.GAP == '-'"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert "guide_cards" in inspect.signature(api.report).parameters


def test_a_function_that_stops_is_told_how_to_resume():
    def down(documents, question):
        return later

    with pytest.raises(api.LcbenchError, match="resumes only if you add out='runs"):
        api.sweep(down, cards=10, tasks="lookup")
    later = "12 months"
