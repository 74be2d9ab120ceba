"""`--max-cost` holds over any history of commands."""

import json
import random
from pathlib import Path

import numpy as np
import pytest

import lcbench as package
from tests.conftest import ledger
from tests.servers.compatible import FakeCompatible, error

pytestmark = pytest.mark.slow

SWEEP = "--tasks lookup --reply json --max-output 150 --prices prices.toml"
USD_A_TOKEN = 1e-6


@pytest.fixture
def gateway(serve, monkeypatch):
    """Starts a server that bills a dollar a million tokens, and returns its deployment and its bill."""
    Path("prices.toml").write_text("".join(f"[{name}]\ninput = 1\noutput = 1\n" for name in "abc"))

    def start(name, kind="bare", fails=lambda: False):
        server = serve(FakeCompatible(kind, served=name, key=None))
        respond = server.respond

        def work_and_maybe_fail(seen):
            response = respond(seen)
            if "completions" in seen.path and fails():
                return error(500, "upstream hiccup")
            return response

        server.respond = work_and_maybe_fail
        return (
            f"openai/{name},url={server.url}/v1",
            lambda: USD_A_TOKEN * sum(b["input"] + b["output"] for b in server.billed),
        )

    return start


@pytest.mark.parametrize("seed", range(6))
def test_no_history_of_commands_passes_the_cap(lcbench, gateway, seed):
    rng, faults, cap = random.Random(seed), random.Random(seed), 0.05
    servers = dict(
        gateway(name, kind, lambda: faults.random() < 0.1)
        for name, kind in zip("abc", ("bare", "openai", "vllm"), strict=True)
    )
    for _ in range(8):
        names = rng.sample(list(servers), rng.randint(1, 3))
        options = f"--cards {rng.choice([10, 30, 60])} --trials {rng.randint(1, 6)} --concurrency {rng.choice([1, 4])}"
        lcbench(f"sweep {' '.join(names)} {options} {SWEEP} --out r --max-cost {cap}", status=None)
        assert sum(bill() for bill in servers.values()) <= cap
        for journal in Path("r").rglob("spend.jsonl"):
            if rng.random() < 0.3:
                journal.unlink()
    assert sum(bill() for bill in servers.values()) > cap / 3


def test_a_model_that_is_added_finds_the_first_one_paid_for(lcbench, gateway):
    (first, first_bill), (second, _) = gateway("a"), gateway("b")
    lcbench(f"sweep {first} --cards 10 {SWEEP} --out r --yes")
    paid = first_bill()
    for names in (f"{second} {first}", first, second):
        lcbench(f"sweep {names} --cards 10 {SWEEP} --out r --yes")
    assert (first_bill(), len(list(Path("r").rglob("run.json")))) == (paid, 2)


def test_the_bill_is_rebuilt_from_the_ledger(lcbench, gateway):
    name, bill = gateway("a")
    lcbench(f"sweep {name} --cards 10 --trials 3 {SWEEP} --out r --yes")
    Path("r/spend.jsonl").unlink()
    summary = lcbench("report r --json").json
    assert summary["cost_usd"] + summary["unsettled_usd"] == pytest.approx(bill())
    lcbench(f"sweep {name} --cards 20 --trials 3 {SWEEP} --out r --max-cost {bill()}", status=3)
    assert len(ledger("r")) == 3


def test_a_priced_local_model_counts_when_it_is_named_second(lcbench):
    Path("prices.toml").write_text('["sim/perfect"]\ninput = 1\noutput = 1\n["sim/cliff"]\ninput = 1\noutput = 1\n')
    spent = lcbench(f"sweep sim/perfect --cards 100 {SWEEP} --yes --json").json["cost_usd"]
    result = lcbench(f"sweep sim/cliff sim/perfect --cards 100 {SWEEP} --max-cost {1.6 * spent} --json", status=3)
    assert spent <= result.json["cost_usd"] <= 1.6 * spent


@pytest.mark.parametrize(
    "options",
    [
        {"yes": "no"},
        {"yes": 2},
        {"label": 5},
        {"max_cost": "five"},
        {"trials": 1.5},
        {"trials": True},
        {"cards": [None]},
        {"out": 7},
    ],
)
def test_python_arguments_are_checked(options):
    with pytest.raises(package.LcbenchError, match=f"--{next(iter(options)).replace('_', '-')} is "):
        package.sweep("claude-haiku-5-5", **options)


def test_python_arguments_may_be_numpy_numbers_or_digits():
    run = package.sweep(
        "sim/perfect", cards=np.array([10]), trials=np.int64(1), max_cost="5", target=np.float32(0.5), schema=np.True_
    )
    assert len(run.answers) == 11
    assert json.loads((run.path / "run.json").read_text())["settings"]["max_cost"] == 5
