"""Which columns are taken, and how their values are read."""

import pytest

from lcbench.common.errors import InputError
from tests.sources.samples import catalog, column_of, everything, truths


@pytest.mark.parametrize(
    ("cells", "kind", "expected"),
    [
        (["1,234", "12.50"], "number", ["1234", "12.5"]),
        (["1,234", "0,5"], "number", ["1.234", "0.5"]),
        (["1 234,5", "1'000", "1,23,456.5"], "number", ["1234.5", "1000", "123456.5"]),
        (["($5.00)", "−3", "0.30000000000000004"], "number", ["-5", "-3", "0.3"]),
        (["12 months", "1 month"], "number", ["12 months", "1 month"]),
        (["2 kg", "2 g"], "text", ["2 kg", "2 g"]),
        (["$5", "5 €"], "text", ["$5", "5 €"]),
        (["01234", "75001"], "text", ["01234", "75001"]),
        (["01/02/2024", "13/02/2024"], "date", ["2024-02-01", "2024-02-13"]),
        (["1 février 2024", "2024-03-01T09:30:00"], "date", ["2024-02-01", "2024-03-01 09:30"]),
        (["Oak", "OAK"], "text", ["Oak", "Oak"]),
    ],
)
def test_type_and_values_come_from_the_column(cells, kind, expected):
    source = catalog(column_of(*cells))
    assert source.kind.type == kind
    assert [value for _, value in sorted(truths(source).items())] == expected


@pytest.mark.parametrize(
    ("cell", "option", "readings"),
    [
        ("1,234", "decimal", {"point": "1234", "comma": "1.234"}),
        ("01/02/2024", "dates", {"dmy": "2024-02-01", "mdy": "2024-01-02"}),
    ],
)
def test_ambiguity_needs_an_option(cell, option, readings):
    with pytest.raises(InputError, match=rf'"{cell}" \(line 3\).*--{option}'):
        catalog(column_of("", cell))
    for choice, value in readings.items():
        assert truths(catalog(column_of("", cell), **{option: choice})) == {"A2": value}


def test_ambiguity_in_another_column_does_not_block():
    source = catalog("sku;sold;since;price\nA1;1,234;01/02/2024;5\n")
    assert everything(source).text == "sku: A1 | price: 5 | since: 01/02/2024 | sold: 1,234"


def test_other_columns_settle_the_notation_and_the_user_is_told():
    source = catalog("sku;weight;price\nA1;0,5;1.234\n")
    assert truths(source) == {"A1": "1234"}
    assert any("--decimal point" in note for note in source.notes)


def test_columns_match_leniently():
    source = catalog("Désignation,Product_ID,Unit price (EUR)\nOak,7.0,5\n", key="productId", field="PRICE")
    assert everything(source).text == "product id: 7 | désignation: Oak | unit price (eur): 5"
    assert not any("--key" in note for note in source.notes)


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        ("sku,colour,size", {}, '--field.*"sku", "colour", "size"'),
        ("sku,net price,gross price", {}, "--field"),
        ("sku,price,Price", {"field": "price"}, "more than one"),
        ("sku,name,price", {"key": "ean"}, '--key "ean" is not there.*"sku", "name", "price"'),
        ("sku,name,price", {"key": "sku", "field": "SKU"}, "both"),
    ],
)
def test_what_is_not_obvious_is_not_guessed(header, options, message):
    with pytest.raises(InputError, match=message):
        catalog(f"{header}\nA1,1,2\nA2,3,4\n", **options)
