"""The task tool-call: its truth, its grading, its verdict, and each provider's format."""

import json
import re
import shutil
from itertools import chain, pairwise
from pathlib import Path

import pytest

from lcbench.analysis.calls import AS_TEXT, MALFORMED, read_call
from lcbench.experiments.sweep import Sweep
from lcbench.ledger.records import PromptFormat
from lcbench.models.base import Reply, ToolCall
from lcbench.options import spec_of
from lcbench.tasks.base import ExpectedCall
from tests.conftest import answers, column
from tests.servers.agents import CUES, ClaudeAgent, GeminiAgent, OllamaAgent, OpenAiAgent, solve, texts_in
from tests.servers.loopback import Sent
from tests.sources.test_session import OPENAI, write
from tests.watch.test_watch import chat, posting, watch

SWEEP = "--tasks tool-call --out run --json"


def requests(cards, trial=1, **options):
    plan = Sweep(spec_of(tasks=("tool-call",), **options))
    return list(chain(*plan.requests(cards, trial, PromptFormat("plain", "separately"))))


def share_right(solver, **options):
    marks = []
    for request in chain(*(requests(40, trial, **options) for trial in range(1, 21))):
        name, arguments = solver("\n".join(texts_in(request.prompt.messages())), request.prompt.question)
        reply = Reply("", calls=[ToolCall(name, json.dumps(arguments))])
        marks.append(read_call(request.questions[0].call, reply).parts)
    return {part: sum(one[part] for one in marks) / len(marks) for part in ("tool", "argument", "rule")}


@pytest.mark.parametrize("recipe", ["en", "fr"])
def test_a_solver_that_reads_only_the_request(recipe):
    assert share_right(solve, recipe=recipe) == {"tool": 1, "argument": 1, "rule": 1}


@pytest.mark.parametrize("place", [0, -1])
def test_shortcuts_stay_at_the_floor(place):
    def nearest(text, question):
        codes = {"stock_code": re.findall(r"code: (\w+)", text), "approval": re.findall(r"approval to (\w+)", text)}
        return list(CUES)[place], {name: found[place] for name, found in codes.items()}

    found = share_right(nearest)
    assert found["tool"] == pytest.approx(1 / 4, abs=0.05)
    assert found["argument"] < 2 / 40
    assert found["rule"] < 0.45  # It is right in the guides that happen to put that tool's rule there.


def test_each_rule_and_code_stands_once_and_the_history_only_grows():
    prompts = [requests(cards)[0].prompt for cards in (10, 25, 100)]
    for shorter, longer in pairwise(prompts):
        assert (shorter.system, shorter.tools) == (longer.system, longer.tools)
        assert longer.history[: len(shorter.history)] == shorter.history
    for request in requests(100):
        call, prompt = request.questions[0].call, request.prompt
        codes = [*call.found.values(), *(rule["approval"] for rule in call.rules.values())]
        assert [json.dumps(prompt.messages()).count(code) for code in codes] == [1] * 5
        assert [sum(code in text for code in codes) for text in (prompt.system, prompt.history[0].text)] == [2, 2]


EXPECTED = ExpectedCall("hide", {"code": "K7"}, {"hide": {"ok": "A1"}, "sell": {"ok": "B2"}}, "read")
RIGHT = ToolCall("hide", '{"code": "K7", "ok": "A1"}')


@pytest.mark.parametrize(
    ("text", "calls", "wrong"),
    [
        ("Done.", [RIGHT, RIGHT], set()),
        ("", [ToolCall("sell", '{"code": "K7", "ok": "B2"}')], {"tool"}),
        ("", [ToolCall("hide", '{"code": "K77", "ok": "A1"}')], {"argument"}),
        ("", [ToolCall("hide", '{"code": "K7", "ok": "B2"}')], {"rule"}),
        ("", [ToolCall("hide", "")], {"argument", "rule"}),
        ("", [ToolCall("read", '{"page": 2}')], {"argument"}),
        ("", [RIGHT, ToolCall("sell", '{"code": "K7", "ok": "B2"}')], {"tool"}),
        ("", [ToolCall("invented", "{}")], {"tool"}),
        ("Shall I hide it, or sell it?", [], {"tool"}),
        ('{"name": "hide", "arguments": {"code": "K7", "ok": "A1"}}', [], AS_TEXT),
        ("<tool_call>hide", [], AS_TEXT),
        ('hide(code="K7")', [], AS_TEXT),
        ("", [ToolCall("hide", '{"code": "K7"')], MALFORMED),
        ("", [ToolCall("hide", '["K7"]')], MALFORMED),
        ("", [ToolCall("", "error parsing tool call")], MALFORMED),
    ],
)
def test_what_a_reply_gets_wrong(text, calls, wrong):
    _, parts, fault = read_call(EXPECTED, Reply(text, calls=calls))
    assert (fault or {part for part, is_right in parts.items() if not is_right}) == wrong


