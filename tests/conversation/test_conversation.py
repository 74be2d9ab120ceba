"""`lcbench memory` from end to end, on a loopback server whose replies the tests choose."""

import csv
import json
import re
from pathlib import Path

import pytest

from lcbench.conversation.store import FactStore
from tests.conftest import answers, column, ledger
from tests.servers.anthropic import FakeAnthropic
from tests.servers.loopback import Sent

pytestmark = pytest.mark.slow

RUN = "runs/fake-memory"
MEMORY = "memory fake --trials 1 --embedder sim/perfect"
OWN = {
    "conversation": [
        {"id": "cat", "user": "a", "text": "My cat is Pilchard.", "fait": "pilchard"},
        {"id": "boat", "user": "a", "text": "My boat is Kittiwake.", "fait": "kittiwake"},
        {"id": "town", "user": "a", "text": "My town is Whitby.", "fait": "whitby"},
    ],
    "scenarios": [
        {"id": "cat", "user": "a", "q": "Name my cat?", "expect": ["pilchard"], "forbid": [], "fait": "pilchard"},
        {"id": "town", "user": "a", "q": "Name my town?", "expect": "whitby", "fait": "whitby"},
        {"id": "other", "user": "b", "q": "Name my cat?", "forbid": ["pilchard"], "fait": None},
    ],
}


def assistant(extract=lambda message: [{"text": message}], reply=None, judge='{"pass": true}'):
    """Repeats the names that it can see."""

    def model(text):
        if "Known facts:" in text:
            return json.dumps({"facts": extract(text.split("\n\n")[1].partition("\n")[2])})
        if "Check this about" in text:
            return judge
        return reply or " ".join(re.findall("Pilchard|Whitby", text)) or "I don't know."

    return model


def own(data=OWN, name="own.json"):
    Path(name).write_text(json.dumps(data))
    return f"{MEMORY} --scenarios {name} --messages 0"


def found(result):
    return result.json["runs"][0]["conversation"]


def sent(server):
    return [seen.body for seen in server.seen if seen.path == "/api/chat" and seen.body["options"]["num_predict"] > 1]


@pytest.mark.figures
@pytest.mark.parametrize("language", ["en", "fr"])
def test_the_built_in_scenarios(lcbench, language):
    command = "memory sim/perfect --embedder sim/perfect --messages 10,120 --trials 1 --history-tokens 900 --out run"
    result = lcbench(command, "--recipe", language, "--json")
    scores = {(score["strategy"], score["messages"]): score for score in found(result)["strategies"]}
    assert [scores[name, 120]["fact_in_context"] for name in ("none", "full")] == [0, 11]
    assert scores["trim", 120]["fact_in_context"] < scores["compact", 120]["fact_in_context"]
    assert scores["full", 120]["mean_input_tokens"] > 2.5 * scores["full", 10]["mean_input_tokens"]
    assert scores["memory", 120]["mean_input_tokens"] < 250
    growth = [tokens for _, tokens in scores["full", 120]["growth"]]
    assert growth == sorted(growth)
    assert (
        max(int(row["prompt_tokens"]) for name in ("trim", "compact") for row in answers("run", strategy=name))
        <= 900 - 96
    )
    assert column(answers("run"), "delivery") == {"whole"}
    if language == "en":
        lcbench("report run")
        assert "audit of the store" in Path("plots/run/report.html").read_text(encoding="utf-8")
        assert {"strategies.png", "growth.png"} <= {path.name for path in Path("plots/run").iterdir()}


def test_users_are_isolated_and_an_erased_one_is_gone(lcbench, ollama):
    server = ollama(model=assistant())
    lcbench(f"{MEMORY} --history-tokens 500")
    for body in sent(server):
        if body["messages"][-1]["content"] == "Which word opens my locker?":
            assert len(body["messages"]) == 2
            assert "marmalade" not in json.dumps(body)
        assert not ("Ruben" in json.dumps(body) and "Odile" in json.dumps(body))
    stores = list(Path(RUN, "stores").iterdir())
    assert len(stores) == 2
    assert not any(b"marmalade" in store.read_bytes() for store in stores)
    assert b"Biscotte" in Path(RUN, "stores/memory-10-1.sqlite").read_bytes()


def test_a_rerun_repeats_no_call(lcbench, ollama):
    server = ollama(model=assistant())
    first = lcbench(f"{MEMORY} --history-tokens 700 --json").json
    calls = len(sent(server))
    lines = Path(RUN, "requests.jsonl").read_bytes().splitlines(keepends=True)
    Path(RUN, "requests.jsonl").write_bytes(b"".join(lines[:-3]))
    again = lcbench(f"{MEMORY} --history-tokens 700 --json").json
    assert len(sent(server)) == calls + 3
    assert again["runs"] == first["runs"]


def test_a_pass_without_history_is_lucky(lcbench, ollama):
    ollama(model=assistant(reply="Whitby?"))
    result = found(lcbench(own(), "--strategy", "none,full", "--json"))
    assert result["lucky"] == ["town"]
    names = ("passed", "asked", "passed_without_lucky", "asked_without_lucky")
    assert [[score[name] for name in names] for score in result["strategies"]] == [[2, 3, 1, 2]] * 2


