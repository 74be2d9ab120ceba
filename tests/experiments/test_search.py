"""A sweep without --trials: one reading of each guide, and questions until the verdict is settled."""

import json
import shlex
from itertools import pairwise
from pathlib import Path

import pytest

from lcbench.models.sim import Traits, traits_of
from tests.conftest import answers, column, ledger
from tests.servers.anthropic import FakeAnthropic
from tests.servers.loopback import Sent
from tests.servers.reader import answer, fails_from
from tests.stats.simulation import Simulation

slow = pytest.mark.slow


def remarks(result):
    return " ".join(result.json["runs"][0]["remarks"])


def cards(curve):
    return [point["cards"] for point in curve["points"]]


def test_a_flawless_model_is_confirmed_on_two_readings():
    run = Simulation(traits_of("perfect"), 0)
    assert (run.found.confirmed, run.read, run.settled) == (3000, 6000, True)


def test_a_flawless_model_climbs_to_a_million_cards():
    assert Simulation(traits_of("perfect"), 0, "limit", max_cards=1_000_000).found.confirmed == 1_000_000


@slow
@pytest.mark.parametrize("together", [True, False])
def test_it_ends_on_a_confirmed_size_under_the_truth(together):
    runs = [Simulation(Traits(point=120), seed, together=together) for seed in range(100, 108)]
    assert all(len(run.found.sizes) >= 10 and 30 <= run.found.confirmed <= 120 for run in runs)
    assert sum(run.found.confirmed >= 60 for run in runs) >= 5


@slow
def test_a_model_at_85_percent_is_not_confirmed():
    traits = Traits(top=0.85, point=None, correlation=0.3, guide_correlation=0.05)
    assert not any(Simulation(traits, seed, max_cards=200, command="limit").found.confirmed for seed in range(15))


@slow
def test_the_server_reads_each_card_once_and_sees_no_earlier_question(lcbench, ollama):
    server = ollama()
    result = lcbench("sweep fake --cards 10,14,20,30,45,70 --reply json --json")
    assert [curve["effective"]["confirmed_cards"] for curve in result.json["curves"]] == [70, 70]
    guides, questions = {}, 0
    for body in server.questions:
        ((guide, _, question),) = (message["content"].rpartition("\n\n") for message in body["messages"])
        assert "?" not in guide
        guides[guide[:120]] = max(guides.get(guide[:120], 0), len(server.tokenizer(guide)))
        questions += len(server.tokenizer(question))
    assert len(guides) <= 8
    assert server.tokens_read < sum(guides.values()) + questions + 1000  # the rest is calibration
    assert "not cheap" not in remarks(result)


@slow
def test_trials_keep_their_meaning_and_can_be_added_to_a_search(lcbench):
    result = lcbench("sweep sim/perfect --cards 10,30,90 --trials 4 --lookups 5 --tasks lookup --json")
    assert [(point["trials"], point["scored"]) for point in result.curve()["points"]] == [(4, 20)] * 3
    lcbench("sweep sim/perfect --cards 10,30,90 --lookups 5 --tasks lookup")
    requests = [record["request"] for record in ledger("runs/sim-perfect")]
    assert len(requests) == len(set(requests))


@slow
def test_a_score_too_close_to_tell_ends_at_the_budget_and_says_so(lcbench, ollama):
    def nine_in_ten(text):
        right = json.loads(answer(text))
        return json.dumps(right | dict.fromkeys(list(right)[:1], 99))

    ollama(model=nine_in_ten)
    out = lcbench("sweep fake --cards 200 --tasks lookup --reply json").out
    assert "No size is confirmed" in out
    assert "used up its budget" in out
    assert "more trial" not in out
    assert 5 < len(column(answers(), "trial")) < 15
    (command,) = [line for line in out.splitlines() if line.strip().startswith("lcbench ")]
    assert "too close to the target" in lcbench("", *shlex.split(command)[1:], status=3).error


@slow
def test_a_weak_model_is_told_where_it_starts_and_how_far_it_falls(lcbench):
    curve = lcbench("sweep sim/top=0.8,point=12 --tasks lookup --reply plain --ask separately --json").curve()
    first, last = curve["fitted"][0], curve["fitted"][-1]
    assert f"starts from {first['accuracy']:.0%} (" in curve["verdict"]
    assert f"has fallen to {last['accuracy']:.0%} (" in curve["verdict"]
    assert last["high"] < first["low"]
    assert last["cards"] < 200


