"""The manual's pair of commands for the published lesson, on imitations that have its figures."""

import json
import re
import shlex
import zlib
from pathlib import Path

import pytest

from lcbench.report.figures.accuracy import accuracy_plot
from lcbench.report.figures.lines import lines_of
from lcbench.report.load import load_run
from tests.experiments.test_choose import Shelf
from tests.servers import anthropic, google
from tests.servers.metered import Written
from tests.servers.ollama import FakeOllama
from tests.servers.reader import answer
from tests.test_docs import ROOT, blocks

pytestmark = [pytest.mark.slow, pytest.mark.figures]

GEMMA, MISTRAL = {25: 1, 100: 0.9, 200: 0.5, 400: 0.3, 800: 0, 3000: 0}, {25: 1, 100: 1, 200: 0.9, 400: 1}
PRICES = """
["claude-haiku-5-5"]
input = 0.1
output = 0
tiers = [{ above = 100000, input = 0.5, output = 0 }]
["gemini-3.5-flash"]
input = 1.5
output = 0
"""


def with_tokens(at_3000):
    """A tokenizer that makes this many tokens of 3,000 cards."""

    def tokenize(text):
        count = max(1, round(len(text) * at_3000 / 412_000))
        return [text[len(text) * n // count : len(text) * (n + 1) // count] for n in range(count)]

    return tokenize


def scoring(curve):
    def model(text):
        right, share = answer(text), curve.get(text.count("Product LF-"), 1)
        if not right.startswith('{"LF'):
            return right
        values = json.loads(right)
        missed = sorted(values, key=lambda key: zlib.crc32(key.encode()))[round(share * len(values)) :]
        return json.dumps(values | dict.fromkeys(missed, 99))

    return model


def cannot_count_to_the_end(server):
    write = server.write
    server.write = lambda text, room, *more: (
        Written("", room, room, True) if "How many" in text and len(text) > 300_000 else write(text, room, *more)
    )
    return server


def test_one_chart_the_counts_and_the_cost_of_a_ticket(lcbench, serve, monkeypatch):
    local = {
        "gemma3:4b": FakeOllama(model=scoring(GEMMA), tokenizer=with_tokens(120_100)),
        "mistral:7b": FakeOllama(model=scoring(MISTRAL), tokenizer=with_tokens(143_000), advertised=32_768),
    }
    monkeypatch.setenv("OLLAMA_HOST", serve(Shelf(local)).url)
    monkeypatch.setattr(anthropic, "tokenize", with_tokens(177_400))
    monkeypatch.setattr(google, "tokenize", with_tokens(120_100))
    for server in (anthropic.FakeAnthropic(), google.FakeGoogle(answers_as=lambda: "gemini-3.5-flash")):
        for name, value in serve(cannot_count_to_the_end(server)).env.items():
            monkeypatch.setenv(name, value)
    Path("prices.toml").write_text(PRICES)
    (pair,) = [block for block in blocks(ROOT / "docs/reports.md", "bash") if "runs/lesson" in block]
    for command in pair.replace("\\\n", "").splitlines():
        lcbench("", *shlex.split(command)[1:], "--prices", "prices.toml")

    runs = [load_run(path) for path in sorted(Path("runs/lesson").iterdir())]
    chart = accuracy_plot(lines_of(runs)).axes[0]
    drawn = [list(line.get_ydata()) for line in chart.lines if line.get_marker() != "None"]
    assert (chart.get_title(), chart.get_xscale(), drawn[:2]) == ("lookup", "log", [[1] * 6] * 2)
    assert drawn[2] == pytest.approx(list(GEMMA.values()))
    assert drawn[3] == pytest.approx([*MISTRAL.values(), float("nan"), float("nan")], nan_ok=True)

    page = Path("plots/lesson/report.md").read_text(encoding="utf-8")
    true, given = re.search(r"\| claude-haiku-5-5 \| 800 \| ([\d, ]+) \| ([\d, ]+) \|", page).groups()
    assert true == given
    assert re.search(r"\| gemini-3.5-flash \| 3,000 \| [\d, ]+ \| out of tokens", page)

    def ticket(model, strategy):
        return float(re.search(rf"\| {model} \| {strategy} \|.*?\\\$([\d.]+)", page)[1])

    assert ticket("claude-haiku-5-5", "the whole guide") == pytest.approx(0.0887, rel=0.02)
    assert ticket("gemini-3.5-flash", "the whole guide") == pytest.approx(0.18, rel=0.02)
    assert ticket("claude-haiku-5-5", "retrieval") < 0.00008