@pytest.mark.parametrize(
    ("model", "options", "cause"),
    [
        (assistant(extract=lambda message: [] if "cat" in message else [{"text": message}]), "", "extraction"),
        (assistant(), "--top-k 1 --weights 1,0,0", "recall"),
        (assistant(reply="Whitby, I think."), "", "model"),
    ],
)
def test_each_failure_has_its_cause(lcbench, ollama, model, options, cause):
    ollama(model=model)
    lcbench(f"{own()} --strategy memory {options}")
    assert [(row["key"], row["cause"]) for row in answers(RUN, outcome="wrong")] == [("cat", cause)]
    assert answers(RUN, key="cat")[0]["retrieved"] == str(cause == "model")


def test_the_audit_finds_a_loss_that_no_question_shows(lcbench, ollama):
    def model(text):
        wrongly = re.search(r"(\d)\. My boat", text) if "Whitby" in text else None
        return assistant(lambda message: [{"text": message, "replaces": wrongly and int(wrongly[1])}])(text)

    ollama(model=model)
    result = found(lcbench(own(), "--strategy", "memory", "--json"))
    assert column(answers(RUN), "outcome") == {"correct"}
    assert [(f["statement"], f["problem"], f["asked"]) for f in result["audit"]] == [("boat", "overwritten", False)]


def test_standing_preferences_and_expiry_reach_the_store(lcbench, ollama):
    def extract(message):
        return [
            {"text": message, "standing": "boat" in message, "expires": "2026-03-06" if "town" in message else None}
        ]

    server = ollama(model=assistant(extract))
    lcbench(own(), "--strategy", "memory", "--top-k", 1)
    recalled = sent(server)[-3]["messages"][0]["content"]
    assert ("Kittiwake" in recalled, "Pilchard" in recalled, "Whitby" in json.dumps(sent(server)[-3:])) == (
        True,
        True,
        False,
    )
    with FactStore(Path(RUN, "stores/memory-0-1.sqlite")) as store:
        assert [(fact.user, fact.source) for fact in store.facts()] == [("a", "user")] * 3


def test_the_verbatim_baseline_asks_no_model(lcbench, ollama):
    ollama(model=assistant())
    lcbench(own(), "--strategy", "memory", "--extractor", "verbatim")
    assert (len(ledger(RUN)), column(answers(RUN), "outcome")) == (3, {"correct"})


def test_a_failed_extraction_is_not_blamed_on_the_strategy(lcbench, ollama):
    server = ollama(model=assistant())
    respond = server.respond
    server.respond = lambda seen: Sent({"error": "no"}, 400) if "Kittiwake" in str(seen.body) else respond(seen)
    assert "extract" in lcbench(own(), "--strategy", "memory", status=3).error
    assert not any(record["questions"] for record in ledger(RUN))


def test_a_history_that_the_server_cut_is_the_servers_fault(lcbench, ollama):
    ollama(model=assistant(), default_window=1024)
    result = lcbench(f"{MEMORY} --strategy full --messages 200 --num-ctx server --json")
    assert column(answers(RUN, key="name"), "delivery") == {"cut"}
    assert found(result)["strategies"][0]["causes"].keys() == {"server"}
    (score,) = found(result)["strategies"]
    assert (score["asked"], score["lost_text"]) == (15, 13)
    assert "text lost from 13" in found(result)["verdict"]


def test_a_tie_or_an_unfinished_strategy_wins_nothing(lcbench, ollama):
    ollama(model=assistant(reply="Whitby"))
    assert "a tie" in found(lcbench(own(), "--strategy", "none,full", "--json"))["verdict"]
    lines = Path(RUN, "requests.jsonl").read_bytes().splitlines(keepends=True)
    Path(RUN, "requests.jsonl").write_bytes(b"".join(lines[:-1]))
    assert "Not ranked, for lack of answers: full" in found(lcbench(f"report {RUN} --json"))["verdict"]


def test_repeating_the_same_prompts_does_not_narrow_the_interval(lcbench):
    (score,) = found(lcbench("memory sim/perfect --strategy none --trials 20 --json"))["strategies"]
    assert score["high"] - score["low"] > 0.3


@pytest.mark.parametrize(
    ("judge", "verdict", "disputed"),
    [('{"pass": true}', "pass", 2), ("No.", "fail", 1), ("No idea, maybe yes", "unscored", 0)],
)
def test_the_judge(lcbench, ollama, judge, verdict, disputed):
    ollama(model=assistant(judge=judge))
    lcbench(own(), "--strategy", "none")
    result = found(lcbench(own(), "--strategy", "none", "--judge", "fake", "--json"))
    assert (column(answers(RUN), "judge"), len(result["disagreements"])) == ({verdict}, disputed)


