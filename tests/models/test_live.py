"""Calls the real services, for under a cent a model: LCBENCH_LIVE="claude-haiku-5-5 gemini-3.6-flash" pytest -m live"""

import os

import pytest

from tests.conftest import answers

MODELS = os.environ.get("LCBENCH_LIVE", "").replace(",", " ").split()


@pytest.mark.live
@pytest.mark.skipif(not MODELS, reason="LCBENCH_LIVE names no model")
@pytest.mark.parametrize("model", MODELS or [None])
def test_a_small_sweep(lcbench, tmp_path, model):
    lcbench(f"sweep {model} --cards 10 --trials 1 --tasks lookup --thinking off --max-output 400 --max-cost 0.009")
    (table,) = tmp_path.glob("runs/**/answers.csv")
    assert any(row["outcome"] == "correct" for row in answers(table.parent))
