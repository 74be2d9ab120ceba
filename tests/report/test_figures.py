"""The values that each figure draws, against those worked out by hand from an imitation model."""

import math
import re
from pathlib import Path

import numpy as np
import pytest

from lcbench.report.figures.accuracy import accuracy_plot, depth_plot, heatmap
from lcbench.report.figures.conversation import growth_plot, strategies_plot
from lcbench.report.figures.delivery import context_plot, outcomes_plot, tokens_plot
from lcbench.report.figures.lines import lines_of
from lcbench.report.figures.time_and_cost import cost_plot
from lcbench.report.load import load_run
from tests.conftest import answers
from tests.servers.reader import answer


def knows_the_first_ten_cards(text):
    return answer(
        "\n".join(
            re.sub("Warranty: \\d+", "Warranty: 99", line) if n >= 12 else line
            for n, line in enumerate(text.split("\n"))
        )
    )


@pytest.fixture
def lines(swept, ollama):
    """100% at 10 cards, 50% at 20 and 20% at 50. At 400 the prompt is refused."""
    ollama(model=knows_the_first_ten_cards, overflow="refuse")
    Path("prices.toml").write_text("[fake]\ninput = 2\noutput = 0\n")
    sizes = "--cards 10,20,50,400 --trials 3 --target 0.7"
    return lines_of([swept(f"fake {sizes} --tasks lookup --reply json --num-ctx 4096 --prices prices.toml --yes")])


def mean_tokens(cards):
    return np.mean([int(row["prompt_tokens"]) for row in answers("runs/run-0", cards=cards)])


def test_accuracy(lines):
    (axes,) = accuracy_plot(lines).axes
    fitted, curve, target, floor = axes.lines
    band, *marks = axes.collections
    heights = band.get_paths()[0].vertices[:, 1]
    assert heights.min() < fitted.get_ydata()[-1] < 0.3 < 0.8 < fitted.get_ydata()[0] < heights.max()
    assert list(curve.get_xdata()) == [10, 20, 50, 400]
    assert list(curve.get_ydata()) == pytest.approx([1, 0.5, 0.2, math.nan], nan_ok=True)
    bars = [tuple(bar[:, 1]) for bar in marks[0].get_segments()[:3]]
    assert bars == [(point.low, point.high) for point in lines[0].curve.points]
    assert marks[1].get_offsets().tolist() == [[10, 1]]
    assert (target.get_ydata()[0], [text.get_text() for text in axes.texts]) == (0.7, ["doesn't fit"])
    assert all(0.125 <= height < 0.3 for height in floor.get_ydata())
    by_tokens = accuracy_plot(lines, by_tokens=True).axes[0].lines[1].get_xdata()
    assert list(by_tokens[:3]) == pytest.approx([mean_tokens(cards) for cards in (10, 20, 50)], rel=0.02)


def test_depth_and_heatmap(lines):
    columns = [[1] * 10, [1] * 5 + [0] * 5, [1] * 2 + [0] * 8]
    assert heatmap(lines, "lookup").axes[0].collections[0].get_array().T.tolist() == columns
    (curve,) = depth_plot(lines).axes[0].lines
    assert list(curve.get_ydata()) == pytest.approx(np.mean(columns, axis=0))
    assert list(curve.get_xdata()) == pytest.approx(np.arange(0.05, 1, 0.1))


def test_outcomes(lines):
    figure = outcomes_plot(lines)
    shares = dict(zip([text.get_text() for text in figure.legends[0].texts], figure.axes[0].patches, strict=True))
    widths = {cause: 120 * bar.get_width() for cause, bar in shares.items()}
    assert widths == pytest.approx({"correct": 51, "wrong": 39, "no reply": 30})


def test_tokens_cost_and_context(lines):
    counts = {int(row["prompt_tokens"]) for row in answers("runs/run-0", delivery="whole")}
    assert set(tokens_plot(lines).axes[0].lines[0].get_ydata()) == counts
    costs = cost_plot(lines).axes[0].lines[0].get_ydata()
    assert list(costs) == pytest.approx([2e-6 * mean_tokens(cards) for cards in (10, 20, 50)], rel=0.01)
    ends = [bar.get_x() + bar.get_width() for bar in context_plot(lines).axes[0].patches]
    assert ends == pytest.approx([131_072, 4096, mean_tokens(10)], rel=0.02)


def test_conversations(lcbench):
    result = lcbench("memory sim/perfect --strategy none,full --trials 1 --out run --json")
    scores = result.json["runs"][0]["conversation"]["strategies"]
    lines = lines_of([load_run(Path("run"))])
    quality, tokens = strategies_plot(lines).axes
    assert [line.get_ydata()[0] for line in quality.lines] == pytest.approx([4 / 15, 7 / 15])
    assert [line.get_ydata()[0] for line in tokens.lines] == [score["mean_input_tokens"] for score in scores]
    assert growth_plot(lines).axes[0].lines[1].get_xydata().tolist() == scores[1]["growth"]
