"""Replies to questions in the user's own words."""

import pytest

from lcbench.parsing import AnswerKind, is_truth, kinds_to_try
from lcbench.parsing.free import read_free

WHERE = "Which warehouse do returns go to?"


def outcome(question, truth, kind, reply):
    kinds = kinds_to_try(truth, AnswerKind(kind), reply)
    readings = {one: read_free(reply, truth, one, question, cut_off=False) for one in kinds}
    if any(is_truth(reading.value, truth, one) for one, reading in readings.items()):
        return "correct"
    return {"value": "wrong", "none": "unreadable"}.get(readings[kinds[0]].status, "abstained")


@pytest.mark.parametrize(
    ("question", "truth", "kind", "reply"),
    [
        (WHERE, "Malmö", "text", "**malmo**."),
        (WHERE, "Leeds", "text", "Returns are sent to the depot in Leeds."),
        (WHERE, "Ｌｅｅｄｓ", "text", "Leeds"),
        (WHERE, "the Leeds warehouse", "text", "Leeds"),
        (WHERE, "Leeds", "text", "Answer: Leeds"),
        ("Which colours?", "red and blue", "text", "Blue and red."),
        ("Which colours?", "red and blue", "text", "1. red\n2. blue"),
        ("Which colours?", "red and blue", "text", "The colours are:\n- red\n- blue"),
        ("Which wood?", "oak", "text", "**Answer:**\n\noak"),
        ("Which wood?", "oak", "text", "Oak\nThe handbook gives it on the last page."),
        ("How long?", "45 days", "number", "Answer:\n- 45 days"),
        ("Is it red or blue?", "red", "text", "It is red."),
        ("Can I wash it?", "Yes", "text", "Yes, on the wool programme."),
        ("Which plan?", "Plan A", "text", "You need plan A."),
        ("Which days?", "Wednesdays", "text", "Wednesday"),
        ("What if it is missing?", "Missing parts kit", "text", "Missing parts kit"),
        ("退货寄到哪里?", "上海", "text", "退货寄到上海。"),
        ("What does the Z 500 weigh?", "3 kg", "number", "The Z 500 weighs 3 kilograms."),
        ("How long?", "45 days", "number", "Forty-five days."),
        ("How long?", "24 months", "number", "Two years."),
        ("How much?", "14.9 €", "number", "It costs €14.90 for each order."),
        ("Above what weight?", "32 kg", "number", "Anything that weighs more than 32 kg is carried by two people."),
        ("What reduction?", "12 %", "number", "They get 12% once they have ordered five times in one year."),
        ("What is the fee?", "39 €", "number", "It is €39 for parcels that one person can carry."),
        ("When?", "2025-02-14", "date", "It was recalled on February 14, 2025."),
    ],
)
def test_right(question, truth, kind, reply):
    assert outcome(question, truth, kind, reply) == "correct"


@pytest.mark.parametrize(
    ("question", "truth", "kind", "reply", "wanted"),
    [
        (WHERE, "Leeds", "text", "York", "wrong"),
        (WHERE, "York", "text", "New York", "unreadable"),
        (WHERE, "York", "text", "They go to New York.", "unreadable"),
        (WHERE, "New York", "text", "York", "wrong"),
        (WHERE, "Leeds", "text", "Leeds or York", "unreadable"),
        (WHERE, "Leeds", "text", "Not Leeds.", "unreadable"),
        (WHERE, "Leeds", "text", "Probably Leeds.", "unreadable"),
        (WHERE, "Leeds", "text", "Chairs go to Leeds. Tables go to York.", "unreadable"),
        (WHERE, "Leeds", "text", "York handles them, Leeds only ships.", "unreadable"),
        (WHERE, "Leeds", "text", "I don't know.", "abstained"),
        ("Which wood?", "oak", "text", "pine, oak", "unreadable"),
        ("Which wood?", "oak", "text", "oak\npine\nash", "unreadable"),
        ("Which wood?", "oak", "text", "- oak.\n- pine.", "unreadable"),
        ("Which wood?", "oak", "text", "The woods are:\n1. oak\n2. light pine", "unreadable"),
        ("Which wood?", "oak", "text", "oak, pine, ash, elm, fir, beech", "unreadable"),
        ("Which wood?", "oak", "text", "oak; pine", "unreadable"),
        ("How long?", "45 days", "number", "1. 45 days\n2. 30 days", "unreadable"),
        ("Which wood?", "oak", "text", "It comes in pine and oak.", "unreadable"),
        ("Which colours?", "red and blue", "text", "red", "wrong"),
        ("Which colours?", "red and blue", "text", "red, green and blue", "unreadable"),
        ("Is it red or blue?", "red", "text", "blue", "wrong"),
        ("Is it red or blue?", "red", "text", "Is it red or blue?", "unreadable"),
        ("Can I wash it?", "No", "text", "No idea.", "abstained"),
        ("Can I wash it?", "No", "text", "Yes.", "wrong"),
        ("Which plan?", "Plan A", "text", "Plan B", "wrong"),
        ("Which plan?", "Plan A", "text", "It needs a plan B.", "unreadable"),
        ("Which language?", "C++", "text", "C", "wrong"),
        ("Which language?", "C", "text", "It is written in C++.", "wrong"),
        ("Which version?", "3.10", "text", "3.1", "wrong"),
        ("Which code?", "007", "text", "7", "wrong"),
        ("How long?", "45 days", "number", "45 minutes", "wrong"),
        ("How much?", "39 €", "number", "$39", "wrong"),
        ("How much?", "39 €", "number", "Gift cards are refunded.", "wrong"),
        ("How much?", "39 €", "number", "It is €14.90 for 39 parcels.", "wrong"),
        ("How much?", "39 €", "number", "Standard is €14.90, and express €39.", "unreadable"),
        ("Above what weight?", "32 kg", "number", "If it weighs less than 32 kg.", "unreadable"),
        ("How long?", "45 days", "number", "30 or 45 days", "unreadable"),
        ("When?", "2025-02-14", "date", "14 February 2024", "wrong"),
    ],
)
def test_not_right(question, truth, kind, reply, wanted):
    assert outcome(question, truth, kind, reply) == wanted
