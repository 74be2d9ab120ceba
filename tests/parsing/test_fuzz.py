import pytest

from benchmarks.fuzz import CASES, fuzz

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", CASES)
def test_seeded_cases_show_no_fault(name):
    faults, _ = fuzz(name, 250)
    assert faults == []
