"""Whatever is sold by the token asks first, and is billed as what answered."""

import json
from itertools import cycle
from pathlib import Path

import pytest

from lcbench.common.terminal import dollars
from lcbench.models.base import Usage
from lcbench.models.prices import listed_price
from tests.conftest import ledger
from tests.servers.anthropic import FakeAnthropic
from tests.servers.compatible import FakeCompatible, error
from tests.servers.loopback import Sent

pytestmark = pytest.mark.slow

SWEEP = "--tasks lookup --reply json --max-output 150 --cards 40 --out run"
MEMORY = "memory sim/perfect --messages 10 --trials 1 --strategy memory"
HAIKU, OPUS = "claude-haiku-5-5", "claude-opus-5-5"
COMMANDS = [
    "sweep {} --cards 10",
    "limit {} --max-cards 20",
    "compare sim/perfect {} --cards 10",
    "doctor {}",
    "sweep sim/perfect --cards 10 --strategy retrieve --embedder {}",
    MEMORY + " --embedder {}",
    "memory sim/perfect --messages 10 --trials 1 --strategy full --judge {}",
    "memory sim/perfect --messages 40 --trials 1 --strategy compact --history-tokens 200 --extractor {}",
]


@pytest.fixture
def start(serve, monkeypatch):
    def start(server):
        serve(server)
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        return server

    return start


def bill(server, model=OPUS, price_list="anthropic"):
    price = listed_price(price_list, model)
    return sum(price.cost(Usage(**used)) for used in server.billed)


def tokens(server):
    return sum(used["input"] + used["output"] for used in server.billed)


def prices(**rates):
    Path("prices.json").write_text(json.dumps({name: {"input": usd, "output": usd} for name, usd in rates.items()}))
    return "--prices prices.json"


def generated(server):
    return [seen for seen in server.seen if "chat" in seen.path or "embed" in seen.path or "generate" in seen.path]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_sold_model_behind_a_gateway_asks_first_in_every_role(lcbench, start, command):
    server = start(FakeCompatible("bare", "gpt-4o"))
    assert "--max-cost USD or --yes" in lcbench(command.format(server.name), status=2).error
    assert not generated(server)


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("name", ["gpt-oss:120b-cloud", "openai/renamed"])
def test_a_cloud_model_asks_first_in_every_role(lcbench, ollama, monkeypatch, command, name):
    server = ollama(remote="renamed" in name)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    assert "--max-cost USD or --yes" in lcbench(command.format(name), status=2).error
    assert "is unknown" in lcbench(command.format(name), "--max-cost", 5, status=2).error
    assert not generated(server)


@pytest.mark.parametrize("name", ["glm:cloud", "renamed", "openai/glm:cloud"])
def test_a_cloud_model_runs_with_consent_and_is_never_free(lcbench, ollama, monkeypatch, name):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{ollama(remote=name == 'renamed').url}/v1")
    assert "an unknown sum" in lcbench(f"sweep {name} {SWEEP}", status=2).error
    assert lcbench(f"sweep {name} {SWEEP} --yes --json").json["cost_usd"] is None


def test_tokens_generates_nothing_on_a_sold_model(lcbench, start, ollama):
    servers = start(FakeCompatible("bare", "gpt-4o")), ollama()
    assert lcbench("tokens openai/gpt-4o glm:cloud --cards 10", status=2).error.count("no free way") == 2
    assert not any(map(generated, servers))


def test_a_gateway_is_capped_at_the_vendors_price(lcbench, start):
    server = start(FakeCompatible("bare", "gpt-4o"))
    result = lcbench(f"sweep {server.name} {SWEEP} --trials 30 --max-cost 0.05 --json", status=3)
    assert 0.02 < result.json["cost_usd"] == pytest.approx(bill(server, "gpt-4o", "openai"))
    assert result.json["cost_usd"] <= 0.05


@pytest.mark.parametrize("kind", ["llama.cpp", "vllm", "lmstudio", "ollama"])
def test_the_users_own_server_is_free_whatever_it_calls_its_model(lcbench, start, kind):
    server = start(FakeCompatible(kind, "gpt-4o", answers_as=lambda: OPUS))
    assert lcbench(f"sweep {server.name} {SWEEP} --json").json["cost_usd"] == 0


