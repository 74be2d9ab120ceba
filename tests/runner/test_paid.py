"""Whole sweeps on paid providers: consent, the cap, the bill, the cache, and keys."""

import json
import time
from pathlib import Path

import pytest

from lcbench.ledger.folder import RunFolder
from lcbench.models.base import RateLimited, Usage
from lcbench.runner import retry
from tests.conftest import answers, column, ledger
from tests.servers.anthropic import FakeAnthropic
from tests.servers.google import FakeGoogle
from tests.servers.loopback import Sent

pytestmark = pytest.mark.slow

SMALL = "--cards 20,40 --trials 2 --max-output 500 --out run"


@pytest.fixture
def start(serve, monkeypatch):
    def start(kind, **behaviour):
        server = serve(kind(**behaviour))
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        return server

    return start


@pytest.fixture(params=[FakeAnthropic, FakeGoogle])
def hosted(request, start):
    return lambda **behaviour: start(request.param, **behaviour)


def bill(server, run="run"):
    price = RunFolder(Path(run)).manifest().prices[server.name]
    return sum(price.cost(Usage(**used)) for used in server.billed)


def test_a_paid_run_needs_consent(lcbench, hosted, monkeypatch):
    server = hosted()
    assert "--max-cost USD or --yes" in lcbench(f"sweep {server.name} --reply json {SMALL}", status=2).error
    monkeypatch.setattr("lcbench.cli.present.can_ask", lambda: True)
    monkeypatch.setattr("click.confirm", lambda *arguments, **options: False)
    assert " to $" in lcbench(f"sweep {server.name} --reply json {SMALL}", status=2).err
    assert not server.billed
    assert not Path("run").exists()
    monkeypatch.setattr("click.confirm", lambda *arguments, **options: True)
    lcbench(f"sweep {server.name} --reply json {SMALL}")
    assert (column(answers("run"), "outcome"), column(answers("run"), "delivery")) == ({"correct"}, {"whole"})


def test_the_dry_run_brackets_the_bill(lcbench, hosted):
    server = hosted()
    (quote,) = lcbench(f"sweep {server.name} --reply json {SMALL} --dry-run --json").json["models"]
    assert (server.billed, list(Path().iterdir()), quote["estimated"]) == ([], [], False)
    cost = lcbench(f"sweep {server.name} --reply json {SMALL} --yes --json").json["cost_usd"]
    assert cost == pytest.approx(bill(server))
    assert quote["low_usd"] <= cost <= quote["high_usd"]
    assert quote["requests"] == len(server.questions)
    assert quote["input_tokens"] == pytest.approx(sum(used["input"] for used in server.billed), rel=0.1)
    assert lcbench(f"sweep {server.name} --reply json {SMALL} --dry-run --json").json["models"][0]["requests"] == 0


def test_a_dry_run_needs_no_key_and_no_server(lcbench):
    out = lcbench("sweep claude-haiku-5-5 claude-unheard-of gemini-3.5-flash gemma3:4b --dry-run").out
    assert out.count("an estimate") == 4
    assert out.count(" to $") == 2
    assert "unknown" in out


@pytest.mark.parametrize("concurrency", [1, 6])
def test_the_cap_holds_across_sittings_and_broken_requests(lcbench, hosted, concurrency):
    server = hosted(fault=lambda number: "dropped" if number == 2 else None)
    command = f"sweep {server.name} --reply json --cards 40,60 --trials 6 --max-output 300 --out run"
    command += f" --concurrency {concurrency}"
    cap = lcbench(command, "--dry-run", "--json").json["models"][0]["low_usd"] * 0.6
    for _ in range(2):
        result = lcbench(command, "--max-cost", cap, "--json", status=3)
        (run,) = result.json["runs"]
        assert run["unsettled_usd"] > 0
        assert cap / 3 < bill(server) <= run["cost_usd"] + run["unsettled_usd"] <= cap
    lcbench(command, "--max-cost", 100 * cap)
    assert len(ledger("run")) == 36


def test_the_reservation_is_on_disk_before_the_request(lcbench, start):
    def look(number):
        last = json.loads(Path("run/spend.jsonl").read_text().splitlines()[-1])
        seen.append((last["settled"], last["usd"] > 0))

    seen = []
    lcbench(f"sweep {start(FakeAnthropic, fault=look).name} {SMALL} --yes")
    assert seen == [(False, True)] * (2 + 8)


