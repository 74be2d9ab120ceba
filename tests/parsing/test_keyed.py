"""Single questions, users' own keys, and values other than months."""

import pytest

from lcbench.parsing import AnswerKind, Reading, canonical, read_count, read_keyed

WARRANTY = AnswerKind("months", field="warranty")
PRICE = AnswerKind("number", field="Unit price")
EURO_PRICE = AnswerKind("number", field="Prix", decimal_comma=True)
RELEASE = AnswerKind("date", field="Released", day_first=True)
CITY = AnswerKind("text", field="Ships from")


def read(reply: str, keys: list[str], kind: AnswerKind) -> list[str]:
    readings = read_keyed(reply, keys, kind, cut_off=False)
    return [readings[key].value or readings[key].status for key in keys]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("12", "12"),
        ("Twelve months.", "12"),
        ("null", "abstained"),
        ('{"answer": 12}', "12"),
        ('{"answer": null}', "abstained"),
        ('```json\n{"warranty_months": 12}\n```', "12"),
        ("The warranty is 2 years.", "24"),
        ("The 10 L can has a 12-month warranty.", "12"),
        ("I looked for LF-52445.\n\nAnswer: 12", "12"),
        ("It is 6 months. Sorry, it is 12 months.", "12"),
        ("I don't know.", "abstained"),
        ("12 or 24", "none"),
        ("12\n24", "none"),
        ("I don't know. Warranties are often 12 months.", "none"),
        ('{"LF-52446": 12}', "none"),
        ('{"LF-52446": {"warranty": 12}}', "none"),
        ('{"id": "LF-52446", "warranty": 12}', "none"),
        ('{"product_number": "LF-52446", "warranty": 12}', "none"),
        ('{"answers": [{"id": "LF-52446", "value": 12}]}', "none"),
        ('{"answer": "LF-52446 has 12 months"}', "none"),
        ('{"LF-52445": {"id": "LF-52446", "warranty": 12}}', "none"),
        ("LF-52446 has a 12-month warranty.", "none"),
        ("Product LF-52446: rake.\nWarranty: 12 months.", "none"),
        ("Product 52446 has a 12-month warranty.", "none"),
        ("52446: 12 months", "none"),
    ],
)
def test_single_question(reply: str, expected: str) -> None:
    assert read(reply, ["LF-52445"], WARRANTY) == [expected]


@pytest.mark.parametrize(
    ("reply", "keys", "expected"),
    [
        ('{"00123": 5, "123": 6}', ["00123", "0123"], ["5", "none"]),
        ("00123: $5\n00124: $6", ["00123"], ["5"]),
        ("00124: $6", ["00123"], ["none"]),
        ("12: 7\n7: 12", ["7", "12"], ["12", "7"]),
        ('[{"id": 7, "unit_price": 12}, {"id": 12, "unit_price": 3}]', ["7", "12"], ["12", "3"]),
        ("ab 12/x: $1,234.50\nAB 12/y: $3", ["AB 12/x", "AB 12"], ["1234.5", "none"]),
        ("The blue chair costs $40 and the Red table costs $90.", ["Blue chair", "Red table"], ["40", "90"]),
        ("The blue chair is sold out, and the Red table costs $90.", ["Blue chair"], ["none"]),
        ("Blue chair: sold out\nRed table: 90", ["Blue chair"], ["none"]),
        ("Dark blue chair: 40\nBlue chair XL: 50", ["Blue chair"], ["none"]),
        ("The Red table costs $90.", ["Blue chair"], ["none"]),
        ("$90 for the Red table.", ["Blue chair"], ["none"]),
        ('{"name": "Red table", "price": 90}', ["Blue chair"], ["none"]),
        ("The unit price is $40.", ["Blue chair"], ["40"]),
        ('{"a-1": 1, "A-1": 2}', ["A-1", "a-1"], ["2", "1"]),
        ("Q1: 5\nQ2: 6\nQ10: 7", ["q1", "q2"], ["5", "6"]),
        ("q2: 6", ["q1"], ["none"]),
        ('{"q1": {"weight": 3, "unitPrice": 9.90}}', ["q1"], ["9.9"]),
        ("| Name | Weight | Unit price |\n|-|-|-|\n| Blue chair | 3 | $40 |", ["Blue chair"], ["40"]),
        ("q1: -5\nq2 - 6", ["q1", "q2"], ["-5", "6"]),
    ],
)
def test_users_own_keys(reply: str, keys: list[str], expected: list[str]) -> None:
    assert read(reply, keys, PRICE) == expected