@pytest.mark.slow
@pytest.mark.parametrize("has_session", [False, True])
@pytest.mark.parametrize("kind", [OllamaAgent, OpenAiAgent, ClaudeAgent, GeminiAgent])
def test_each_providers_format(lcbench, serve, monkeypatch, kind, has_session):
    server = serve(kind())
    for name, value in getattr(server, "env", {"OLLAMA_HOST": server.url}).items():
        monkeypatch.setenv(name, value)
    session = ["--session", write(OPENAI)] if has_session else []
    lcbench(f"sweep {getattr(server, 'name', 'fake')} --cards 60 --trials 2 --yes {SWEEP}", *session)
    rows = answers("run")
    assert (column(rows, "cards"), column(rows, "outcome"), column(rows, "delivery")) == (
        {"1", "60"},
        {"correct"},
        {"whole"},
    )
    assert "read_stock_list" in lcbench(f"show run --request {rows[-1]['request']}").out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loses", "part"), [("rules", "standing rule"), ("results", "argument"), ("tools", "choice of")]
)
def test_the_verdict_names_what_fails_first(lcbench, loses, part):
    curve = lcbench(f"limit sim/cliff,point=80,loses={loses} {SWEEP}").curve("tool-call")
    assert f"What failed first was the {part}" in curve["verdict"]
    assert "The model is the cause" in curve["verdict"]
    assert curve["verdict"].endswith(f"Compact before {curve['effective']['confirmed_tokens']:,} tokens.")
    assert 40 <= curve["effective"]["confirmed_cards"] <= 90


@pytest.mark.slow
def test_a_window_that_drops_early_rules_and_results(lcbench, serve):
    server = serve(OllamaAgent())
    name = f"fake,url={server.url}"
    curve = lcbench(f"sweep {name} --num-ctx server --cards 40,100 --trials 6 {SWEEP}").curve("tool-call")
    assert column(answers("run", cards=100), "delivery") == {"cut"}
    assert "the tool in 60 of 60, the argument in 30 of 60, the rule in 30 of 60" in curve["verdict"]
    assert "The window is the cause" in curve["verdict"]
    assert curve["effective"]["confirmed_cards"] == 40
    lcbench("report run --require-cards 40")
    lcbench("report run --require-cards 100", status=1)
    watched = watch(lcbench, posting(chat(5), chat(4000)), f"--run run --upstream {server.url}")
    assert "1 of 2 prompt(s) to fake were longer" in watched.out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spoil", "finding"),
    [
        (lambda name, given: {"content": json.dumps({"name": name, "arguments": given})}, "arrived as text"),
        (lambda name, given: OllamaAgent.spoil(name, {"stock_code": given["stock_code"]}), "the rule in 0 of"),
        (lambda name, given: {"content": "What is the approval code?"}, "It had right the rule in 0 of"),
        (lambda name, given: {"content": ""}, "were malformed"),
    ],
)
def test_a_model_that_fails_with_no_history_gets_no_limit(lcbench, serve, spoil, finding):
    server = serve(OllamaAgent())
    server.spoil = spoil
    curve = lcbench(f"sweep fake,url={server.url} {SWEEP}").curve("tool-call")
    assert "even with no history" in curve["verdict"]
    assert finding in curve["verdict"]
    assert "Compact" not in curve["verdict"]
    assert (column(answers("run"), "cards"), len(answers("run")) <= 30) == ({"1"}, True)


@pytest.mark.slow
def test_a_call_that_the_server_cannot_parse(lcbench, serve):
    class Failing(OllamaAgent):
        def _chat(self, body):
            reply = super()._chat(body)
            return (
                Sent({"error": "error parsing tool call: raw='{'"}, 500) if "tool_calls" in reply["message"] else reply
            )

    lcbench(f"sweep fake,url={serve(Failing()).url} {SWEEP}")
    assert column(answers("run"), "reason") == {MALFORMED}


@pytest.mark.slow
def test_a_template_that_leaves_out_results(lcbench, serve):
    server = serve(OllamaAgent(template_drops=lambda place, message: message["role"] == "tool"))
    assert "leaves out tool results" in lcbench(f"sweep fake,url={server.url} {SWEEP}", status=2).error


@pytest.mark.slow
def test_compare_finds_harm_to_calls(lcbench):
    result = lcbench(
        "compare sim/perfect sim/cliff,point=30,loses=rules --tasks tool-call --max-cards 100 --json", status=1
    )
    assert result.json["harm_from"] == 50


@pytest.mark.slow
@pytest.mark.parametrize("material", ["--guide catalog.csv --field price", "--documents handbook.md"])
def test_the_gate_on_the_users_own_material(lcbench, material):
    shutil.copytree(Path(__file__).parents[2] / "examples", ".", dirs_exist_ok=True)
    lcbench(f"sweep sim/perfect {material} {SWEEP} --require-cards 20")
    assert column(answers("run"), "outcome") == {"correct"}
    lcbench(f"sweep sim/guessing {material} {SWEEP} --fresh --require-cards 20", status=1)


def test_a_function_cannot_call(lcbench, tmp_path):
    (tmp_path / "own.py").write_text("def answer(documents, question):\n    return ''")
    assert "returns text" in lcbench(f"sweep python/{tmp_path}/own.py:answer {SWEEP}", status=2).error
