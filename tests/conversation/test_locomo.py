"""A file in LoCoMo's shape, with invented content; the user's own log; and the bounds of stored facts."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

import lcbench as api
from lcbench.conversation.extraction import Draft, if_new
from lcbench.conversation.f1 import f1_of
from lcbench.conversation.scenarios import Statement
from lcbench.conversation.store import Fact, FactStore
from tests.conftest import answers, column, ledger

BM25 = f"python/{Path(__file__).parents[2] / 'examples' / 'bm25_memory.py'}:Bm25"
RUN = "--scenarios locomo.json --embedder sim/perfect --extractor verbatim --history-tokens 400 --out run"


def turn(session, number, text, **more):
    return {"speaker": ("Ana", "Ben")[number % 2 == 0], "dia_id": f"D{session}:{number}", "text": text, **more}


def ask(question, answer, category, *evidence):
    return {"question": question, "answer": answer, "evidence": evidence, "category": category}


@pytest.fixture(autouse=True)
def locomo():
    chatter = [turn(2, number, f"Lovely weather, number {number}.") for number in range(1, 80)]
    conversation = {
        "speaker_a": "Ana",
        "session_10_date_time": "12:05 am on 3 June, 2025",
        "session_10": [turn(10, 1, "Look!", blip_caption="a photo of a kayak")],
        "session_1_date_time": "1:56 pm on 8 May, 2021",
        "session_1": [turn(1, 1, "My tortoise is called Pilchard."), turn(1, 2, "I moved house last year.")],
        "session_2_date_time": "9:00 am on 2 March, 2023",
        "session_2": chatter,
        "session_11_date_time": "9:00 am on 4 June, 2025",
    }
    qa = [
        ask("What is the tortoise called?", "Pilchard", 4, "D1:1"),
        ask("When has Ben moved house?", 2020, 2, "D:1:02"),
        ask("Which photo and which tortoise?", "kayak, Pilchard", 1, "D10:1; D1:1", "D7:7"),
        ask("Is Ana kind?", "Yes; she keeps a pet", 3),
        {"question": "What is Ben's tortoise called?", "adversarial_answer": "x", "evidence": ["D1:1"], "category": 5},
    ]
    other = {"session_1_date_time": "9:00 am on 2 March, 2023", "session_1": [turn(1, 1, "My parrot is called Wren.")]}
    samples = [
        {"sample_id": "a", "conversation": conversation, "qa": qa, "event_summary": {}},
        {"sample_id": "b", "conversation": other, "qa": [ask("What is the parrot called?", "Wren", 4, "D1:1")]},
    ]
    Path("locomo.json").write_text(json.dumps(samples))


def scores(result):
    return {score["strategy"]: score for score in result.json["runs"][0]["conversation"]["evidence"]}


def test_evidence_by_category_with_real_dates(lcbench):
    found = scores(lcbench(f"memory sim/perfect {RUN} --strategy none,full,trim,memory,{BM25} --json"))
    assert found["trim"]["recall"] == {"all": 0.375, "single-hop": 0.5, "multi-hop": 0.5, "temporal": 0}
    assert [found[name]["recall"]["all"] for name in ("none", "full", "memory", BM25)] == [0, 1, 1, 1]
    assert {score["untraced"] for score in found.values()} == {0}
    shown = lcbench("show run --request memory-full-0-1-1").out
    assert shown.index("8 May, 2021]\nAna: My tortoise") < shown.index("3 June, 2025]\nAna: Look! [shares a photo")
    assert "Wren" not in shown
    assert "2021-05-08: Ana: My tortoise" in lcbench("show run --request memory-memory-0-1-1").out
    # F1 has no pass mark, so nothing is blamed.
    assert (column(answers("run"), "outcome"), column(answers("run"), "cause")) == ({"unscored", "unreadable"}, {""})


def test_a_cause_needs_a_judge_and_evidence(lcbench, ollama):
    def model(text):
        found = re.search(r"Answer: (.*)\n[\s\S]*right answer is: (.*)\n", text)
        return json.dumps({"pass": found[1] == found[2]}) if found else "It is Pilchard"

    ollama(model=model)
    found = scores(lcbench(f"memory fake {RUN} --strategy full,trim --judge other --json"))
    assert [row["cause"] for row in answers("run", strategy="full")] == ["model", "model", "model", "", "model"]
    assert [row["cause"] for row in answers("run", strategy="trim")] == ["recall", "recall", "recall", "", "model"]
    assert (found["full"]["f1"]["single-hop"], found["full"]["judge"]["all"]) == (0.25, 0)


@pytest.mark.parametrize("verdict", ['{"pass": true}', '{"pass": false}', "Hmm."])
def test_a_judge_that_cannot_tell_is_refused(lcbench, ollama, verdict):
    ollama(model=lambda text: verdict)
    assert "can't judge" in lcbench(f"memory fake {RUN} --strategy full --judge other", status=2).error


@pytest.mark.parametrize(("note", "recall", "untraced"), [("Something was said", 0, 4), ("{id}", 1, 0)])
def test_a_class_that_rewrites_is_not_blamed(lcbench, note, recall, untraced):
    Path("mine.py").write_text(f"""
class Mine:
    notes = []
    def add(self, user, messages, time): self.notes.append({note!r}.format(**messages[0]))
    def search(self, user, query, k, time): return self.notes
    def forget(self, user): pass
