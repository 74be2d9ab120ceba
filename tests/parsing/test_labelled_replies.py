"""Every reply in the labelled sets is read as labelled. Both sets are model-written and model-labelled."""

import json
from pathlib import Path
from typing import Any

import pytest

from lcbench.parsing import AnswerKind, Reading, read_count, read_keyed

WARRANTY = AnswerKind("months", field="warranty")
CASES = [
    json.loads(line)
    for path in sorted(Path(__file__).parent.glob("*.jsonl"))
    for line in path.read_text(encoding="utf-8").splitlines()
]


def as_label(reading: Reading) -> str:
    return reading.value or reading.status


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
def test_reply_is_read_as_labelled(case: dict[str, Any]) -> None:
    if case["task"] == "count":
        assert as_label(read_count(case["reply"], cut_off=case["cut_off"])) == str(case["read"])
        return
    readings = read_keyed(case["reply"], case["asked"], WARRANTY, cut_off=case["cut_off"])
    assert {key: as_label(reading) for key, reading in readings.items()} == {
        key: str(label) for key, label in case["read"].items()
    }
