import json
import unicodedata
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lcbench.common.errors import InputError
from lcbench.common.patterns import cannot_match, found
from lcbench.conversation.scripts import load_script
from lcbench.options import spec_of


@pytest.mark.parametrize("key", ["expect", "forbid", "fait"])
def test_a_pattern_that_can_never_match_is_refused(key):
    scenario = {"id": "a", "user": "first", "q": "How much?", "expect": ["much"], key: "$40"}
    Path("mine.json").write_text(json.dumps([scenario]))
    with pytest.raises(InputError, match=r"scenario 'a'.*\$40.*never match"):
        load_script(spec_of("memory", scenarios="mine.json"))
    Path("mine.json").write_text(json.dumps([scenario | {key: "[$]40"}]))
    assert len(load_script(spec_of("memory", scenarios="mine.json")).scenarios) == 1


@pytest.mark.parametrize(
    "pattern",
    [
        *(
            "US$40",
            r"$\d+",
            r"$\s*40",
            "40 $ a month",
            "forty|$40",
            "($|€)40",
            r"\b$40\b",
            "(?m)$40",
            r"$\p{N}",
            "$.50",
        ),
        *("2^10", r"\w+^2", r"a\bb", r"a\Zb", r"C\+\+\b ", "$(40|50)", r"$\d{1,3}(,\d{3})*"),
    ],
)
def test_dead_patterns(pattern):
    assert cannot_match(pattern)


@pytest.mark.parametrize(
    "pattern",
    [
        r"\$40",
        "40$",
        "^yes$",
        r"(^|\s)no(\s|$)",
        r"(?m)a$\n^b",
        "[^$]",
        r"\bcafé\b",
        r"[[:alpha:]]\b ",
        "(?<!^)a",
        ".*^a",
    ],
)
def test_live_patterns(pattern):
    assert not cannot_match(pattern)


def test_a_key_that_is_given_twice_is_refused():
    Path("mine.json").write_text('[{"id": "a", "user": "first", "q": "Who?", "forbid": "x", "forbid": "y"}]')
    with pytest.raises(InputError, match="'forbid' is given twice"):
        load_script(spec_of("memory", scenarios="mine.json"))


def test_spaces_around_a_name_do_not_make_another_user():
    Path("mine.json").write_text('[{"id": "a", "user": " first ", "q": "Who?", "forbid": "x"}]')
    assert load_script(spec_of("memory", scenarios="mine.json")).scenarios[0].user == "first"


_PIECES = st.sampled_from(["a", " ", "$", "^", r"\b", r"\B"])


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(_PIECES, min_size=1, max_size=5).filter(lambda pieces: {"a", " "} & set(pieces)))
def test_the_check_agrees_with_a_search(pieces):
    pattern, core = "".join(pieces), "".join(piece for piece in pieces if piece in "a ")
    matches = any(found(pattern, before + core + after) for before in ("", "a", " ") for after in ("", "a", " "))
    assert cannot_match(pattern) != matches


@pytest.mark.parametrize("pattern", ["NFC", "NFD"])
@pytest.mark.parametrize("reply", ["NFC", "NFD"])
def test_an_accent_matches_however_it_was_saved(pattern, reply):
    assert found(unicodedata.normalize(pattern, r"\bz[üu]rich\b"), unicodedata.normalize(reply, "In Zürich."))