def test_one_cap_covers_all_models(lcbench, start):
    claude, gemini = start(FakeAnthropic), start(FakeGoogle)
    command = f"sweep {gemini.name} {claude.name} --reply json --cards 100 --trials 3 --max-output 100"
    first, second = (run["cost_usd"] for run in lcbench(command, "--yes", "--json").json["runs"])
    claude, gemini = start(FakeAnthropic), start(FakeGoogle)
    cap = first + 0.9 * second
    lcbench(command, "--out", "capped", "--max-cost", cap, status=3)
    assert 15 < len(gemini.billed) + len(claude.billed) < 30
    assert sum(bill(server, f"runs/{server.name}") for server in (gemini, claude)) <= cap


def test_an_unknown_price_refuses_a_cap_and_is_never_zero(lcbench, start, monkeypatch):
    server = start(FakeAnthropic)
    monkeypatch.setattr("lcbench.runner.connection.find_price", lambda *arguments: None)
    assert "price" in lcbench(f"sweep {server.name} --reply json {SMALL} --max-cost 5", status=2).error
    assert not server.billed
    assert lcbench(f"sweep {server.name} --reply json {SMALL} --yes --json").json["cost_usd"] is None


@pytest.mark.parametrize(
    ("options", "writes", "reads"), [("--tasks lookup", 0, 0), ("", 3, 12), ("--ask separately", 3, 39)]
)
def test_one_request_warms_the_cache_and_the_rest_read_it(lcbench, start, options, writes, reads):
    server = start(FakeAnthropic, delay=0.01)
    lcbench(f"sweep {server.name} --reply json --cards 60 --trials 3 --yes --concurrency 8 --out run {options}")
    assert [sum(used[kind] > 0 for used in server.billed) for kind in ("cache_write", "cache_read")] == [writes, reads]
    assert (column(answers("run"), "outcome"), column(answers("run"), "delivery")) == ({"correct"}, {"whole"})


@pytest.mark.parametrize("fault", ["refused", "blocked", "empty", "early_end", "garbage", "overloaded"])
def test_a_fault_is_never_a_wrong_answer(lcbench, hosted, fault):
    server = hosted(fault=lambda number: fault)
    result = lcbench(
        f"sweep {server.name} --reply json --cards 10 --trials 1 --tasks lookup --yes --out run --json", status=None
    )
    assert column(answers("run"), "outcome") == {"unscored"}
    assert all(row["reason"] for row in answers("run"))
    assert result.curve()["effective"] is None


def test_thinking_that_uses_the_whole_reply_is_still_billed(lcbench, hosted):
    server = hosted(fault=lambda number: "thinking_only" if number == 2 else None)
    result = lcbench(f"sweep {server.name} --reply json --cards 10 --trials 1 --yes --out run --json")
    assert column(answers("run", task="count"), "outcome") == {"out_of_tokens"}
    assert result.json["cost_usd"] == pytest.approx(bill(server))
    assert result.json["runs"][0]["cost_by_kind_usd"]["thinking"] > 0


def test_too_long_is_a_limit_of_the_window(lcbench, hosted):
    server = hosted(window=3000)
    curve = lcbench(f"sweep {server.name} --reply json --cards 20,200 --yes --out run --json").curve()
    assert column(answers("run", cards=200), "delivery") == {"too_long"}
    assert (curve["advertised_tokens"], curve["effective"]["limited_by"]) == (3000, "window")


def test_a_spent_quota_stops_at_once(lcbench, hosted):
    server = hosted(fault=lambda number: "quota")
    assert lcbench(f"sweep {server.name} --reply json {SMALL} --yes", status=2).error
    assert len(server.questions) == 1


def test_another_model_answering_is_reported(lcbench, start):
    start(FakeGoogle)
    result = lcbench(f"sweep gemini-3.5-flash {SMALL} --yes")
    assert "gemini-3.6-flash answered" in result.err
    assert "came from gemini-3.6-flash" in result.out


