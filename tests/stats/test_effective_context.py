import csv
import math
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from lcbench.stats import effective_context

# The results table of NoLiMa (Modarressi et al., Adobe Research, 2025).
NOLIMA = list(csv.DictReader(Path(__file__).with_name("nolima.csv").read_text("utf-8").splitlines()))


@pytest.mark.parametrize("row", NOLIMA, ids=lambda row: row["model"])
def test_reproduces_nolima(row: dict[str, str]) -> None:
    sizes = [1, 2, 4, 8, 16, 32]
    scores = [float(row[f"{size}K"] or "nan") for size in sizes]
    found = effective_context(sizes, scores, 0.85 * float(row["base_score"]))
    assert (f"{found}K" if found else "<1K") == row["listed_effective_length"]


def test_reference_gemma_and_mistral() -> None:
    assert effective_context([25, 100, 200, 400, 800], [1, 0.87, 0.5, 0.25, 0], 0.9) == 25
    assert effective_context([25, 100, 200, 400], [1, 1, 0.9, 1], 0.9) == 400


def test_a_lucky_point_after_a_fall_does_not_pass_unless_it_outweighs_it() -> None:
    assert effective_context([25, 50, 100], [1, 0.6, 0.95], 0.9) == 25
    assert effective_context([25, 50, 100], [1, 0.6, 0.95], 0.9, weights=[10, 10, 100]) == 100


def test_order_repeats_and_gaps() -> None:
    assert effective_context([400, 25, 200, 100], [0.2, 1, None, 0.95], 0.9) == 100
    assert effective_context([25, 50, 50], [1, 1, 0.7], 0.9) == 25
    assert effective_context([25, 50], [1, 1], 0.9, weights=[10, 0]) == 25
    assert effective_context([25], [math.nan], 0.9) is None
    assert effective_context([], [], 0.9) is None


def test_arrays_give_a_plain_int() -> None:
    assert type(effective_context(np.array([25, 50]), np.array([1, 0.5]), 0.9)) is int


def test_float_noise_at_the_boundary_passes() -> None:
    assert effective_context([25], [0.3], 0.1 + 0.2) == 25
    assert effective_context([25], [0.8999], 0.9) is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([25, 50], [1], 0.9), "2 sizes but 1 accuracies"),
        (([25], [1], 0.9, [1, 2]), "1 sizes but 2 weights"),
        (([25], [1], 0.9, [-1]), "weights must be"),
        (([0], [1], 0.9), "sizes must be"),
        (([None], [1], 0.9), "sizes must be"),
        ((25, [1], 0.9), "must be a list"),
        (([25], ["good"], 0.9), "'good' is not a number"),
        (([25], [-0.1], 0.9), "accuracies must be"),
        (([25], [1], math.nan), "target must be"),
        (([25], [0.95], 90), "for both"),
        (([25], [95], 0.9), "for both"),
    ],
)
def test_bad_input(arguments: tuple[Any, ...], message: str) -> None:
    with pytest.raises(ValueError, match=message):
        effective_context(*arguments)