@slow
def test_it_resumes_on_the_same_course_from_anywhere(lcbench):
    sweep, path = "sweep sim/point=40 --out run", Path("run/requests.jsonl")
    lcbench(sweep)
    lines, whole = path.read_bytes().splitlines(keepends=True), [record["request"] for record in ledger("run")]
    assert lcbench(sweep, "--dry-run", "--json").json["models"][0]["requests"] == 0
    for kept in (9, len(lines) // 2, len(lines) - 1):
        path.write_bytes(b"".join(lines[:kept]))
        assert lcbench("report run --json").curve()["effective"]["confirmed_cards"] is None
        lcbench(sweep)
        assert set(whole) == {record["request"] for record in ledger("run")}


@slow
def test_a_failed_request_is_retried_though_the_search_then_goes_another_way(lcbench, ollama):
    server = ollama()
    server.fault = lambda number: number in (1, 4) and Sent({"error": "broken"}, 400)
    sweep = "sweep fake --cards 20,40 --tasks lookup --reply json --json"
    lcbench(sweep, status=3)
    server.fault = lambda number: None
    assert lcbench(sweep).curve()["effective"]["confirmed_cards"] == 40
    assert column(answers(), "outcome") == {"correct"}


@slow
@pytest.mark.parametrize("limit", [0, 1100])
def test_without_a_cache_it_asks_more_at_once_at_fewer_sizes(lcbench, ollama, limit):
    ollama(cache_limit=limit, model=fails_from(300))
    result = lcbench("sweep fake --tasks lookup --json")
    assert not {14, 18, 35, 71} & set(cards(result.curve()))
    assert {len(record["questions"]) for record in ledger() if record["cell"]["size"] == 100} == {20}
    assert "not cheap" in remarks(result)
    assert "20 questions in a request" in remarks(result)
    assert result.curve()["effective"]["confirmed_cards"] >= 140


@slow
def test_a_cache_that_stops_working_is_noticed_on_the_way(lcbench, ollama):
    ollama(cache_limit=1100, model=fails_from(100))
    result = lcbench("sweep fake --tasks lookup --reply plain --ask separately --json")
    assert {14, 18} <= set(cards(result.curve()))
    assert 140 not in cards(result.curve())
    assert "--ask together takes far fewer readings" in remarks(result)


@slow
@pytest.mark.parametrize("options", ["", "--ask separately", "--trials 4", "--trials 8 --lookups 3"])
def test_a_fault_of_the_cache_is_not_called_forgetting(lcbench, ollama, options):
    ollama(cached_model=fails_from(45))
    sweep = f"sweep fake --cards 20,30,40,50,60,70 --tasks lookup --reply json {options} --json"
    curve = lcbench(sweep).curve()
    assert (curve["effective"]["limited_by"], curve["effective"]["cards"]) == ("cache", 40)
    assert "prompt cache is at fault, not the model" in curve["verdict"]

    ollama(model=fails_from(45))
    result = lcbench(sweep)
    assert (result.curve()["effective"]["limited_by"], result.curve()["effective"]["cards"]) == ("recall", 40)
    assert "cache" not in remarks(result)


@slow
def test_one_trial_says_that_the_cache_was_not_checked(lcbench, ollama):
    ollama(model=fails_from(45))
    result = lcbench("sweep fake --cards 40,50 --tasks lookup --reply json --trials 1 --json")
    assert "a fault of its cache is not ruled out" in remarks(result)


@slow
@pytest.mark.parametrize("limit", [0, 1800, 1e9])
def test_the_cold_speed_is_that_of_reading_the_whole_guide(lcbench, ollama, limit):
    ollama(cache_limit=limit)
    curve = lcbench("sweep fake --cards 20,40,50,80 --trials 2 --ask separately --reply plain --json").curve()
    assert [point["tokens_per_second"] for point in curve["points"]] == pytest.approx([1000] * 4, rel=0.06)


@slow
@pytest.mark.parametrize(("limits", "windows"), [({}, [4096, 32768]), ({"memory_limit": 16384}, [4096, 16384])])
def test_a_new_window_has_room_to_grow_if_the_memory_allows(lcbench, ollama, limits, windows):
    server = ollama(**limits)
    curve = lcbench("sweep fake --cards 50,100,200,300,500 --trials 2 --tasks lookup --reply json --json").curve()
    assert [body["options"]["num_ctx"] for body in server.questions[:4]] == [windows[0], *[windows[1]] * 3]
    assert curve["effective"]["cards"] == (300 if limits else 500)


@slow
def test_room_to_grow_never_moves_the_model_off_the_gpu(lcbench, ollama):
    server = ollama(gpu_limit=8192)
    lcbench("sweep fake --cards 50,100,400 --trials 2 --tasks lookup --reply json")
    windows = [body["options"]["num_ctx"] for body in server.questions]
    assert [window > 8192 for window in windows] == [False, False, True] * 2


@slow
@pytest.mark.parametrize("role", ["user", "system", "tool"])
def test_claude_bills_a_growing_guide_as_cached_and_the_quote_says_so(lcbench, serve, monkeypatch, role):
    server = serve(FakeAnthropic())
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    sweep = f"sweep {server.name} --cards 100,140,200,280,400 --trials 1 --tasks lookup --reply json --guide-in {role}"
    (quote,) = lcbench(sweep, "--dry-run", "--json").json["models"]
    costs = lcbench(sweep, "--yes", "--json").json["runs"][0]["cost_by_kind_usd"]
    for before, now in pairwise(server.billed):
        assert now["cache_read"] > 0.65 * before["input"]
    reading = costs["input"] + costs["cache_write"] + costs["cache_read"]
    assert quote["low_usd"] == pytest.approx(reading, rel=0.25)


@slow
@pytest.mark.parametrize("minimum", [512, 10**9])
def test_a_paid_search_stays_within_its_quote(lcbench, serve, monkeypatch, minimum):
    server = serve(FakeAnthropic(cache_minimum=minimum))
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    sweep = f"sweep {server.name} --cards 50,400 --tasks lookup"
    (quote,) = lcbench(sweep, "--dry-run", "--json").json["models"]
    result = lcbench(sweep, "--yes", "--json")
    assert result.curve()["effective"]["confirmed_cards"] == 400
    assert 0.8 * quote["low_usd"] <= result.json["cost_usd"] <= quote["high_usd"]
    assert ("not cheap" in remarks(result)) == (minimum > 512)


@slow
def test_it_grows_on_after_a_failure_that_was_bad_luck(lcbench, ollama):
    server = ollama(model=lambda text: fails_from(0)(text) if len(server.questions) == 4 else answer(text))
    effective = lcbench("limit fake --max-cards 200 --reply json --json").curve()["effective"]
    assert (effective["cards"], effective["limited_by"]) == (200, "untested")


@slow
@pytest.mark.parametrize("options", ["--tasks count --trials 10", "--tasks lookup --lookups 1 --trials 10"])
def test_many_trials_of_few_questions_still_stop_at_the_floor(lcbench, ollama, options):
    ollama(model=fails_from(0))
    lcbench(f"sweep fake --reply json {options}")
    assert max(map(int, column(answers(), "cards"))) == 100


@slow
def test_a_weak_model_has_its_fall_checked_cold_too(lcbench, ollama):
    def weak(text):
        right = json.loads(answer(text))
        return json.dumps(right | dict.fromkeys(list(right)[:3], 99))

    ollama(model=weak, cached_model=lambda text: fails_from(0)(text) if text.count("Product LF-") > 45 else weak(text))
    curve = lcbench("sweep fake --cards 20,30,40,50,60 --tasks lookup --reply json --json").curve()
    assert curve["effective"]["limited_by"] == "cache"


@slow
def test_a_resumed_run_does_not_take_a_guide_that_is_still_cached_for_a_cold_one(lcbench, ollama):
    ollama()
    sweep = "sweep fake --trials 1 --tasks lookup --ask separately --reply plain --json --cards"
    lcbench(sweep, "20,40")
    speeds = [point["tokens_per_second"] for point in lcbench(sweep, "20,40,50,60").curve()["points"]]
    assert speeds == [pytest.approx(1000, rel=0.06)] * 2 + [None] * 2


@slow
@pytest.mark.parametrize("prices", ["", "cache_read = 0.3"])
@pytest.mark.parametrize(
    "options", ["--cards 100", "--cards 30,400 --strategy retrieve", "--cards 50 --require-cards 50"]
)
def test_a_search_that_uses_up_its_budget_stays_within_the_quote(lcbench, prices, options):
    Path("prices.toml").write_text(f'["sim/plateau,top=0.91"]\ninput = 3.0\noutput = 0.0\n{prices}')
    sweep = f"sweep sim/plateau,top=0.91 --tasks lookup --reply json --prices prices.toml {options} --json"
    (quote,) = lcbench(sweep, "--dry-run").json["models"]
    assert lcbench(sweep, "--yes", status=None).json["cost_usd"] <= quote["high_usd"]


@slow
def test_the_quote_holds_a_required_size_past_the_default_ones(lcbench):
    quotes = (f"limit sim/perfect --reply json --dry-run --json --require-cards {cards}" for cards in (100, 9000))
    usual, larger = (lcbench(line).json["models"][0]["input_tokens"] for line in quotes)
    assert larger > 1.3 * usual
