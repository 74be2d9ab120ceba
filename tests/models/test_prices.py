from datetime import UTC, datetime
from pathlib import Path

import genai_prices
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lcbench.common.terminal import dollars
from lcbench.models.base import ModelOptions, Usage
from lcbench.models.prices import find_price
from lcbench.models.registry import assumed_info, split_name

DAY = datetime(2026, 12, 1, tzinfo=UTC)
TOKENS = st.integers(0, 150_000)
OWN = """
["claude-mine"]
input = 2
output = 10
thinking = 20
tiers = [{ above = 1000, input = 4, output = 15 }]
"""


def price(name, when=DAY):
    return find_price(name, assumed_info(name, ModelOptions()), {}, when)


@pytest.mark.parametrize(
    ("model", "tokens", "usd"),
    [("claude-haiku-5-5", 177_400, 0.0887), ("claude-haiku-5-5", 800, 0.00008), ("gemini-3.5-flash", 120_100, 0.18015)],
)
def test_the_reference_costs(lcbench, model, tokens, usd):
    command = f"cost {model} --tokens {tokens} --requests-per-day 1000"
    (row,) = lcbench(command, "--json").json["models"]
    assert (row["per_request_usd"], row["per_month_usd"]) == pytest.approx((usd, usd * 30_000))
    assert dollars(usd) in lcbench(command).out


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.sampled_from(["claude-haiku-5-5", "claude-opus-5-5", "gemini-3.1-pro-preview"]), TOKENS, TOKENS, TOKENS, TOKENS
)
def test_stored_rates_agree_with_genai_prices(model, plain, read, written, output):
    written *= model.startswith("claude")
    total = plain + read + written
    usage = Usage(total, output, output // 2, read, written)
    theirs = genai_prices.calc_price(
        genai_prices.Usage(
            input_tokens=total, cache_read_tokens=read, cache_write_tokens=written, output_tokens=output
        ),
        model,
        provider_id=split_name(model)[0],
        genai_request_timestamp=DAY,
    )
    assert price(model).cost(usage) == pytest.approx(float(theirs.total_price))
    assert price(model).cost(usage) <= price(model).at_most(usage) + 1e-12


def test_a_tier_applies_to_the_whole_request():
    costs = [price("claude-haiku-5-5").cost(Usage(tokens)) for tokens in (100_000, 100_001)]
    assert costs == pytest.approx([0.01, 0.0500005])


def test_prices_are_those_of_their_date():
    later = price("gemini-3.6-flash", datetime(2027, 1, 2, tzinfo=UTC))
    assert (price("gemini-3.6-flash").tiers[0].input, later.tiers[0].input, later.date) == (0.75, 1.5, "2027-01-02")


def test_caching_costs_more_at_low_traffic(lcbench):
    command = "cost claude-haiku-5-5 --tokens 50000 --requests-per-day"
    quiet, busy = (lcbench(command, rate, "--json").json["models"][0] for rate in (10, 10_000))
    assert quiet["per_month_cached_usd"] == pytest.approx(1.21 * quiet["per_month_usd"], rel=0.01)
    assert busy["per_month_cached_usd"] == pytest.approx(0.1 * busy["per_month_usd"])
    out = lcbench(command, 10).out
    assert "costs more than it saves" in out
    assert "Above 100,000 tokens" in out


def test_an_unknown_price_is_unknown_until_it_is_given(lcbench):
    command = "cost claude-mine --tokens 2000 --output-tokens 100"
    assert "$" not in lcbench(command).out
    assert lcbench(command, "--json").json["models"][0]["per_request_usd"] is None
    Path("prices.toml").write_text(OWN)
    assert lcbench(command, "--json", "--prices", "prices.toml").json["models"][0]["per_request_usd"] == 0.0095
    Path("prices.toml").write_text(OWN.replace("input = 2", "input = -2"))
    assert "claude-mine.input" in lcbench(command, "--prices", "prices.toml", status=2).error


def test_a_text_without_a_key_is_an_estimate(lcbench):
    Path("guide.txt").write_text(lcbench("generate --cards 100").out)
    by_file, by_cards = (
        lcbench(f"cost gemini-3.5-flash {text} --json").json["models"][0] for text in ("guide.txt", "--cards 100")
    )
    assert by_file["estimated"]
    assert by_file["tokens"] == pytest.approx(by_cards["tokens"], abs=1)
    assert "estimate" in lcbench("cost gemini-3.5-flash --cards 100").out


@pytest.mark.parametrize("options", ["", "--cards 5 --tokens 5", "--tokens 5 --requests-per-day 0", "gone.txt"])
def test_cost_refuses_bad_input(lcbench, options):
    assert lcbench(f"cost claude-haiku-5-5 {options}", status=2).error


@pytest.mark.parametrize(
    ("name", "provider", "bare"),
    [
        ("gemma3:4b", "ollama", "gemma3:4b"),
        ("hf.co/owner/model:Q4", "ollama", "hf.co/owner/model:Q4"),
        ("claude-haiku-5-5", "anthropic", "claude-haiku-5-5"),
        ("gemini-3-flash-preview:cloud", "ollama", "gemini-3-flash-preview:cloud"),
        ("ollama/claude-like", "ollama", "claude-like"),
        ("openai/meta/llama:free", "openai", "meta/llama:free"),
    ],
)
def test_a_name_picks_its_provider(name, provider, bare):
    assert split_name(name) == (provider, bare)


@pytest.mark.parametrize("command", ["sweep sim/perfect", "doctor sim/perfect", "cost claude-haiku-5-5 --tokens 9"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        *(("p.toml", content) for content in ("", " \n", "# later\n", "\ufeff", "[model]\n")),
        *(("p.json", content) for content in ("", "{}", "[]", "null", '{"model": {}}')),
    ],
)
def test_a_file_without_prices_is_refused(lcbench, tmp_path, command, name, content):
    (tmp_path / name).write_text(content)
    assert name in lcbench(f"{command} --prices {name}", status=2).error