@pytest.mark.parametrize(
    ("reply", "kind", "expected"),
    [
        ('{"A-1": 1.234, "A-2": "1.234"}', EURO_PRICE, ["1.234", "1234"]),
        ('{"A-1": 12,50, "A-2": 3}', EURO_PRICE, ["12.5", "3"]),
        ("A-1 : 1 234,50 €, A-2 : 3 €", EURO_PRICE, ["1234.5", "3"]),
        ("A-1 was released on March 3, 2024 and A-2 on 01/02/2024.", RELEASE, ["2024-03-03", "2024-02-01"]),
        ('{"A-1": "2024-03-03 or 2024-03-04", "A-2": "unknown"}', RELEASE, ["none", "abstained"]),
        ('{"A-1": "HALIFAX.", "A-2": "N/A"}', CITY, ["halifax", "abstained"]),
        ('{"A-1": "Halifax or Laval", "A-2": "Missing Lake"}', CITY, ["halifax or laval", "missing lake"]),
        ("- **A-1**: St. John's\n- A-2: not found in the guide", CITY, ["st. john's", "abstained"]),
        ("| ID | Item | Ships from |\n|-|-|-|\n| A-1 | rake | Laval |", CITY, ["laval", "none"]),
    ],
)
def test_other_kinds(reply: str, kind: AnswerKind, expected: list[str]) -> None:
    assert read(reply, ["A-1", "A-2"], kind) == expected


def test_bare_text_answers_a_single_question() -> None:
    assert read("Halifax.", ["A-1"], CITY) == ["halifax"]
    assert read("A-2: Halifax", ["A-1"], CITY) == ["none"]


def test_schema_forms() -> None:
    reply = '{"answers": [{"id": "LF-1", "value": 12}, {"id": "LF-2", "value": null}]}'
    assert read(reply, ["LF-1", "LF-2"], WARRANTY) == ["12", "abstained"]
    assert read_count('{"answers": [{"id": "count", "value": 7}]}', cut_off=False) == Reading("value", "7")


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("- Oak pot - Dark - Large: 23.50", ["none", "23.5"]),
        ("Oak pot – Dark – Large – $23.50\nOak pot - Dark - 7", ["7", "23.5"]),
        ("The unit price of Oak pot - Dark - Large is 23.50.", ["none", "23.5"]),
        ("Oak pot - Dark - not found", ["abstained", "none"]),
        ("Oak pot - Dark - Small: 23.50", ["none", "none"]),
        ("Oak pot - Dark, 40: 23.50", ["none", "none"]),
        ("Outlet - Oak pot - Dark: 23.50", ["none", "none"]),
    ],
)
def test_names_of_variants(reply: str, expected: list[str]) -> None:
    assert read(reply, ["Oak pot - Dark", "Oak pot - Dark - Large"], PRICE) == expected


@pytest.mark.parametrize(
    ("reply", "field", "truth", "is_right"),
    [
        ("A-1: 1 year", "warranty", "1 year warranty", True),
        ("A-1: twelve months", "warranty period", "1-year warranty", True),
        ("A-1: 2 ans", "garantie", "Garantie de 2 ans", True),
        ("A-1: lifetime", "warranty", "Lifetime warranty", True),
        ("A-1 has a 1-year warranty.", "warranty", "1 year warranty", True),
        ('The "city" of the item with shop id A-1 is Laval.', "city", "Laval", True),
        ("A-1: 1 month", "warranty", "1 year warranty", False),
        ("A-1: 1", "warranty", "1 year warranty", False),
        ("A-1: 1 year or 2 years", "warranty", "1 year warranty", False),
        ("A-1: 1 year", "warranty", "1 year limited warranty", False),
        ("A-1: warranty", "warranty", "1 year warranty", False),
        ("A-1: Kansas", "city", "Kansas City", False),
        ("The city of the item after A-1 is Laval.", "city", "Laval", False),
        ("Maybe the city of A-1 is Laval.", "city", "Laval", False),
        ("The city of A-1 is Laval.\nThe city of A-1 is Hull.", "city", "Laval", False),
    ],
)
def test_text_is_compared_without_the_name_of_its_field(reply: str, field: str, truth: str, is_right: bool) -> None:
    kind = AnswerKind("text", field)
    assert (read(reply, ["A-1"], kind) == [canonical(truth, kind)]) == is_right


def test_a_huge_reply_is_read_only_if_it_is_thinking_or_padding() -> None:
    filler = "LF-1: 12 months\n" * 320_000
    assert read(f"{filler}Sorry, LF-1: 24 months", ["LF-1"], WARRANTY) == ["none"]
    assert read_count(f"Answer: 4\n{filler}", cut_off=False).status == "none"
    assert read(f"<think>{filler}</think>LF-1: 24", ["LF-1"], WARRANTY) == ["24"]
    assert read('{"LF-1": 24}' + " \n" * 2_500_000, ["LF-1"], WARRANTY) == ["24"]


def test_a_long_json_reply_keeps_its_typographic_quotes() -> None:
    keys = [f"A-{number}" for number in range(1000)]
    reply = "{" + ", ".join(f'"{key}": "The “Oak”, Leeds"' for key in keys) + "}"
    assert set(read(reply, keys, CITY)) == {'the "oak", leeds'}


@pytest.mark.parametrize(
    ("column", "key"), [("sku", "01453"), ("SKU", "12"), ("order", "80221"), ("name", "Blue chair")]
)
def test_a_reply_may_repeat_the_name_of_the_id_column(column: str, key: str) -> None:
    reply = f"The price of the item with {column} {key} is 70.8."
    assert read_keyed(reply, [key], AnswerKind("number", "price"), cut_off=False)[key].value == "70.8"
