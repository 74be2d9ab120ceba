import json
from dataclasses import asdict, replace
from pathlib import Path

import pytest

from lcbench.analysis.comparison import comparisons

pytestmark = pytest.mark.slow

LOOKUPS = "--tasks lookup --cards 20,40"


def overall(comparison, series="intact"):
    (found,) = [found for found in comparison.differences if found.cards is None and found.series == series]
    return found


def test_a_worse_model_is_found_and_an_equal_one_is_not(swept):
    runs = [swept(f"sim/{model} {LOOKUPS} --trials 6 --reply json") for model in ("perfect", "guessing", "perfect")]
    worse, same = comparisons(runs)
    assert (overall(worse).finding, overall(worse).pairs, overall(worse).guides) == ("worse", 120, 6)
    assert (worse.changed, same.changed) == (["model"], [])
    assert (overall(same).finding, overall(same).difference) == ("unclear", 0)
    assert json.dumps(asdict(worse), allow_nan=False)
    assert comparisons(runs[:1]) == []


def test_lost_text_and_refusals_are_not_held_against_the_model(swept):
    models = ("perfect", "truncating", "truncating,cut=refuse")
    cut, refused = comparisons([swept(f"sim/{model} --tasks lookup --cards 20,400 --trials 3") for model in models])
    assert (overall(cut).difference, overall(cut, "damaged").finding) == (0, "worse")
    assert (overall(refused).pairs, refused.left_out) == (30, 30)


@pytest.mark.parametrize(
    ("options", "reason"),
    [("--seed 1", "seeds differ"), ("--cards 30", "share no question"), ("--recipe larkfield-fr", "guides differ")],
)
def test_runs_that_cannot_be_compared_say_why(swept, lcbench, options, reason):
    runs = [swept(f"sim/perfect {LOOKUPS} {more}") for more in ("", options, options)]
    flagged, paired = comparisons(runs)
    assert reason in flagged.reason
    assert not flagged.differences
    assert (paired.places, paired.reason) == ((1, 2), None)
    lcbench("report --out report", *(run.folder.path for run in runs))
    page = Path("report/report.html").read_text(encoding="utf-8")
    assert f"Not comparable: {flagged.reason.partition(' --')[0]}" in page
    assert "no clear difference" in page


def test_a_simulation_is_not_compared_with_a_measurement(swept):
    run = swept(f"sim/perfect {LOOKUPS}")
    real = replace(run, manifest=replace(run.manifest, deployment=replace(run.manifest.deployment, simulated=False)))
    assert "simulated" in comparisons([real, run])[0].reason
