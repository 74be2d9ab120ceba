"""The probability of the truth, on token streams whose right value is worked out by hand."""

import math

import pytest

from lcbench.analysis.probability import chance_of_truth
from lcbench.models.base import Reply, TokenChoice
from lcbench.parsing import AnswerKind
from lcbench.tasks.base import Question
from lcbench.tasks.reply_format import only_the_truth

MONTHS = ("3", "6", "12", "18", "24", "36", "48", "60")


def chance(truth, given, *tokens, choices=MONTHS, thinking=(), kind="months"):
    """A token is its text, or a table of probabilities whose first entry was written."""
    tables = [{token: 0.99, "~": 0.01} if isinstance(token, str) else token for token in (*thinking, *tokens)]
    tops = [[(text, math.log(share)) for text, share in table.items()] for table in tables]
    reply = Reply(
        "".join(top[0][0] for top in tops[len(thinking) :]), logprobs=[TokenChoice(*top[0], top) for top in tops]
    )
    found = chance_of_truth(reply, Question("LF-12", truth, AnswerKind(kind), 0, choices=choices), given)
    return found and pytest.approx((found.estimate, found.most))


def test_whole_numbers_are_scaled_over_the_legal_answers():
    value = {"24": 0.5, "18": 0.2, "12": 0.1, "null": 0.2}
    assert chance("18", "24", '{"LF-12":', " ", value, "}") == (0.25, 0.25)
    assert chance("24", "24", '{"LF-12":', " ", value, "}") == (0.625, 0.625)
    assert chance("60", "24", '{"LF-12":', " ", value, "}") == (0, 0)


def test_the_value_is_not_looked_for_in_the_id_or_in_the_thinking():
    tokens = ("LF-", "12", " has", {" 12": 0.6, " 24": 0.4}, " months")
    assert chance("24", "12", *tokens, thinking=("LF-12", ":", {" 12": 0.9, " 6": 0.1}, "?")) == (0.4, 0.4)


@pytest.mark.parametrize(
    ("truth", "expected"), [("12", (0.42, 0.42)), ("18", (0.18, 0.18)), ("24", (0.1, 0.1)), ("36", (0.15, 0.3))]
)
def test_split_digits(truth, expected):
    assert expected == chance(truth, "12", "It is ", {"1": 0.6, "3": 0.3, "2": 0.1}, {"2": 0.7, "8": 0.3}, ".")


@pytest.mark.parametrize(("truth", "expected"), [("6", 0.64), ("60", 0.16)])
def test_an_answer_that_is_the_start_of_another(truth, expected):
    assert (expected, expected) == chance(truth, "6", {"6": 0.8, "2": 0.2}, {"}": 0.5, "\n": 0.3, "0": 0.2})


@pytest.mark.parametrize(("truth", "expected"), [("3", 0.3), ("36", 0.1)])
def test_a_digit_is_no_start_of_a_number_that_has_its_own_token(truth, expected):
    assert (expected, expected) == chance(truth, "24", {"24": 0.6, "3": 0.3, "36": 0.1}, "}")


def test_without_a_list_of_answers_the_value_must_end():
    tokens = ({"23": 0.8, "7": 0.2}, {".": 0.9, "}": 0.1}, "5", {"}": 0.5, "5": 0.5})
    assert chance("23.5", "23.5", *tokens, choices=()) == (0.8 * 0.9 * 0.99 * 0.5,) * 2


def test_a_certain_token_with_no_alternatives_is_missing():
    assert chance("24", "24", {"24": 1}) is None
    assert chance("24", "24", "two years") is None


@pytest.mark.parametrize(("truth", "expected"), [("Oak veneer", 0.72), ("Oak", 0.08), ("Pine", 0.2)])
def test_text_that_starts_another_answer_in_any_case(truth, expected):
    tokens = ('{"LF-12": "', {"oak": 0.8, "Pine": 0.2}, {" veneer": 0.9, '"': 0.1}, '", "LF-13": "', "Oak", '"}')
    finishes = ("Oak", "Oak veneer", "Pine")
    assert (expected, expected) == chance(truth, "oak veneer", *tokens, choices=finishes, kind="text")


def test_a_key_is_not_found_inside_a_longer_one():
    tokens = ('{"LF-123": ', {"24": 0.99, "6": 0.01}, ', "LF-12": ', {"24": 0.55, "6": 0.45}, "}")
    assert chance("24", "24", *tokens) == (0.55, 0.55)


@pytest.mark.parametrize(
    ("truth", "given", "rest"),
    [("2.5 kg", "2.5", [".", "5", "0", "}"]), ("2 kg", "2", ["."]), ("2 kg", "2", [".0", "}"])],
)
def test_units_and_trailing_zeros(truth, given, rest):
    weights = ("2 kg", "2.5 kg", "7 kg")
    tokens = [{token: 1 - 1e-9, "x": 1e-9} for token in rest]
    assert chance(truth, given, {"2": 0.7, "7": 0.3}, *tokens, choices=weights, kind="number") == (0.7, 0.7)


@pytest.mark.parametrize(
    ("truth", "kind", "forced"),
    [("2.5 kg", "number", 2.5), ("10%", "number", 10), ("2 years", "months", 24), ("Porto", "text", "Porto")],
)
def test_the_truth_is_forced_as_a_reply_would_give_it(truth, kind, forced):
    assert only_the_truth([Question("A", truth, AnswerKind(kind), 0)])["properties"]["A"]["enum"] == [forced]