""")
    (found,) = scores(lcbench(f"memory sim/perfect {RUN} --strategy python/mine.py:Mine --json")).values()
    assert (found["recall"]["all"], found["untraced"]) == (recall, untraced)


def test_errata(lcbench):
    fix = {"question": "When has Ben moved house?", "golden_answer": 2020, "error_type": "TEMPORAL_ERROR"}
    Path("errors.json").write_text(json.dumps([fix | {"correct_answer": "In June", "correct_evidence": ["D10:1"]}]))
    assert (
        scores(lcbench(f"memory sim/perfect {RUN} --strategy trim --errata errors.json --json"))["trim"]["recall"][
            "temporal"
        ]
        == 1
    )
    assert [(row["truth"], row["f1"]) for row in answers("run", category="temporal")] == [("In June", "")]


@pytest.mark.real
@pytest.mark.figures
def test_no_model_is_needed(lcbench):
    found = scores(lcbench("memory --scenarios locomo.json --history-tokens 400 --out run --json"))
    assert list(found) == ["none", "full", "trim", "memory"]
    assert found["none"]["tokens"] < found["memory"]["tokens"] < found["trim"]["tokens"] < found["full"]["tokens"]
    assert (found["memory"]["recall"]["single-hop"], found["full"]["answered"]) == (1, 0)
    assert "No model has answered" in lcbench("report run").out
    assert Path("plots/run/evidence.png").exists()
    assert (
        "--weights"
        in lcbench("memory --scenarios locomo.json --history-tokens 400 --weights 1,0,0 --out run", status=2).error
    )


@pytest.mark.parametrize(
    ("change", "options", "said"),
    [
        (("8 May, 2021", "May 8"), "", "session_1 of a has no date"),
        (('"b"', '"a"'), "", "same sample_id"),
        (("", ""), "--messages 10", "Leave out --messages"),
        (("", ""), "--strategy compact", "compact needs a model"),
    ],
)
def test_bad_input(lcbench, change, options, said):
    Path("locomo.json").write_text(Path("locomo.json").read_text().replace(*change))
    assert said in lcbench(f"memory --scenarios locomo.json {options}", status=2).error


@pytest.mark.parametrize(
    ("reply", "answer", "is_list", "f1"),
    [
        ("The dancing.", "dances", False, 1),
        ("on 8 May", "7 May, 2023", False, 1 / 3),
        ("a cup", "bowls, cups", True, 0.5),
        ("", "the", False, 0),
    ],
)
def test_f1(reply, answer, is_list, f1):
    assert f1_of(reply, answer, is_list=is_list) == pytest.approx(f1)


def test_the_users_log_is_the_history(lcbench):
    call = {"id": "1", "type": "function", "function": {"name": "grep", "arguments": "{}"}}
    log = [
        {"role": "user", "content": "First of mine"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "word " * 2000},
        {"role": "assistant", "content": "Second of mine"},
        {"role": "user", "content": "My own tortoise is called Pilchard too"},
        {"role": "assistant", "content": "Nice"},
        {"role": "user", "content": "Last of mine"},
    ]
    Path("log.json").write_text(json.dumps(log))
    said = {"user": "a", "fact": "pilchard"}
    own = {"conversation": [said | {"text": "My tortoise is Pilchard."}]}
    Path("own.json").write_text(
        json.dumps(own | {"scenarios": [said | {"id": "x", "q": "My tortoise?", "expect": "pilchard"}]})
    )
    result = lcbench(
        f"memory sim/perfect {RUN} --scenarios own.json --session log.json --strategy full,memory --trials 1"
    )
    assert "1 exchange(s) are left out" in result.err
    shown = lcbench("show run --request memory-full-6-1-1").out
    assert shown.index("First of") < shown.index("grep({})") < shown.index("Second of") < shown.index("Last of")
    assert int(answers("run", strategy="memory")[0]["tokens_sent"]) < 600 < int(answers("run")[0]["tokens_sent"])
    assert len(ledger("run")) == 2


def test_standing_facts_are_bounded():
    now = datetime(2026, 3, 2, tzinfo=UTC)
    with FactStore(Path("store")) as store:
        for number in range(32):
            store.add("a", f"Fact {number}", [1, number], source="user", time=now, importance=5, standing=number > 0)
        found = store.recall("a", [1, 0], now, top=4, standing=True)
    assert sorted(fact.id for fact in found) == list(range(1, 9))


@pytest.mark.parametrize(
    ("text", "message", "stored"),
    [
        ("my name is Odile.", "Grey morning.", None),
        ("My name is Odile and I am on floor 4.", "Grey morning.", None),
        ("My name is Odile!", "As I said, my name is Odile.", "My name is Odile"),
        ("I am on floor 5.", "I moved.", "I am on floor 5."),
        ("I am on floor 4 on Mondays.", "Only on Mondays.", "I am on floor 4 on Mondays."),
    ],
)
def test_a_repeated_fact_is_stored_once(text, message, stored):
    known = [Fact(1, "a", one, "user", None, 5, None, False, None) for one in ("My name is Odile", "I am on floor 4.")]
    draft = if_new(Draft(text, "user"), Statement(user="a", text=message), known)
    assert (draft and draft.text) == stored


def test_a_store_that_cannot_be_seen_into_lacks_nothing(lcbench):
    Path("mine.py").write_text("class Mine:\n    add = forget = search = lambda self, *given: []\n")
    result = lcbench("memory sim/perfect --strategy python/mine.py:Mine --trials 1 --out run --json")
    assert {finding["problem"] for finding in result.json["runs"][0]["conversation"]["audit"]} == {"not seen"}
    assert "extraction" not in column(answers("run"), "cause")


def test_python_takes_several_models():
    runs = api.sweep(["sim/perfect", "sim/guessing"], cards=10, trials=1, tasks="lookup", reply="json")
    assert [run.summary["curves"][0]["model"] for run in runs] == ["sim/perfect", "sim/guessing"]
    run = api.memory("sim/perfect", strategy="none,full", trials=1)
    assert set(run.answers.strategy) == {"none", "full"}
    assert len(api.memory("sim/perfect", "sim/forgetful", strategy="none", trials=1)) == 2
