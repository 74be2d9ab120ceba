"""A stored run resumes only if its source still gives the same guides. The values here come from release 651ec3b."""

import hashlib
from pathlib import Path

import pytest

from lcbench.sources.choice import open_source
from lcbench.spec import RunSpec

ROOT = Path(__file__).parents[2]
LINES = [
    f"Paragraph {n} is about cafés: note {n % 7}. " + "It goes on a little. " * (n % 9) + "Stop." for n in range(200)
]


def identity(cards, **settings):
    source = open_source(RunSpec(**settings))
    return source.fingerprint, hashlib.sha256(source.guide(cards, 0, 1).text.encode()).hexdigest()[:16]


@pytest.mark.parametrize(
    ("file", "field", "cards", "expected"),
    [
        ("examples/catalog.csv", None, 50, ("85e88782573ee68c", "556d20d60193d950")),
        ("tests/sources/files/camel-case.csv", "unitPrice", 10, ("fa95d79d86bedb1d", "193ee4d30fd60f1d")),
        ("tests/sources/files/warranty-text.csv", None, 10, ("da995066e8a25f9b", "0f591f01a1bd23bc")),
        ("tests/sources/files/nested-variants.json", "title", 10, ("74245338abd780ba", "a8b1274a6dc223f9")),
    ],
)
def test_catalogs(file, field, cards, expected):
    assert identity(cards, guide=str(ROOT / file), field=field) == expected


def test_a_paragraph_on_each_line():
    Path("book.txt").write_text("\n\n".join(LINES), encoding="utf-8")
    assert identity(50, documents="book.txt") == ("1f47a536e347e1c5", "0fcd48c1aa6aa590")
