import json

import pytest

from lcbench.parsing import is_repetition

ANSWERS = {f"LF-{number}": 12 for number in range(10_000, 10_500)}
LOOPS = {
    "one letter": "G" * 32,
    "a token after a good start": '{"LF-1": 12, "LF-2": ' + "<unused49>" * 40,
    "a phrase cut in the middle": "Let me see. " + "the warranty is " * 30 + "the warr",
    "a line": "LF-1: 12 months\n" * 20,
    "a paragraph": "Wait, I should look at the guide again, since the first product may well have changed.\n\n" * 6,
    "padding": '{"LF-1": 12' + " \n\t  \n" * 30,
    "only whitespace": "\n" * 40,
    "huge": "ab " * 2_000_000,
}
ORDINARY = {
    "empty": "",
    "JSON": json.dumps(ANSWERS, indent=8)[:-9],
    "a list": "".join(f"{key}: unknown\n" for key in ANSWERS),
    "ten equal answers": "I don't know.\n" * 10,
    "a table's rule": "| ID | Warranty |\n|" + "-" * 60,
    "a loop that ended": "no " * 500 + "The answer is 12.",
    "blank lines": "12\n\n\n\n",
}


@pytest.mark.parametrize("name", LOOPS)
def test_loops(name):
    assert is_repetition(LOOPS[name])


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_replies(name):
    assert not is_repetition(ORDINARY[name])
