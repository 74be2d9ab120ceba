import shutil
from pathlib import Path

import pytest

from lcbench.options import spec_of
from lcbench.sources.guide import Card, Guide
from lcbench.tasks.strategies import GUIDE_STRATEGIES
from tests.conftest import answers, column

pytestmark = pytest.mark.slow

PRICES = '["sim/perfect"]\ninput = 2\noutput = 0\ncache_read = 0.2\n'


def test_both_strategies_get_the_same_questions_one_at_a_time(lcbench, ollama):
    server = ollama()
    result = lcbench("sweep fake --reply json --cards 60 --trials 1 --strategy full,retrieve")
    full, retrieved = (answers(task="lookup", strategy=name) for name in ("full", "retrieve"))
    assert [(row["key"], row["truth"]) for row in full] == [(row["key"], row["truth"]) for row in retrieved]
    assert (
        sorted(body["messages"][0]["content"].count("Product LF-") for body in server.questions) == [5] * 10 + [60] * 11
    )
    assert (column(retrieved, "retrieved"), column(retrieved, "outcome")) == ({"True"}, {"correct"})
    assert column(full, "retrieved") == {""}
    assert "count needs the whole guide, so it can't be served by retrieval" in result.out


def test_finding_the_card_and_answering_are_reported_apart(lcbench):
    result = lcbench(
        "sweep sim/top=0.5,point=1e9 --cards 400 --tasks lookup,update,chain,paraphrase --strategy retrieve --json"
    )
    points = {curve["task"]: curve["points"][0] for curve in result.json["curves"]}
    assert (points["lookup"]["retrieved"], points["update"]["retrieved"]) == (1, 1)
    assert 0.2 < points["lookup"]["accuracy_when_retrieved"] < 0.8
    assert max(points["chain"]["retrieved"], points["paraphrase"]["retrieved"]) < 0.15


@pytest.mark.parametrize("question", ['" OR 1 NEAR(a b) * -x text:', "", "?!"])
def test_a_question_is_never_a_query(question):
    guide = Guide([Card("a", {}, "plain words"), Card("b", {}, "other words")])
    assert GUIDE_STRATEGIES["retrieve"].prepare(guide, spec_of())(question) == []


@pytest.mark.parametrize("options", ["--ask together", "--tasks count"])
def test_what_retrieval_cannot_do_is_refused(lcbench, options):
    assert "etrieval" in lcbench(f"sweep sim/perfect --strategy retrieve {options}", status=2).error


class TestDecision:
    def decide(self, lcbench, cards, *more, runs="run"):
        return lcbench(f"report {runs} --guide-cards {cards} --requests-per-day 1000 --json", *more).json["decision"]

    def test_the_cheapest_option_that_meets_the_target(self, lcbench):
        Path("prices.toml").write_text(PRICES)
        lcbench("sweep sim/perfect --cards 100 --trials 8 --strategy full,retrieve --out run")
        decision = self.decide(lcbench, 100, "--prices", "prices.toml")
        full, retrieve = decision["options"]
        tokens = [int(row["prompt_tokens"]) for row in answers("run", strategy="full")]
        assert full["per_month_usd"] == pytest.approx(sum(tokens) / len(tokens) * 2e-6 * 30_000, rel=0.001)
        assert retrieve["per_month_usd"] == retrieve["per_month_cached_usd"] < full["per_month_cached_usd"]
        assert decision["choice"] == {"run": "run", "strategy": "retrieve"}
        assert "(and the sample confirms it)" in decision["sentence"]

    @pytest.mark.parametrize("task", ["chain", "count"])
    def test_a_task_that_retrieval_fails_rules_it_out(self, lcbench, task):
        Path("prices.toml").write_text(PRICES)
        options = f"--cards 90 --trials 10 --target 0.6 --tasks lookup,{task}"
        lcbench(f"sweep sim/perfect {options} --strategy full,retrieve --out run")
        assert self.decide(lcbench, 90, "--prices", "prices.toml")["choice"]["strategy"] == "full"
        assert (
            self.decide(lcbench, 90, "--prices", "prices.toml", "--tasks", "lookup")["choice"]["strategy"] == "retrieve"
        )

    @pytest.mark.parametrize("cards", [30, 3000])
    def test_a_size_that_was_not_tested_is_never_recommended(self, lcbench, cards):
        lcbench("sweep sim/perfect --cards 20,40 --tasks lookup --out run")
        decision = self.decide(lcbench, cards)
        assert decision["choice"] is None
        assert f"--cards {cards}" in decision["sentence"]

    def test_none_does(self, lcbench):
        lcbench("sweep sim/guessing sim/truncating --cards 110 --tasks lookup")
        decision = self.decide(lcbench, 110, runs="runs/sim-guessing runs/sim-truncating")
        assert [option["results"][0]["status"] for option in decision["options"]] == ["misses", "loses text"]
        assert decision["sentence"] == "Every tested option fails at 110 cards."

    def test_the_report_opens_with_it(self, lcbench):
        lcbench("sweep sim/perfect --cards 20 --trials 8 --strategy full,retrieve --out run")
        out = lcbench("report run --guide-cards 20 --requests-per-day 1000").out
        page = Path("plots/run/report.md").read_text(encoding="utf-8")
        for text in (out, page):
            assert text.index("cheapest option") < text.index("Reliable for at least")
        assert "with retrieval" in lcbench("report run --guide-cards 20").out
        assert "--guide-cards" in lcbench("report run --requests-per-day 20", status=2).error