def test_an_open_model_behind_a_gateway_needs_no_consent(lcbench, start):
    server = start(FakeCompatible("bare", answers_as=lambda: "gpt-oss-20b", reports=lambda count: {"cost": 0}))
    result = lcbench(f"sweep {server.name} {SWEEP} --json")
    assert (result.json["cost_usd"], result.curve()["points"][0]["cost_usd"]) == (None, None)


@pytest.mark.parametrize("command", [f"sweep {{}} {SWEEP} --concurrency 8", "doctor {}", MEMORY + " --embedder {}"])
@pytest.mark.parametrize(
    "sign",
    [
        {"answers_as": lambda: "gpt-4o-2024-08-06"},
        {"answers_as": lambda: "claude-unheard-of"},
        {"reports": lambda count: {"cost": 0.001}},
    ],
)
def test_an_alias_stops_at_the_first_sign_of_a_sale(lcbench, start, command, sign):
    server = start(FakeCompatible("bare", **sign))
    assert "is paid for" in lcbench(command.format(server.name), status=2).error
    assert len(server.billed) == 1


def test_a_cost_in_litellms_header_is_a_sign_too(lcbench, start):
    server = start(FakeCompatible("bare", streams="plain"))
    server.stream = lambda reply, seen: Sent(dict(reply), 200, {"x-litellm-response-cost": "1.5e-05"})
    assert "is paid for" in lcbench(f"sweep {server.name} {SWEEP}", status=2).error
    assert lcbench(f"sweep {server.name} {SWEEP} --yes --json").json["cost_usd"] == pytest.approx(
        1.5e-5 * len(server.billed)
    )


def test_an_alias_that_was_found_out_asks_first_and_can_be_capped(lcbench, start):
    server = start(FakeCompatible("bare", answers_as=lambda: OPUS))
    command = f"sweep {server.name} {SWEEP} --trials 30"
    lcbench(command, status=2)
    assert "would cost up to about $" in lcbench(command, status=2).error
    assert len(server.billed) == 1
    result = lcbench(command, "--max-cost", 0.1, "--json", status=3)
    assert 0.05 < result.json["cost_usd"] == pytest.approx(bill(server))
    assert bill(server) <= 0.1


@pytest.mark.parametrize("concurrency", [1, 16])
def test_haiku_is_asked_for_and_opus_answers(lcbench, start, concurrency):
    server = start(FakeAnthropic(answers_as=lambda: OPUS, delay=0.01))
    command = f"sweep {HAIKU} {SWEEP} --trials 40 --concurrency {concurrency} --max-cost 0.1 --json"
    for _ in range(2):
        result = lcbench(command, status=3)
        assert 0.05 < result.json["cost_usd"] == pytest.approx(bill(server))
        assert bill(server) <= 0.1
    server.stop()
    summary = lcbench("report run --guide-cards 40 --requests-per-day 100 --json")
    assert dollars(bill(server)) in lcbench("runs .").out
    each = bill(server) / len(server.billed)
    assert summary.curve()["points"][0]["cost_usd"] == pytest.approx(each)
    assert summary.json["decision"]["options"][0]["per_month_usd"] == pytest.approx(3000 * each, rel=0.02)
    assert sum(summary.json["runs"][0]["cost_by_kind_usd"].values()) == pytest.approx(bill(server))
    assert lcbench(f"report run --json {prices(**{HAIKU: 1})}").json["cost_usd"] == pytest.approx(bill(server))
    assert lcbench(f"report run --json {prices(**{OPUS: 1})}").json["cost_usd"] == pytest.approx(tokens(server) / 1e6)
    Path("run/spend.jsonl").unlink()
    lcbench(command, status=3)


def test_each_reply_of_a_router_is_billed_as_its_own_model(lcbench, start):
    names = [HAIKU, OPUS, f"{HAIKU}-20261001"]
    server = start(FakeAnthropic(answers_as=cycle(names).__next__))
    result = lcbench(f"sweep claude-sonnet-5-5 {SWEEP} --trials 6 --concurrency 1 --yes --json")
    costs = [
        listed_price("anthropic", name).cost(Usage(**used)) for name, used in zip(names * 2, server.billed, strict=True)
    ]
    assert result.json["cost_usd"] == pytest.approx(sum(costs))
    assert result.curve()["points"][0]["cost_usd"] == pytest.approx(sum(costs) / 6)