def test_answers_that_change_between_trials_are_listed(lcbench, ollama):
    server = ollama(model=lambda text: "Pilchard" if len(sent(server)) == 1 else "Hm.")
    result = found(lcbench(own(), "--strategy", "full", "--trials", 2, "--json"))
    assert [(entry["scenario"], entry["passed"], entry["trials"]) for entry in result["unstable"]] == [("cat", 1, 2)]


def test_labels_go_out_and_come_back(lcbench, ollama):
    ollama(model=assistant(reply="=HYPERLINK(1) Pilchard"))
    lcbench(own(), "--strategy", "none,full", "--judge", "fake")
    lcbench(f"label {RUN} --export mine.csv")
    assert "exists" in lcbench(f"label {RUN} --export mine.csv", status=2).error
    assert "no labels" in lcbench(f"label {RUN} --read mine.csv", status=2).error
    rows = list(csv.reader(Path("mine.csv").read_text(encoding="utf-8-sig").splitlines()))
    assert {row[3] for row in rows[1:]} == {"'=HYPERLINK(1) Pilchard"}
    with Path("mine.csv").open("w", encoding="cp1252", newline="") as file:
        labelled = [[*row[:4], " Yes" if row[0].endswith("-1") else "NO"] for row in rows[1:]]
        csv.writer(file, delimiter=";").writerows([["My labels"], [name.title() for name in rows[0]], *labelled])
    out = lcbench(f"label {RUN} --read mine.csv").out
    assert "with the judge on 2 of 6" in out
    assert "with the patterns on 6 of 6" in out
    assert [entry["kappa"] for entry in found(lcbench(f"report {RUN} --json"))["agreement"]] == [0, 1]


def test_every_call_is_billed_and_capped(lcbench, serve, ollama, monkeypatch):
    claude = serve(FakeAnthropic(model=assistant()))
    for name, value in claude.env.items():
        monkeypatch.setenv(name, value)
    ollama(model=assistant())
    Path("prices.toml").write_text('["sim/perfect"]\ninput = 1\noutput = 0\n[fake]\ninput = 1\noutput = 1\n')
    command = f"{MEMORY} --strategy full,memory --extractor {claude.name} --thinking off --prices prices.toml"
    assert "--max-cost" in lcbench(command, status=2).error
    quotes = lcbench(command, "--dry-run", "--json").json["models"]
    assert not claude.billed
    assert lcbench(command, "--max-cost", 0.002, "--strategy", "memory", "--json", status=3).json["cost_usd"] <= 0.002
    result = lcbench(command, "--max-cost", 1, "--json")
    charges = [json.loads(line) for line in Path(RUN, "spend.jsonl").read_text().splitlines()]
    assert column(charges, "model") == column(quotes, "model") == {"fake", claude.name, "sim/perfect"}
    assert result.json["cost_usd"] <= sum(quote["high_usd"] for quote in quotes)
    full, memory = found(result)["strategies"]
    saved = full["question_usd"] - memory["question_usd"]
    assert (memory["payback"]["usd"] - 1) * saved < memory["upkeep_usd"] <= memory["payback"]["usd"] * saved


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"expect": ["(cat"]}, "scenario 'cat'"),
        ({"fait": "[a"}, "scenario 'cat'"),
        ({"expect": ["(a{9999}){9999}"]}, "repeats"),
        ({"forbid": ["\bcat\b"]}, "backspace"),
        ({"forbid": [""]}, "empty pattern"),
        ({"expect": []}, "any answer would pass"),
        ({"id": "town"}, "used twice"),
        ({"q": None}, "scenarios.0.q"),
    ],
)
def test_a_broken_scenario_is_named(lcbench, change, said):
    scenarios = [OWN["scenarios"][0] | change, *OWN["scenarios"][1:]]
    assert said in lcbench(own(OWN | {"scenarios": scenarios}), status=2).error


def test_a_slow_pattern_leaves_its_answer_unscored(lcbench, ollama, monkeypatch):
    monkeypatch.setattr("lcbench.common.patterns.SECONDS", 0.02)
    ollama(model=assistant(reply="a" * 200 + "!"))
    lcbench(own([{"id": 1, "user": "first", "q": "Well?", "expect": ["^(a|aa|a?)+$"]}]), "--strategy", "none")
    assert [(row["outcome"], "too slow" in row["reason"]) for row in answers(RUN)] == [("unscored", True)]


def test_questions_alone_use_the_built_in_conversation(lcbench, ollama):
    ollama(model=assistant(reply="Trieste"))
    scenarios = [
        {"id": name, "user": "first", "q": "Where?", "expect": [name], "fait": name} for name in ("trieste", "oslo")
    ]
    Path("own.jsonl").write_text("\r\n".join(map(json.dumps, scenarios)), encoding="utf-8-sig")
    assert "never states the fact of oslo" in lcbench(f"{MEMORY} --scenarios own.jsonl --strategy full").err
    assert [row["retrieved"] for row in answers(RUN)] == ["True", "False"]


def test_a_budget_with_no_room_is_refused(lcbench):
    assert "no room for history" in lcbench("memory sim/perfect --strategy trim --history-tokens 120", status=2).error
