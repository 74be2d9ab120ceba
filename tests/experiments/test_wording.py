"""The wording must not decide the score: the fair default, the control, and the user's own words."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.conftest import answers, column, ledger
from tests.servers.anthropic import FakeAnthropic
from tests.servers.google import FakeGoogle
from tests.servers.loopback import Sent
from tests.servers.reader import always, answer, fails_from

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
KNOWS_UP_TO_40 = fails_from(50)


def question(text):
    return text.rpartition("\n\n")[2]


def takes_null(text):
    reply = KNOWS_UP_TO_40(text)
    return re.sub(r": \d+", ": null", reply) if "null" in question(text) else reply


def cannot_write_json(text):
    return "{{{" if "JSON" in question(text) else KNOWS_UP_TO_40(text)


def cannot_take_several(text):
    several = len(set(re.findall(r"LF-\d+", question(text)))) > 1
    return fails_from(1)(text) if several else KNOWS_UP_TO_40(text)


def cannot_do_either(text):
    return "{{{" if "JSON" in question(text) else cannot_take_several(text)


def pilot(folder="runs/fake"):
    return [record for record in ledger(folder) if record["cell"]["task"] == "control"]


@pytest.mark.parametrize(
    ("model", "reply", "ask"),
    [
        (takes_null, "json", "together"),
        (cannot_write_json, "plain", "together"),
        (cannot_take_several, "json", "separately"),
        (cannot_do_either, "plain", "separately"),
    ],
)
def test_a_model_that_dislikes_one_wording_gets_its_true_curve(lcbench, ollama, model, reply, ask):
    server = ollama(model=model)
    result = lcbench("sweep fake --cards 20,40,60 --json")
    for task in ("lookup", "count"):
        assert [point["accuracy"] for point in result.curve(task)["points"]] == [1, 1, 0]
        assert result.curve(task)["effective"]["cards"] == 40
    (run,) = result.json["runs"]
    assert (run["asking"]["reply"], run["asking"]["ask"]) == (reply, ask)
    mattered = [line for line in run["remarks"] if line.startswith("Wording mattered: on short guides it scored 100%")]
    assert len(mattered) == (model is not takes_null)
    assert column(answers(), "task") == {"lookup", "count"}

    sent = len(server.questions)
    lcbench("sweep fake --cards 20,40,60")
    lcbench(f"sweep fake --cards 20,40,60 --reply {reply} --ask {ask}")
    assert len(server.questions) == sent


def test_the_control_shows_each_way_and_uses_guides_of_its_own(lcbench, ollama):
    ollama(model=cannot_write_json)
    out = " ".join(lcbench("sweep fake --cards 10").out.split())
    assert "JSON, all questions together 0 of 10 0% plain text, all questions together 20 of 20 100% kept" in out
    guides = {
        task: {r["prompt"]["context"] for r in ledger() if r["cell"]["task"] == task} for task in ("control", "lookup")
    }
    assert not guides["control"] & guides["lookup"]


def test_a_model_that_passes_costs_two_short_requests(lcbench, ollama):
    ollama()
    assert "control" not in lcbench("sweep fake --cards 400 --trials 1").out
    assert [record["cell"]["size"] for record in pilot()] == [10, 10]


@pytest.mark.parametrize(("cache", "kept"), [("yes", ("plain", "separately")), ("no", ("json", "together"))])
def test_of_ways_that_score_alike_the_cache_decides(lcbench, ollama, cache, kept):
    ollama(model=lambda text: re.sub(r"(?<=: )(12|24|36)", "99", answer(text)), cache_limit=1e9 * (cache == "yes"))
    (run,) = lcbench("sweep fake --cards 10 --trials 1 --json").json["runs"]
    assert (run["asking"]["reply"], run["asking"]["ask"]) == kept
    assert [way["asked"] for way in run["asking"]["control"]] == [20] * 4
    assert not any("Wording" in line for line in run["remarks"])


@pytest.mark.parametrize(
    ("options", "tried"),
    [
        ("--ask together", {"json-together", "plain-together"}),
        ("--ask separately", {"json-separately", "plain-separately"}),
        ("--strategy full,retrieve", {"json-separately", "plain-separately"}),
        ("--reply json", set()),
        ("--reply plain", set()),
    ],
)
def test_what_the_user_chose_is_obeyed(lcbench, ollama, options, tried):
    ollama(model=fails_from(1))
    lcbench(f"sweep fake --cards 10 --trials 1 {options}")
    assert {record["cell"]["strategy"] for record in pilot()} == tried


def test_no_schema_holds_in_the_control_too(lcbench, ollama):
    server = ollama(model=cannot_take_several)
    lcbench("sweep fake --cards 10 --trials 1 --no-schema")
    assert len(pilot()) > 2
    assert not any("format" in body for body in server.questions)


def test_an_outage_in_the_control_chooses_nothing_and_resumes(lcbench, ollama):
    server = ollama(model=cannot_write_json, fault=lambda number: Sent({"error": "no"}, 400) if number == 3 else None)
    lcbench("sweep fake --cards 10 --trials 1", status=3)
    assert json.loads(Path("runs/fake/run.json").read_text())["asking"] is None
    assert lcbench("sweep fake --cards 10 --trials 1 --json").json["runs"][0]["asking"]["ask"] == "together"
    assert len(server.questions) == len({record["request"] for record in ledger()}) + 1


def test_a_paid_control_is_quoted_and_capped(lcbench, serve, monkeypatch):
    server = serve(FakeAnthropic(model=cannot_do_either))
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    command = f"sweep {server.name} --cards 40 --trials 3 --max-output 120 --tasks lookup --out run"
    (quote,) = lcbench(command, "--dry-run", "--json").json["models"]
    assert quote["requests"] == 2 + 3
    assert lcbench(command, "--max-cost", 0.001, "--json", status=3).json["cost_usd"] <= 0.001
    assert pilot("run") == ledger("run") != []
    assert quote["high_if_passing_usd"] < lcbench(command, "--yes", "--json").json["cost_usd"] <= quote["high_usd"]


@pytest.mark.parametrize("language", ["en", "fr"])
@pytest.mark.parametrize("source", ["", "--guide catalog.csv", "--documents notes.txt"])
def test_only_absent_offers_a_way_out(lcbench, language, source):
    shutil.copy(ROOT / "examples/catalog.csv", ".")
    Path("notes.txt").write_text("The garden is quiet in the morning.\n\n" * 200)
    for reply, offer in (("json", "null"), ("plain", {"en": "don't know", "fr": "ne sais pas"}[language])):
        options = f"--cards 20 --trials 1 --tasks lookup,absent,chain --recipe {language} {source} --reply {reply}"
        lcbench(f"sweep sim/perfect {options} --out {reply}", status=None)
        offered = {
            record["cell"]["task"]: offer in record["prompt"]["question"] + json.dumps(record["prompt"]["schema"] or "")
            for record in ledger(reply)
        }
        assert offered == {"lookup": False, "absent": True, "chain": False}


def test_a_recipe_that_offers_null_within_its_only_sentence(lcbench):
    recipe = (ROOT / "generators/larkfield-en.toml").read_text().replace("{form}. Write null", "{form}, or null")
    Path("own.toml").write_text(recipe)
    lcbench("sweep sim/perfect --cards 10 --recipe own.toml --out run")
    assert "null" not in {word for record in ledger("run") for word in record["prompt"]["question"].split()}
    assert column(answers("run"), "outcome") == {"correct"}


@pytest.mark.parametrize("ask", ["together", "separately"])
def test_every_task_can_be_asked_in_plain_text(lcbench, ask):
    lcbench(
        f"sweep sim/perfect --cards 30 --tasks lookup,count,absent,update,chain,paraphrase --reply plain --ask {ask}"
    )
    assert column(answers("runs/sim-perfect"), "outcome") == {"correct"}
    assert not any("{" in record["reply"]["text"] for record in ledger("runs/sim-perfect"))


def test_a_miss_is_confident_only_where_it_could_abstain(lcbench, ollama):
    ollama(model=fails_from(1))
    fair = lcbench("sweep fake --cards 10 --reply json --tasks lookup,absent --json")
    assert (fair.curve()["confident_wrong_share"], fair.curve("absent")["confident_wrong_share"]) == (None, 1)
    assert [line for line in fair.json["runs"][0]["remarks"] if "confident" in line and "lookup" in line] == []
    assert lcbench("sweep fake --cards 10 --reply json-or-null --json").curve()["confident_wrong_share"] == 1


@pytest.mark.parametrize(
    ("model", "reply", "advice"),
    [(takes_null, "json-or-null", "offers null"), (always("I don't know."), "plain", "show")],
)
def test_mass_abstention_is_pointed_out(lcbench, ollama, model, reply, advice):
    ollama(model=model)
    out = lcbench(f"sweep fake --cards 10 --trials 3 --tasks lookup --reply {reply}").out
    assert re.search(f"abstained on 30 of 30 lookup questions whose answer is in the guide.*{advice}", out)


@pytest.mark.parametrize(("cards", "blamed"), [(10, "baseline"), (25, "recall"), (100, "recall")])
def test_length_is_ruled_out_only_by_a_short_guide(lcbench, ollama, cards, blamed):
    ollama(model=fails_from(cards))
    curve = lcbench(f"sweep fake --cards {cards} --json").curve()
    assert (curve["effective"]["limited_by"], "length is not the cause" in curve["verdict"]) == (blamed, cards == 10)


def test_runs_that_were_asked_differently_say_so(lcbench):
    for reply in ("json", "plain"):
        lcbench(f"sweep sim/perfect --cards 20 --tasks lookup --trials 8 --reply {reply} --out {reply}")
    out = lcbench("report json plain --guide-cards 20 --requests-per-day 1 --out report").out
    assert "They were asked differently" in Path("report/report.md").read_text()
    assert "The options were asked in different ways" in out
    assert "sim/perfect (plain text, all questions together)" in Path("report/report.html").read_text()


@pytest.mark.parametrize("role", ["user", "system"])
def test_the_users_own_words_are_sent_as_they_are(lcbench, ollama, role):
    server = ollama(model=lambda text: answer(text.replace(".How", ".\n\nHow")))
    Path("prompt.txt").write_bytes("Tu es l'assistant de Larkfield.\r\n".encode("utf-16"))
    options = ["--system", f"@{Path('prompt.txt').resolve()}", "--question", "How long is {id} covered?"]
    lcbench(f"sweep fake --cards 10 --trials 1 --guide-in {role}", *options)
    assert [row["outcome"] for row in answers()] == ["correct"] * 10
    assert column(answers(), "delivery") == {"whole"}
    body = [seen.body for seen in server.seen if seen.path == "/api/chat"][-1]
    system, user = (message["content"] for message in body["messages"])
    assert system.startswith("Tu es l'assistant de Larkfield.")
    assert re.search(r"(^|\n\n)How long is LF-\d+ covered\?$", user)
    assert {"system": system, "user": user}[role].count("Product LF-") == 10 == (system + user).count("Product LF-")
    assert "format" not in body
    assert str(Path.cwd()) not in Path("runs/fake/run.json").read_text()

    Path("prompt.txt").write_text("Another prompt.")
    assert "--system" in lcbench(f"sweep fake --guide-in {role} --out runs/fake", *options, status=2).error


@pytest.mark.parametrize(("kind", "field"), [(FakeAnthropic, "system"), (FakeGoogle, "systemInstruction")])
def test_hosted_models_get_the_guide_in_their_system_field(lcbench, serve, monkeypatch, kind, field):
    server = serve(kind())
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    lcbench(f"sweep {server.name} --cards 20 --trials 1 --reply json --guide-in system --yes")
    for body in server.questions:
        assert json.dumps(body[field]).count("Product LF-") == json.dumps(body).count("Product LF-") == 20


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--question", "How long is it covered?"], "add {id}"),
        (["--question", "{id} {name}?"], "{name} stands for nothing"),
        (["--question", "{id}?", "--ask", "together"], "Leave out --ask together"),
        (["--system", "@nowhere.txt"], "Can't read nowhere.txt"),
        (["--system", " "], "--system is empty"),
    ],
)
def test_wording_that_cannot_work_is_refused(lcbench, options, said):
    assert said in lcbench("sweep sim/perfect", *options, status=2).error


@pytest.mark.parametrize(
    "command",
    [
        "sweep sim/perfect --cards 10 --hops 3",
        "sweep sim/perfect --cards 10 --top-k 3",
        "sweep sim/perfect --cards 10 --tasks count --lookups 3",
        "sweep sim/perfect --cards 10 --tasks count --question {id}?",
        "sweep sim/perfect --cards 10 --thinking high",
        "memory sim/perfect --strategy none --trials 1 --history-tokens 900",
        "memory sim/perfect --strategy none --trials 1 --weights 0,0,1",
        "cost gemma3:4b --tokens 10 --recipe fr",
        f"generate --cards 10 --guide {ROOT}/examples/catalog.csv --recipe {ROOT}/generators/larkfield-fr.toml",
    ],
)
def test_an_option_without_effect_is_named(lcbench, command):
    assert re.search(rf"{command.split()[-2]} (\S+.toml )?has no effect", lcbench(command).err)


@pytest.mark.parametrize("cards", [10, 50, 400])
def test_counts_have_a_verdict_on_three_trials(lcbench, ollama, cards):
    ollama()
    curve = lcbench(f"sweep fake --cards {cards} --trials 3 --tasks count --reply json --json").curve("count")
    assert (curve["points"][0]["correct"], curve["effective"]["cards"]) == (12, cards)
    assert len({(record["cell"]["trial"], record["prompt"]["question"]) for record in ledger()}) == 12
