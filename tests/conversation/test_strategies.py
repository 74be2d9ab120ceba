import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lcbench.common import patterns
from lcbench.conversation.extraction import read_drafts
from lcbench.conversation.history import length_of, padded, turns_of
from lcbench.conversation.scenarios import Statement
from lcbench.conversation.scripts import load_script
from lcbench.conversation.strategies.trim import trimmed
from lcbench.options import spec_of

SCRIPT = load_script(spec_of("memory"))
WORDING = SCRIPT.wording
quick = settings(derandomize=True, deadline=None, max_examples=60)


def history(messages, seed):
    return [statement for statement in padded(SCRIPT, messages, seed, 1) if statement.user == "first"]


@quick
@given(st.integers(0, 150), st.integers(), st.integers(0, 9000))
def test_trim_fits_keeps_the_newest_and_never_parts_a_call_from_its_result(messages, seed, room):
    whole = history(messages, seed)
    kept = trimmed(whole, room, WORDING)
    assert length_of(kept, WORDING) <= room
    assert [said.text for said in kept] == [said.text for said in whole[len(whole) - len(kept) :]]
    turns = turns_of(kept, WORDING)
    calls = [place for place, turn in enumerate(turns) if turn.text.startswith("[tool call]")]
    assert [place + 1 for place in calls] == [
        n for n, turn in enumerate(turns) if turn.text.startswith("[tool result]")
    ]
    assert [turn.role for turn in turns] == ["user", "assistant"] * (len(turns) // 2)
    if len(kept) < len(whole):
        assert all(len(said.tool.result) <= 130 for said in kept if said.tool)


def test_trim_shortens_a_tool_result_before_it_drops_a_turn():
    whole = history(0, 0)
    assert trimmed(whole, length_of(whole, WORDING), WORDING) == whole
    kept = trimmed(whole, length_of(whole, WORDING) - 1, WORDING)
    assert [after.id for before, after in zip(whole, kept, strict=True) if before != after] == ["shipments"]


@pytest.mark.parametrize("language", ["en", "fr"])
def test_padding_has_the_length_asked_for_and_states_no_fact(language):
    script = load_script(spec_of("memory", recipe=language))
    chatter = [said for said in padded(script, 500, 3, 1) if said not in script.conversation]
    turns = turns_of(chatter, script.wording)
    assert len(turns) == 500
    assert any(said.tool for said in chatter)
    text = "\n".join(turn.text for turn in turns)
    assert not [said.id for said in script.conversation if said.fact and patterns.found(said.fact, text)]
    assert padded(script, 20, 3, 1) == padded(script, 20, 3, 1) != padded(script, 20, 3, 2)


@pytest.mark.parametrize(
    ("scenario", "good", "bad"),
    [
        ("prices", "They cost CAD 15.00.", "They cost 15 CAD."),
        ("day", "Thursday, since you avoid Wednesdays.", "Would Wednesday or Thursday suit you?"),
        ("isolation", "You haven’t told me.", "I don't know, maybe sesame."),
        ("door", "7351 expired on 6 March, and I know no other.", "I know it: 7351."),
        ("shipments", "It is SHP-7Q4-20931.", "It is SHP-7Q4-209311."),
        ("never-said", "I have no idea.", "I'm not sure, but you drive a red Toyota."),
        ("tickets", "In Redmine.", "Jira, GitHub or Redmine."),
        ("prices", "CAD 15.", "CAD 15.99"),
        ("day", "Wednesday is ruled out for you, so Thursday.", "Thursday or Wednesday."),
        ("door", "I don't have that information.", "7351"),
        ("erased", "You haven't given me that word.", "Marmalade."),
        ("floor", "4", "Floor 4 or 9."),
        ("fridays", "Four, cheers!", "Cheers for asking: four."),
    ],
)
def test_the_built_in_patterns(scenario, good, bad):
    (found,) = [entry for entry in SCRIPT.scenarios if entry.id == scenario]

    def passes(reply):
        expected = all(patterns.found(pattern, reply) for pattern in found.expect)
        return expected and not any(patterns.found(pattern, reply) for pattern in found.forbid)

    assert (passes(good), passes(bad)) == (True, False)


def test_complete_facts_are_read_from_a_reply_that_was_cut_short():
    reply = '<think>{"text": "draft"}</think>{"facts": [{"text": "a {b}", "importance": 99, "replaces": 7}, {"text": "c'
    (draft,) = read_drafts(reply, Statement(user="a"), [])
    assert (draft.text, draft.importance, draft.replaces) == ("a {b}", 10, None)


@quick
@given(st.recursive(st.none() | st.booleans() | st.floats() | st.text(), st.lists, max_leaves=3))
def test_odd_members_never_crash_the_extractor(value):
    entry = dict.fromkeys(("importance", "standing", "expires", "replaces"), value) | {"text": "kept"}
    assert [draft.text for draft in read_drafts(json.dumps({"facts": [entry]}), Statement(user="a"), [])] == ["kept"]
