"""What is asked about, and how guides are drawn."""

import json
from pathlib import Path

import pytest

from lcbench.common.errors import InputError
from lcbench.parsing import canonical, read_keyed
from lcbench.sources.wording import fill
from tests.sources.samples import catalog, column_of, everything, truths

EXAMPLE = Path(__file__).parents[2] / "examples" / "catalog.csv"


def test_rows_without_one_answer_stay_in_the_guide_and_are_reported():
    source = catalog("sku,price\nAB-1,1\nab 1,2\n,3\nC1,n/a\nC2,ask us\nC3,4\nC4,5,50\nC5,6\n", field="price")
    assert truths(source) == {"C3": "4", "C5": "6"}
    assert len(everything(source).passages) == 8
    notes = " ".join(source.notes)
    for fault in ("duplicate ID (lines 2, 3)", "ID (line 4)", '"price" (line 5)', "number (line 6)", "header (line 8)"):
        assert fault in notes


def test_an_answer_that_reads_as_abstaining_is_not_asked():
    assert truths(catalog(column_of("Unknown", "None", "Missing parts kit"))) == {"A3": "Missing parts kit"}


def test_floor_is_the_share_of_the_commonest_answer():
    source = catalog(column_of("5", "5.00", "$5", "6", ""))
    assert (source.floor, source.choices) == (0.75, ["5", "6"])
    assert "75%" in source.notes[-1]


def test_guides_are_seeded_samples_with_enough_to_ask():
    source = catalog(column_of(*range(1, 6), *["-"] * 95), lookups=5)
    for cards in (1, 5, 20, 100):
        guide = source.guide(cards, 0, 1)
        assert len({card.key for card in guide.passages}) == cards
        assert len(guide.cards) == min(5, cards)
    assert source.guide(20, 0, 1) == source.guide(20, 0, 1)
    assert len({source.guide(20, seed, trial).text for seed in (0, 1) for trial in (1, 2)}) == 4


def test_too_few_rows_to_ask():
    with pytest.raises(InputError, match="--lookups 2"):
        catalog(column_of(1, 2, "", ""), lookups=3).guide(4, 0, 1)
    with pytest.raises(InputError, match="No row"):
        catalog("sku,price\nA1,1\nA1,2\n")


@pytest.mark.parametrize("recipe", ["larkfield-en", "fr"])
def test_braces_are_text(recipe):
    source = catalog("sku,{id} {other}\nA1,{form}\n", recipe=recipe)
    assert everything(source).text == "sku: A1 | {id} {other}: {form}"
    assert fill(source.wording.lookup.one, {"id": "A1"}).count("A1") == 1


def test_cards_can_be_changed_and_made_to_refer():
    source = catalog("name,price,sku\nOak,5,A1\n")
    (card,) = everything(source).cards
    assert source.card(card.key, card.values) == card
    referring = source.refer(card, "A2")
    assert (referring.text, referring.values) == ("sku: A1 | name: Oak | price: same as A2", {})


@pytest.mark.parametrize("field", ["price", "name", "released", "warranty", "notes"])
def test_copying_from_the_example_is_graded_right(field):
    source = catalog(EXAMPLE.read_bytes(), field=field)
    answers = truths(source)
    readings = read_keyed(json.dumps(answers), list(answers), source.kind, cut_off=False)
    assert all(readings[key].value == canonical(truth, source.kind) is not None for key, truth in answers.items())
