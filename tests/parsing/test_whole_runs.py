"""A function that finds the right value and words it in its own way scores 100%, and 0% with another row's value."""

from pathlib import Path

import pytest

from tests.conftest import answers, column

pytestmark = pytest.mark.slow

FILES = Path(__file__).parents[1] / "sources" / "files"
MODEL = """
import re

def answer(documents, question):
    rows = [dict(cell.split(": ") for cell in line.split(" | ")) for line in documents]
    place = next(at for at, row in enumerate(rows) if re.search(rf" {{next(iter(row.values()))}}[?]", question))
    key, right = next(iter(rows[place].values())), rows[place][{field!r}]
    value = right if {is_right} else next(row[{field!r}] for row in rows if row[{field!r}] != right)
    return {sentence!r}.format(key=key, value=value).replace("€on", "on")
"""


@pytest.mark.parametrize("is_right", [True, False])
@pytest.mark.parametrize(
    ("file", "key", "field", "sentence"),
    [
        ("short-ids-en", "ProductID", "price", "The price of the item with ProductID {key} is {value}."),
        ("short-ids-en", "ProductID", "price", "The price of {key} is {value}."),
        ("fullwidth-header", "品番", "分類２", 'The "分類２" of the item with 品番 {key} is {value}.'),
        ("price-on-request", "sku", "price", "The price of the item with sku {key} is €{value}."),
        ("zh", "编号", "价格", "编号为{key}的商品价格是{value}元。"),
    ],
)
def test_a_catalog(lcbench, file, key, field, sentence, is_right):
    Path("mine.py").write_text(MODEL.format(field=field, sentence=sentence, is_right=is_right), encoding="utf-8")
    command = f"sweep python/mine.py:answer --key {key} --field {field} --cards 4 --lookups 4 --trials 1 --out run"
    lcbench(command, "--guide", FILES / f"{file}.csv", status=None)
    assert column(answers("run"), "outcome") == {"correct" if is_right else "wrong"}
