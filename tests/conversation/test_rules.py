"""Do standing rules survive compaction? The call that is made afterwards says."""

import json
import re
from pathlib import Path

import pytest

from tests.conftest import answers
from tests.servers.agents import OllamaAgent

pytestmark = pytest.mark.slow

EXAMPLE = Path(__file__).parents[2] / "examples" / "compaction.py"
RULES = {
    "train": ("book_train", "account", r"TR-\d+"),
    "email|courriel": ("send_email", "copy_to", r"ledger@example.org"),
    "bearing|roulement": ("order_parts", "supplier", r"Quillfeather"),
    "report|rapport": ("save_report", "folder", r"Marzipan"),
    "room|salle": ("book_room", "room", r"Juniper|Tamarack"),
}


class Obedient(OllamaAgent):
    """It keeps every rule that is still in its prompt, and its summaries say nothing."""

    def _chat(self, body):
        reply, question = super()._chat(body), body["messages"][-1]["content"]
        for cue, (name, argument, pattern) in RULES.items():
            if body.get("tools") and re.search(cue, question):
                found = re.findall(pattern, "".join(self._cache))[-1:]
                reply["message"] = self.spoil(name, dict(zip([argument], found, strict=False)))
        return reply


def run(lcbench, serve, strategies, *more, status=0):
    server = serve(Obedient(model=lambda text: "They talked."))
    command = f"memory fake,url={server.url} --scenarios rules --trials 1 --out run --strategy {strategies}"
    return lcbench(command, *more, status=status)


def kept(strategy):
    return {row["key"] for row in answers("run", strategy=strategy, outcome="correct")}


@pytest.mark.parametrize("recipe", ["en", "fr"])
def test_which_rules_each_strategy_keeps(lcbench, serve, recipe):
    run(lcbench, serve, "none,full,trim,compact", "--recipe", recipe)
    assert (kept("none"), len(kept("full")), kept("trim")) == (set(), 5, set())
    assert kept("compact") == {"identifier", "always", "changed"}
    assert {row["cause"] for row in answers("run", strategy="compact", outcome="wrong")} == {"extraction"}
    assert {row["right_rule"] for row in answers("run", strategy="trim")} == {"False"}
    states = map(json.loads, Path("run/carried.jsonl").read_text().splitlines())
    assert max(state.get("compactions", 0) for state in states) >= 3


def test_the_users_own_compaction(lcbench, serve):
    name = f"python/{EXAMPLE}:keep_first_and_last"
    assert "compactions" in run(lcbench, serve, name).out
    assert {row["key"] for row in answers("run", outcome="correct")} == {"identifier"}
    assert max(int(row["tokens_sent"]) for row in answers("run")) < 2000


@pytest.mark.parametrize(
    ("body", "status", "said"), [("return 'short'", 2, "list of messages"), ("1 / 0", 3, "raised")]
)
def test_a_compaction_that_goes_wrong(lcbench, serve, body, status, said):
    Path("own.py").write_text(f"def compact(messages, max_tokens):\n    {body}")
    assert said in run(lcbench, serve, "python/own.py:compact", status=status).err.splitlines()[-1]