def test_concurrency_is_reached_and_not_passed(lcbench, start):
    server = start(FakeGoogle, delay=0.15)
    lcbench(f"sweep {server.name} --reply json --cards 10,11 --trials 8 --tasks lookup --yes --concurrency 4")
    assert server.most_in_flight == 4


def test_retry_after_is_obeyed_up_to_a_bound(lcbench, hosted, monkeypatch):
    times = []
    server = hosted(
        fault=lambda n: times.append(time.monotonic()) or ("rate_limited" if n == 1 else None), retry_after=3000
    )
    monkeypatch.setattr(retry, "LONGEST_RETRY_AFTER", 0.2)
    lcbench(f"sweep {server.name} --reply json --cards 10 --trials 1 --yes")
    assert times[1] - times[0] >= 0.2
    assert len(times) == 3


def test_a_rate_limit_halves_the_requests_in_flight():
    throttle = retry.Throttle(8)
    slots = [throttle.slot() for _ in range(8)]
    for slot in slots:
        slot.__enter__()
    for slot in slots:
        slot.__exit__(RateLimited, RateLimited("slow down"), None)
    assert throttle._allowed == 4


def test_credentials_reach_no_file_and_no_message(lcbench, ollama, monkeypatch):
    def echo(number):
        return Sent({"error": f"bad {server.seen[-1].headers['authorization']} or key-0123456789 or hunter2222"}, 400)

    server = ollama(fault=echo)
    monkeypatch.setenv("OLLAMA_API_KEY", "key-0123456789")
    monkeypatch.setenv("OLLAMA_HOST", server.url.replace("//", "//me:hunter2222@"))
    result = lcbench("sweep fake --cards 10 --trials 1", status=3)
    written = result.out + result.err + "".join(path.read_text() for path in Path("runs/fake").glob("*.*"))
    assert "[hidden]" in written
    for secret in ("key-0123456789", "hunter2222", server.seen[-1].headers["authorization"].split()[1]):
        assert secret not in written


@pytest.mark.parametrize("where", ["arguments", "parser's error"])
def test_a_key_in_a_tool_call_is_not_stored(lcbench, ollama, monkeypatch, where):
    key = "key-0123456789"
    call = {"function": {"name": "read", "arguments": {"key": key}}}
    reply = Sent({"message": {"content": "", "tool_calls": [call]}})
    error = Sent({"error": f"error parsing tool call: {key}"}, 500)
    ollama(fault=lambda number: reply if where == "arguments" else error)
    monkeypatch.setenv("OLLAMA_API_KEY", key)
    lcbench("sweep fake --reply json --cards 10 --trials 1", status=None)
    stored = json.dumps(ledger())
    assert "[hidden]" in stored
    assert key not in stored


@pytest.mark.parametrize("fault", ["no output count", "no count of a tool call", "gateway time-out"])
def test_what_may_have_been_billed_stays_reserved(lcbench, ollama, fault):
    def respond(number):
        reply = {"message": {"content": '{"count": 1}'}, "prompt_eval_count": 450}
        if fault == "no count of a tool call":
            reply["message"] = {"content": "", "tool_calls": [{"function": {"name": "read", "arguments": {}}}]}
        return Sent({"error": "gave up"}, 504) if fault == "gateway time-out" else Sent(reply)

    server = ollama(fault=respond)
    Path("prices.toml").write_text("[fake]\ninput = 0\noutput = 1000\n")
    result = lcbench(
        "sweep fake --reply json --cards 10 --tasks count --max-output 100 --prices prices.toml --max-cost 0.25 --json",
        status=3,
    )
    assert (len(server.questions), result.json["unsettled_usd"]) == (2, 0.2)


def test_a_new_version_of_the_model_does_not_join_an_old_run(lcbench, start):
    server = start(FakeGoogle)
    lcbench(f"sweep {server.name} --reply json --cards 10 --trials 1 --yes --out run")
    path = Path("run/requests.jsonl")
    path.write_text(path.read_text().replace(f'"model_version":"{server.name}"', '"model_version":"an-older-one"'))
    assert (
        "--fresh"
        in lcbench(f"sweep {server.name} --reply json --cards 10,20 --trials 1 --yes --out run", status=2).error
    )
    assert len(ledger("run")) == 2
