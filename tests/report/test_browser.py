"""The page as a real browser lays it out."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from pdfminer.high_level import extract_pages

from lcbench.report.figures import write as plots
from lcbench.report.publish import publish
from tests.servers.reader import fails_from

REPLY = '</pre><script>document.title = "ran"</script><img src="x.png">'
LABEL = "<i>q4</i> $x^$ " + "long" * 30
# The page allows no script, so a second page frames it at two widths and measures it.
FRAMES = """<!doctype html>
<iframe src="report.html" width="1280"></iframe><iframe src="report.html" width="375"></iframe><output></output>
<script>onload = () => document.querySelector("output").textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
    folded: page.body.innerText,
    text: (page.querySelectorAll("details").forEach(part => part.open = true), page.body.innerText),
    first: page.querySelector("h2").textContent,
    foreign: page.querySelectorAll("script, i, img:not([src^='data:']), [href*='//']").length,
    images: [...page.images].map(image => image.naturalWidth),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  })))</script>"""
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
)


@pytest.fixture
def browser(tmp_path):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome", "chrome"))), None)
    if not program:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs chromium or chrome on PATH")
    command = [program, *FLAGS.split(), f"--user-data-dir={tmp_path / 'profile'}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")  # it won't start as root otherwise
    return lambda page, *flags: (
        subprocess.run(
            [*command, *flags, page.resolve().as_uri()], capture_output=True, encoding="utf-8", check=True, timeout=120
        ).stdout
    )


@pytest.mark.figures
def test_the_page_stands_alone_fits_and_keeps_text_as_text(browser, swept, ollama, monkeypatch):
    monkeypatch.setattr(plots, "PLOTS", {name: plots.PLOTS[name] for name in ("context", "latency")})
    ollama(model=fails_from(20, REPLY))
    run = swept("fake --tasks lookup --cards 10,20 --label", LABEL)
    shutil.copy(publish([run, run], pages=True) / "report.html", "report.html")
    Path("frames.html").write_text(FRAMES)
    measured = re.search("<output>(.*?)</output>", browser(Path("frames.html")), re.DOTALL)[1]
    wide, narrow = json.loads(html.unescape(measured))
    for page in (wide, narrow):
        assert (page["first"], page["foreign"], page["overflow"]) == ("Finding", 0, 0)
        assert REPLY in page["text"]
        assert REPLY not in page["folded"]
        assert LABEL in page["folded"]
        assert len(page["images"]) == 3
        assert all(page["images"])


@pytest.mark.figures
def test_the_brief_prints_on_one_page(browser, swept, monkeypatch):
    monkeypatch.setattr(plots, "PLOTS", {})
    runs = [swept(f"sim/{model} --cards 10,50,200") for model in ("forgetful", "truncating", "perfect", "guessing")]
    browser(publish(runs, pages=True) / "brief.html", f"--print-to-pdf={Path('printed.pdf').resolve()}")
    assert len(list(extract_pages("printed.pdf"))) == 1