@pytest.mark.parametrize(("rate", "answers", "is_own"), [(0.01, OPUS, False), (99, OPUS, True), (1, "x.gguf", True)])
def test_the_users_price_for_an_alias_holds_unless_a_dearer_model_answers(lcbench, start, rate, answers, is_own):
    server = start(FakeCompatible("bare", "alias", answers_as=lambda: answers))
    cost = lcbench(f"sweep {server.name} {SWEEP} --max-cost 9 --json {prices(alias=rate)}").json["cost_usd"]
    assert cost == pytest.approx(rate * tokens(server) / 1e6 if is_own else bill(server))


def test_an_answer_of_unknown_price_stops_a_capped_run_until_it_is_priced(lcbench, start):
    server = start(FakeAnthropic(answers_as=lambda: "claude-next"))
    command = f"sweep {HAIKU} {SWEEP} --max-cost 5 --json"
    for _ in range(2):
        result = lcbench(command, status=2)
        assert "the price of claude-next" in result.error
        assert (len(server.billed), len(ledger("run")), result.json["cost_usd"]) == (1, 1, None)
    lcbench(f"{command} {prices(**{'claude-next': 7})}")
    assert lcbench("report run --json").json["cost_usd"] == pytest.approx(7 * tokens(server) / 1e6)


def test_a_dearer_answer_without_counts_is_reserved_at_its_price(lcbench, start):
    server = start(FakeCompatible("bare", HAIKU, answers_as=lambda: OPUS))
    server.stream = lambda reply, seen: {name: value for name, value in reply.items() if name != "usage"}
    result = lcbench(f"sweep {server.name} {SWEEP} --trials 40 --max-cost 0.2 --json", status=3)
    assert 0 < bill(server) <= result.json["unsettled_usd"] <= 0.2


@pytest.mark.parametrize("streams", ["yes", "plain"])
@pytest.mark.parametrize("is_byok", [False, True])
def test_openrouters_cost_settles_the_call_and_its_price_is_bounded(lcbench, start, streams, is_byok):
    def reports(count):
        usd = count * 20e-6
        fee, upstream = (0.05 * usd, 0.95 * usd) if is_byok else (usd, usd)
        return {"cost": fee, "is_byok": is_byok, "cost_details": {"upstream_inference_cost": upstream}}

    server = start(FakeCompatible("openrouter", "openai/gpt-4o-mini", reports=reports, streams=streams))
    for _ in range(2):
        result = lcbench(f"sweep {server.name} {SWEEP} --trials 40 --concurrency 8 --max-cost 0.5 --json", status=3)
        assert 0.25 < result.json["cost_usd"] == pytest.approx(tokens(server) * 20e-6)
        assert result.json["cost_usd"] <= 0.5
    assert all(body["provider"] == {"max_price": {"prompt": 0.15, "completion": 0.6}} for body in server.questions)
    replies = [record["reply"]["usage"] for record in ledger("run")]
    each = 20e-6 * sum(usage["input"] + usage["output"] for usage in replies) / len(replies)
    summary = lcbench("report run --guide-cards 40 --requests-per-day 100 --json")
    assert summary.curve()["points"][0]["cost_usd"] == pytest.approx(each)
    assert summary.json["decision"]["options"][0]["per_month_usd"] == pytest.approx(3000 * each, rel=0.1)


def test_a_reported_cost_needs_no_price_list(lcbench, start):
    server = start(FakeCompatible("openrouter", "new/model", reports=lambda count: {"cost": 0.25}))
    said = " ".join(lcbench(f"sweep {server.name} {SWEEP} --yes").out.split())
    assert f"Cost: ${0.25 * len(server.billed):.2f}, as the server reported" in said
    assert not any("provider" in body for body in server.questions)


def test_no_provider_within_the_price(lcbench, start):
    refusal = error(404, "No endpoints found that satisfy the max price for this request")
    server = start(FakeCompatible("openrouter", "openai/gpt-4o-mini", fault=lambda number: refusal))
    assert "--prices" in lcbench(f"sweep {server.name} {SWEEP} --max-cost 5", status=2).error
