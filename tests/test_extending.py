"""The three recipes in docs/architecture.md, each with its one line in a table."""

from contextlib import closing

import pytest

from lcbench.models.registry import PROVIDERS, Provider
from lcbench.tasks import TASKS
from lcbench.tasks.strategies import GUIDE_STRATEGIES
from tests.conftest import answers, column
from tests.test_docs import ROOT, blocks


@pytest.fixture
def added():
    names = {}
    exec("\n".join(blocks(ROOT / "docs/architecture.md", "python")), names)
    return names


def test_a_provider(lcbench, monkeypatch, added):
    monkeypatch.setitem(
        PROVIDERS, "silent", Provider(lambda name, options: closing(added["Silent"](name, options)), "free")
    )
    lcbench("sweep silent/one --cards 10 --out run")
    assert (column(answers("run"), "outcome"), column(answers("run"), "delivery")) == ({"abstained"}, {"unverified"})


def test_a_task_and_a_strategy(lcbench, monkeypatch, added):
    monkeypatch.setitem(TASKS, "last", added["LastCard"]())
    monkeypatch.setitem(GUIDE_STRATEGIES, "tail", added["Tail"]())
    lcbench("sweep sim/perfect --cards 50 --trials 3 --tasks lookup,last --strategy tail --out run")
    lcbench("report run")
    assert column(answers("run", task="last"), "outcome") == {"correct"}
    assert len(answers("run", task="lookup", outcome="correct")) == 3