def test_retrieval_by_embeddings(lcbench):
    lcbench("sweep sim/perfect --cards 30 --tasks lookup --strategy retrieve --embedder sim/perfect --out run")
    assert len(answers("run", retrieved=True)) >= 27
    assert "--embedder" in lcbench("sweep sim/perfect --cards 30 --strategy retrieve --out run", status=2).error


def test_a_messy_catalog_from_end_to_end(lcbench):
    shutil.copy(Path(__file__).parents[2] / "examples/catalog.csv", "mine.csv")
    result = lcbench(
        "sweep sim/perfect --guide mine.csv --tasks lookup,absent,update,chain --strategy full,retrieve --trials 3"
    )
    assert "duplicate ID" in result.err
    rows = answers("runs/sim-perfect", strategy="full")
    assert (column(rows, "cards"), column(rows, "outcome")) == ({"10", "25", "50", "60"}, {"correct"})
    assert column(answers("runs/sim-perfect", strategy="retrieve", task="lookup"), "outcome") == {"correct"}
    Path("mine.csv").unlink()
    assert "at 60 cards" in lcbench("report runs/sim-perfect --guide-cards 60 --requests-per-day 10").out


def test_ids_that_are_small_numbers(lcbench):
    rows = [f"{number},{number * 7 % 60},{number * 11 % 60},{100 + number}.5" for number in range(1, 101)]
    Path("mine.csv").write_text("\n".join(["id,qty,shelf,price", *rows]))
    lcbench("sweep sim/perfect --guide mine.csv --cards 100 --tasks lookup,absent --strategy retrieve --out run")
    assert column(answers("run"), "outcome") == {"correct"}
    assert min(int(row["key"]) for row in answers("run", truth="") if int(row["key"])) > 100


def test_no_decision_between_runs_on_different_guides(lcbench):
    for recipe in ("en", "fr"):
        lcbench(f"sweep sim/perfect --cards 20 --trials 8 --recipe {recipe} --out {recipe}")
    command = "--guide-cards 20 --requests-per-day 1 --json"
    assert "leaves out count" in lcbench(f"report en {command}").json["decision"]["sentence"]
    assert lcbench(f"report en fr {command}").json["decision"]["choice"] is None


def test_embeddings_are_in_the_monthly_cost(lcbench):
    Path("prices.toml").write_text('["sim/cliff"]\ninput = 100\noutput = 0\n')
    lcbench(
        "sweep sim/perfect --cards 30 --strategy retrieve --embedder sim/cliff --prices prices.toml --yes --out run"
    )
    (option,) = lcbench("report run --guide-cards 30 --requests-per-day 1000 --json").json["decision"]["options"]
    # 30,000 questions of about 32 tokens each, at $100 a million.
    assert (option["local"], option["per_month_usd"]) == (False, pytest.approx(96, rel=0.1))
