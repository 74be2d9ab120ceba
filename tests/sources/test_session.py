"""`--session`: the forms in which histories are saved, and the guides that are made of them."""

import json
from itertools import chain, pairwise
from pathlib import Path

import pytest

from lcbench.common.errors import InputError
from lcbench.experiments.sweep import Sweep
from lcbench.ledger.records import PromptFormat
from lcbench.options import spec_of
from lcbench.sources import session
from lcbench.sources.session import read_session
from tests.conftest import answers, column

SYSTEM, SCHEMA, LISTING = "You are a café's agent.", {"type": "object"}, "a line of a file\n" * 60
USES = [("a", '{"path": "x"}', LISTING), ("b", '{"path": "y"}', "empty")]
CALLS = [{"id": name, "type": "function", "function": {"name": "cat", "arguments": given}} for name, given, _ in USES]
TASK, END = {"role": "user", "content": "Fix it."}, {"role": "assistant", "content": "Fixed."}
OPENAI = {
    "messages": [
        {"role": "system", "content": SYSTEM},
        TASK,
        {"role": "assistant", "content": None, "tool_calls": CALLS},
        *({"role": "tool", "tool_call_id": name, "content": result} for name, _, result in reversed(USES)),
        END,
    ],
    "tools": [{"type": "function", "function": {"name": "cat", "parameters": SCHEMA}}],
}
BLOCKS = [{"type": "tool_use", "id": name, "name": "cat", "input": json.loads(given)} for name, given, _ in USES]
RESULTS = [
    {"type": "tool_result", "tool_use_id": n, "content": [{"type": "text", "text": text}]} for n, _, text in USES
]
ANTHROPIC = {
    "system": [{"type": "text", "text": SYSTEM}],
    "messages": [TASK, {"role": "assistant", "content": BLOCKS}, {"role": "user", "content": RESULTS}, END],
    "tools": [{"name": "cat", "input_schema": SCHEMA}],
}
RESPONSES = {
    "instructions": SYSTEM,
    "input": [
        TASK,
        *({"type": "function_call", "call_id": name, "name": "cat", "arguments": given} for name, given, _ in USES),
        *({"type": "function_call_output", "call_id": name, "output": result} for name, _, result in USES),
        END,
    ],
    "tools": [{"type": "function", "name": "cat", "parameters": SCHEMA}],
}
OLLAMA = OPENAI | {
    "messages": [
        *OPENAI["messages"][:2],
        {"role": "assistant", "tool_calls": [{"function": {"name": "cat", "arguments": b["input"]}} for b in BLOCKS]},
        *({"role": "tool", "content": result} for _, _, result in USES),
        END,
    ]
}


def lines(*records):
    return "\n".join(map(json.dumps, records)) + "\n"


def write(content, encoding="utf-8"):
    text = content if isinstance(content, str) else json.dumps(content, indent=1, ensure_ascii=False)
    Path("session.json").write_text(text, encoding=encoding)
    return Path("session.json")


SAVED = lines({"number": 1, "request": {"messages": [TASK]}}) + '{"number": 2, "requ\n'
SAVED += lines({"number": 3, "request": ANTHROPIC}, {"number": 4, "request": {"input": "a text to embed"}})


@pytest.mark.parametrize("content", [ANTHROPIC, RESPONSES, OLLAMA, SAVED, [OPENAI]])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_form_of_a_request_reads_the_same(content, encoding):
    expected, found = read_session(write(OPENAI)), read_session(write(content, encoding))
    assert (found.system, found.tools, found.steps) == (SYSTEM, expected.tools, expected.steps)
    assert [[turn.text for turn in step] for step in found.steps] == [["Fix it."], ["", LISTING, "empty"], ["Fixed."]]


BY_BLOCK = [
    TASK,
    *({"role": "assistant", "content": [b]} for b in BLOCKS),
    *({"role": "user", "content": [r]} for r in RESULTS),
    END,
]
LOG = lines({"type": "summary"}, *({"type": one["role"], "message": one} for one in BY_BLOCK))


@pytest.mark.parametrize("content", [OPENAI["messages"], lines(*ANTHROPIC["messages"]), RESPONSES["input"], LOG])
def test_messages_alone(content):
    expected = read_session(write(OPENAI)).steps
    assert read_session(write(content)).steps == expected


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("", "holds no messages"),
        ("User: hello", "not valid JSON"),
        (json.dumps(OPENAI)[:-40], "not valid JSON"),
        ([1, 2], "holds no messages"),
        ([{"from": "human", "value": "Hello"}], "holds no messages"),
        ([{"role": "model", "parts": [{"text": "Hello"}]}], "the role 'model'"),
        ([TASK, {"content": "Hello"}], "message 2 has no role"),
        ([{"role": "system", "content": "Hello"}], "no message with any text"),
        ([TASK, OPENAI["messages"][3]], "message 2 is a tool's result that no call asked for"),
        ([*OPENAI["messages"][:4], END], "a call in message 3 lacks its name or its result"),
        ("[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file(content, said):
    with pytest.raises(InputError, match=said):
        read_session(write(content))


def test_an_oversized_file(lcbench, monkeypatch):
    monkeypatch.setattr(session, "MOST_BYTES", 100)
    assert "over the limit" in lcbench("sweep sim/perfect --session", write(OPENAI), status=2).error


@pytest.mark.parametrize("task", ["lookup", "tool-call"])
def test_a_session_grows_by_whole_turns(task):
    plan = Sweep(spec_of(tasks=(task,), session=str(write(OPENAI))))
    form = PromptFormat("plain", "separately")
    prompts = [next(chain(*plan.requests(cards, 1, form))).prompt for cards in range(10, 200, 7)]
    for shorter, longer in pairwise(prompts):
        # Only the last page of cards, and the words that close the history, may change.
        assert longer.history[: len(shorter.history) - 2] == shorter.history[:-2]
    for prompt in prompts:
        calls = [call.id for turn in prompt.history for call in turn.calls]
        assert calls == [turn.call_id for turn in prompt.history if turn.role == "tool"] == sorted(set(calls))
        assert not any(
            a.role == b.role != "tool" or (a.role, b.role) == ("tool", "user") for a, b in pairwise(prompt.history)
        )
        assert {turn.text for turn in prompt.history if turn.tool_name == "cat"} <= {LISTING, "empty"}
        assert (prompt.system.startswith(SYSTEM), prompt.tools[0]["name"]) == (True, "cat")
    assert prompts[-1].shared_characters > 20_000


@pytest.mark.slow
@pytest.mark.parametrize("content", [OPENAI, [TASK, END | {"content": LISTING}] * 9], ids=["with tools", "plain"])
def test_a_flawless_model_on_a_session(lcbench, content):
    lcbench("sweep sim/perfect --tasks lookup,tool-call --tokens 2k,8k --trials 2 --out run --session", write(content))
    assert (column(answers("run"), "outcome"), column(answers("run"), "delivery")) == ({"correct"}, {"whole"})
    assert 6000 < max(map(int, column(answers("run"), "tokens_sent"))) <= 8192
    lcbench("report run")
