"""What holds for any reply."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lcbench.parsing import AnswerKind, canonical, read_count, read_keyed

pytestmark = pytest.mark.slow

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)

WARRANTY = AnswerKind("months", field="warranty")
FRAGMENTS = [
    *"{}[]\"':,.|-\n \\$?",
    *["LF-1", "LF-2", '"LF-1": ', '"count": ', "12", "1,5", "1e99", "null", " months", " ans", "twenty "],
    *["<think>", "</think>", "Wait", " or ", " and ", "//", "|-|-|\n", "01/02/2024", "\ud800", "\U000f0005"],
]
replies = st.text() | st.lists(st.sampled_from(FRAGMENTS), max_size=40).map("".join)
kinds = st.builds(
    AnswerKind,
    st.sampled_from(["months", "number", "date", "text"]),
    st.text(max_size=8),
    st.booleans(),
    st.booleans(),
)
answers = st.dictionaries(st.integers(10_000, 99_999).map("LF-{}".format), st.integers(0, 999), min_size=1)


@seeded
@given(replies, st.lists(st.sampled_from(["LF-1", "LF-2"]) | st.text(max_size=6)), kinds, st.booleans())
def test_any_text_is_read(reply: str, keys: list[str], kind: AnswerKind, cut_off: bool) -> None:
    readings = read_keyed(reply, keys, kind, cut_off=cut_off)
    assert set(readings) == set(keys)
    for reading in [*readings.values(), read_count(reply, cut_off=cut_off)]:
        assert (reading.status == "value") == (reading.value is not None)
    canonical(reply, kind)


@seeded
@given(answers, st.sampled_from(["json", "\n", ", ", ". "]), st.floats(0, 1))
def test_a_cut_never_changes_a_value(truth: dict[str, int], style: str, share: float) -> None:
    listed = style.join(f"{key}: {value}" for key, value in truth.items())
    reply = json.dumps(truth) if style == "json" else listed
    whole = read_keyed(reply, list(truth), WARRANTY, cut_off=False)
    cut = read_keyed(reply[: round(len(reply) * share)], list(truth), WARRANTY, cut_off=True)
    for key, value in truth.items():
        assert whole[key].value == str(value)
        assert cut[key].value in (None, str(value))


@seeded
@given(answers)
def test_thinking_earns_nothing(truth: dict[str, int]) -> None:
    readings = read_keyed(f"<think>{json.dumps(truth)}</think>", list(truth), WARRANTY, cut_off=False)
    assert {reading.status for reading in readings.values()} == {"none"}


@pytest.mark.parametrize("unit", ["[", '{"a":', '[{"LF-1":', "9", "one ", '"', "LF-1, ", "<think>", "*"])
def test_degenerate_repetition_earns_nothing(unit: str) -> None:
    assert read_keyed(unit * 5000, ["LF-1"], WARRANTY, cut_off=False)["LF-1"].value is None
    assert read_count(unit * 5000, cut_off=False).value is None
