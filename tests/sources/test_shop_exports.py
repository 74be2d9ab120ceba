"""Files as shops export them are read at the first try, or refused with a way out."""

import json
from pathlib import Path

import pytest

from lcbench.common.errors import InputError
from lcbench.parsing import canonical, read_keyed
from tests.conftest import answers, column
from tests.sources.samples import catalog, everything, truths

FILES = Path(__file__).parent / "files"


def case(name, **options):
    return catalog((FILES / name).read_bytes(), name, **options)


@pytest.mark.parametrize(
    ("name", "options", "field", "key"),
    [
        ("semicolon-in-header.csv", {}, "price", "1"),
        ("html-bodies.csv", {"key": "Variant SKU", "field": "Variant Price"}, "variant price", "OK-101"),
        ("html-bodies.csv", {}, "variant price", "OK-101"),
        ("image-rows.csv", {"key": "Handle"}, "variant price", "oak-stool"),
        ("image-rows.csv", {}, "variant price", "oak-stool"),
        ("camel-case.csv", {"field": "price"}, "unitprice", "1"),
        ("camel-case.csv", {}, "unitprice", "1"),
        ("compare-at-price.csv", {"field": "price"}, "variant price", "OK-101"),
        ("compare-at-price.csv", {}, "variant price", "OK-101"),
        ("nested-variants.json", {"key": "sku", "field": "price"}, "price", "OK-0-S"),
        ("nested-variants.json", {}, "price", "OK-0-S"),
    ],
)
def test_the_price_is_asked_for(name, options, field, key):
    source = case(name, **options)
    assert (source.kind.field, truths(source)[key]) == (field, "11.5")
    assert len(truths(source)) >= 10


def test_an_image_row_is_not_taken_for_the_row_with_the_answer():
    guide = everything(case("image-rows.csv"))
    assert all(guide.by_key[card.key] is card for card in guide.cards)
    assert len(guide.passages) == 2 * len(guide.cards)


def test_woocommerce():
    source = catalog(
        'ID,Type,SKU,"GTIN, UPC, EAN, or ISBN",Name,Date sale price starts,Sale price,Regular price,Parent\n'
        "44,variable,pot,,Pot,,,,\n45,variation,pot-s,,Pot - S,,9,12,pot\n46,variation,pot-l,,Pot - L,,,15,pot\n"
    )
    assert truths(source) == {"45": "12", "46": "15"}


def test_a_variant_keeps_its_own_fields_and_shows_its_products():
    variants = {"edges": [{"node": {"sku": "P-S", "price": 5}}, {"node": {"sku": "P-L", "price": 7}}]}
    products = [{"title": "Pot", "price": 1, "images": [{"id": 1}], "variants": variants}, {"sku": "R", "price": 9}]
    source = catalog("\n".join(map(json.dumps, products)), key="sku", field="price")
    assert truths(source) == {"P-S": "5", "P-L": "7", "R": "9"}
    assert everything(source).by_key["P-S"].values["title"] == "Pot"


@pytest.mark.parametrize(
    "text",
    [
        "sku;price, EUR\nA1;1,5\nA2;2,5\n",
        "sku;price (net,EUR)\nA1;1,5\nA2;2,5\n",
        "Prices, spring\nsku;price, EUR\nA1;1,5\nA2;2,5\n",
        "sku,tags a;b,price\nA1,x;y,1.5\nA2,x;y,2.5\n",
        'sku,"a;b;c;d",price\nA1,"w;x;y;z",1.5\nA2,"w;x;y;z",2.5\n',
    ],
)
def test_other_separators_in_names_and_cells(text):
    assert truths(catalog(text)) == {"A1": "1.5", "A2": "2.5"}


def test_two_consistent_separators_are_refused_and_the_advice_works():
    text = "sku;name,price\nA1;Oak,5\nA2;Ash,6\n"
    with pytest.raises(InputError, match=r"semicolons.*commas.*sep=; or sep=,"):
        catalog(text)
    assert truths(catalog(f"sep=,\n{text}")) == {"A1;Oak": "5", "A2;Ash": "6"}


@pytest.mark.parametrize(
    ("name", "said"),
    [("feed.xml", "It is XML.*Export the catalog as CSV"), ("many-columns.csv", '"sku", "cost price", "list price"')],
)
def test_refusals(name, said):
    with pytest.raises(InputError, match=said):
        case(name)


@pytest.mark.parametrize(
    ("name", "key", "reply"),
    [
        ("warranty-text.csv", "OK-101", '{"OK-101": "1 year"}'),
        ("ids-with-dashes.csv", "Oak pot - Dark - Large", "- Oak pot - Dark - Large: 23.50"),
    ],
)
def test_replies_in_other_words(name, key, reply):
    source = case(name)
    right = truths(source)
    readings = read_keyed(reply, list(right), source.kind, cut_off=False)
    assert {asked: reading.value for asked, reading in readings.items() if reading.value} == {
        key: canonical(right[key], source.kind)
    }


@pytest.mark.parametrize("name", ["ids-with-commas.csv", "ids-with-dashes.csv", "image-rows.csv", "warranty-text.csv"])
@pytest.mark.parametrize(
    "options",
    [
        ["--tasks", "lookup,absent,update,chain"],
        ["--tasks", "lookup,absent,update,chain", "--recipe", "fr", "--reply", "plain"],
        ["--tasks", "lookup,absent", "--question", "How much is {id}?"],
    ],
    ids=["usual", "French and plain", "own question"],
)
def test_a_flawless_model_scores_in_full(lcbench, name, options):
    lcbench("sweep sim/perfect --cards 10 --trials 1 --out run --guide", FILES / name, *options)
    assert column(answers("run"), "outcome") == {"correct"}
