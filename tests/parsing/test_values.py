"""Canonical forms of clean values."""

import pytest

from lcbench.parsing import AnswerKind, canonical

MONTHS = AnswerKind("months")
NUMBER = AnswerKind("number")
COMMA = AnswerKind("number", decimal_comma=True)
DATE = AnswerKind("date")
DAY_FIRST = AnswerKind("date", day_first=True)
TEXT = AnswerKind("text")


@pytest.mark.parametrize(
    ("text", "kind", "expected"),
    [
        ("012", MONTHS, "12"),
        ("120.0", MONTHS, "120"),
        ("1.5 years", MONTHS, "18"),
        ("1 year and 6 months", MONTHS, "18"),
        ("trois ans", MONTHS, "36"),
        ("twenty-four-month", MONTHS, "24"),
        ("30 days", MONTHS, None),
        ("12 or 24", MONTHS, None),
        ("2 years", NUMBER, "2"),
        ("$1,234.50", NUMBER, "1234.5"),
        ("1\u202f234,50 €", NUMBER, "1234.5"),
        ("1.234,50", NUMBER, "1234.5"),
        ("CHF 1'234.50", NUMBER, "1234.5"),
        ("1,234", NUMBER, "1234"),
        ("1,234", COMMA, "1.234"),
        ("1.234", NUMBER, "1.234"),
        ("1.234", COMMA, "1234"),
        ("0.125", COMMA, "0.125"),
        ("12.5", COMMA, "12.5"),
        ("1,234,567", COMMA, "1234567"),
        ("−3.50 °C", NUMBER, "-3.5"),
        ("-0.0", NUMBER, "0"),
        ("4 m²", NUMBER, "4"),
        ("1e3", NUMBER, "1000"),
        ("1234567890123456789012345678901.5", NUMBER, "1234567890123456789012345678901.5"),
        ("1.2 million", NUMBER, None),
        ("12k", NUMBER, None),
        ("1.2.3", NUMBER, None),
        ("LF-123", NUMBER, None),
        ("12 maybe", NUMBER, None),
        ("9" * 5000, NUMBER, None),
        ("01/02/2024", DATE, "2024-01-02"),
        ("01/02/2024", DAY_FIRST, "2024-02-01"),
        ("25/12/24", DATE, "2024-12-25"),
        ("2024-02-01 00:00:00", DAY_FIRST, "2024-02-01"),
        ("March 3rd, 2024", DATE, "2024-03-03"),
        ("1er août 2024", DATE, "2024-08-01"),
        ("2023-02-29", DATE, None),
        ("March 2024", DATE, None),
        (' "Trois-Rivières,\n QC." ', TEXT, "trois-rivières, qc"),
        ("Cafe\u0301", TEXT, "café"),
        ("  ", TEXT, None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_canonical(text: str, kind: AnswerKind, expected: str | None) -> None:
    assert canonical(text, kind) == expected
