"""`lcbench compare`, against imitation models whose harm is known."""

import json
import math
import random
import re
from dataclasses import dataclass
from pathlib import Path

import pytest

from lcbench.commands.compare import compare_runs
from lcbench.options import spec_of
from lcbench.report.figures.change import change_plot
from tests.conftest import answers, ledger
from tests.servers.anthropic import FakeAnthropic
from tests.servers.loopback import Sent
from tests.servers.ollama import FakeOllama
from tests.servers.reader import answer, fails_from

pytestmark = pytest.mark.slow

RIVALS = {"3": "12", "6": "18", "12": "36", "18": "12", "24": "3", "36": "48", "48": "60", "60": "6"}


@dataclass
class Unsure(FakeOllama):
    """Gives each truth a probability around `belief`, and the rest to one rival. It writes digit by digit."""

    belief: float = 0.7
    alternatives: bool = True
    sway: float = 0.0  # the belief that it loses once it has written a wrong answer
    forcing: str = "shows"  # or "masks" the rivals of a forced value, or "refuses", "crashes" on or "ignores" it
    slips: float = 0.0  # the share of answers on which its sampler takes the less likely value

    def _chat(self, body):
        members = body.get("format", {}).get("properties", {})
        self.forced = {key: str(member["enum"][0]) for key, member in members.items() if "enum" in member}
        if self.forced and self.forcing in ("refuses", "crashes"):
            return Sent({"error": "no"}, 400 if self.forcing == "refuses" else 500)
        text, written, self.odds, lost = body["messages"][-1]["content"], {}, {}, 0
        for key, value in json.loads(answer(text)).items() if "JSON" in text else ():
            truth, sure = str(value), self.belief - lost + random.Random(key).uniform(-0.3, 0.25)
            odds = {truth: sure, RIVALS[truth]: 1 - sure}
            self.odds[key] = {truth: 1} if self.forced and self.forcing == "masks" else odds
            pick = min if random.Random(f"slip {key}").random() < self.slips else max
            written[key] = int((self.forcing != "ignores" and self.forced.get(key)) or pick(odds, key=odds.get))
            lost = lost or self.sway * (written[key] != value)
        self.model, self.logprobs = lambda text: json.dumps(written), self._tokens
        return super()._chat(body)

    def _tokens(self, text):
        tokens = []
        for before, key, value, end in re.findall(r'(.*?"(LF-\d+)": )(\d+)(.)', text):
            tokens.append((before, 0.0, []))
            for place, character in enumerate(value + end):
                shares = {" ": 1e-6}
                for option, share in self.odds[key].items():
                    if (option + end).startswith(value[:place]):
                        shares[(option + end)[place]] = shares.get((option + end)[place], 0) + share
                top = [(token, math.log(share / sum(shares.values()))) for token, share in shares.items()]
                tokens.append((character, dict(top)[character], top) if self.alternatives else (character, 0.0, []))
        return tokens


@pytest.fixture
def pair(serve):
    def start(baseline, candidate):
        return f"compare fake,url={serve(baseline).url},label=old fake,url={serve(candidate).url},label=new"

    return start


def test_a_model_passes_against_itself_and_is_asked_again_each_time(lcbench, ollama):
    server = ollama()
    found = lcbench("compare fake fake --cards 20 --json").json
    assert (found["verdict"], found["scoring"], found["difference"], found["changed"]) == (
        "no worse",
        "right or wrong",
        0,
        0,
    )
    assert found["low"] > -0.05
    assert found["guides"] == 35
    assert json.loads(Path("runs/fake-vs-fake/compare.json").read_text()) == found
    once = len(server.questions)
    for more in ("", "--out runs/fake-vs-fake"):
        lcbench(f"compare fake fake --cards 20 {more}")
    assert len(server.questions) == 3 * once
    assert ledger("runs/fake-vs-fake/baseline.old1") and ledger("runs/fake-vs-fake--2/candidate")


def test_both_get_the_same_prompts_and_it_stops_early(lcbench, pair):
    old, new = FakeOllama(), FakeOllama(model=fails_from(1))
    result = lcbench(f"{pair(old, new)} --cards 20 --out r", status=1)
    assert [body["messages"] for body in old.questions[2:]] == [body["messages"] for body in new.questions]
    assert len(new.questions) == 5
    assert result.out.startswith("Worse: fake (new) does harm at 20 cards, against fake (old).")
    assert "Of 50 answers, 50 changed: 50 became wrong and 0 became right." in Path("r/compare.md").read_text()
    assert Path("r/compare.png").read_bytes().startswith(b"\x89PNG")
    compared, _ = compare_runs("r/baseline", "r/candidate", spec_of("compare"), None)
    difference, _, margin = change_plot(compared.guides, 0.05, "right or wrong", "").axes[0].lines
    assert (list(difference.get_ydata()), margin.get_ydata()[0]) == ([-100] * 5, -5)


@pytest.mark.parametrize(("belief", "status"), [(0.7, 0), (0.62, 1)])
def test_probabilities_are_exact_with_split_digits(lcbench, pair, belief, status):
    found = lcbench(f"{pair(Unsure(), Unsure(belief=belief))} --cards 20 --out r --json", status=status).json
    assert (found["scoring"], found["difference"]) == ("probability", pytest.approx(belief - 0.7, abs=1e-4))
    keys = [row["key"] for row in answers("r/candidate")]
    expected = sum(belief + random.Random(key).uniform(-0.3, 0.25) for key in keys) / len(keys)
    assert found["candidate"]["probability"] == pytest.approx(expected, abs=1e-4)
    assert found["guides"] < 35 if status else found["guides"] >= 35
    assert any(record["request"].startswith("forced-") for record in ledger("r/candidate"))
    assert lcbench("report r/baseline r/candidate --json").json["comparisons"][0]["overall"] == found["overall"]


def test_an_answer_that_flips_does_not_move_the_score_of_later_ones(lcbench, pair):
    found = lcbench(f"{pair(Unsure(sway=0.1), Unsure(sway=0.1, belief=0.69))} --cards 20 --margin 0.3 --json").json
    assert found["became_wrong"]
    assert found["difference"] == pytest.approx(-0.01, abs=1e-4)


@pytest.mark.parametrize("forcing", ["masks", "refuses", "crashes", "ignores"])
def test_forced_answers_count_only_where_both_servers_show_them(lcbench, pair, forcing):
    old, new = Unsure(sway=0.1), Unsure(sway=0.1, forcing=forcing)
    found = lcbench(f"{pair(old, new)} --cards 20 --margin 0.4 --json").json
    assert (found["scoring"], found["difference"]) == ("probability", 0)
    assert all("format" in body for body in new.questions)
    assert len({json.dumps(body) for body in new.questions if "enum" in json.dumps(body)}) == 1


def test_a_sampler_that_passes_over_the_likeliest_answer_is_harm(lcbench, pair):
    found = lcbench(f"{pair(Unsure(belief=0.74), Unsure(belief=0.74, slips=0.1))} --cards 20 --json", status=1).json
    assert found["difference"] < -0.05


@pytest.mark.parametrize("candidate", [Unsure(alternatives=False), FakeOllama()])
def test_missing_or_degenerate_probabilities_fall_back(lcbench, pair, candidate):
    found = lcbench(f"{pair(Unsure(), candidate)} --cards 20 --margin 0.4 --json").json
    assert (found["scoring"], found["candidate"]["probability"]) == ("right or wrong", None)


@pytest.mark.parametrize("cut", ["refuse", "start"])
def test_a_candidate_that_loses_long_prompts_is_worse(lcbench, cut):
    small = f"sim/truncating,cut={cut}"
    assert "cuts or refuses prompts of 200 cards" in lcbench(f"compare sim/perfect {small} --cards 200", status=1).error
    lcbench(f"sweep sim/perfect {small} --cards 10,20,40,60,200 --trials 20 --tasks lookup --out both")
    lcbench(f"compare both/sim-perfect both/sim-truncating-cut-{cut}", status=1)
    lcbench(f"compare both/sim-truncating-cut-{cut} both/sim-perfect --margin 0.3")


def test_an_outage_is_undecided_and_the_same_command_resumes(lcbench, pair):
    old, new = FakeOllama(), FakeOllama(fault=lambda number: number >= 3 and Sent({"error": "busy"}, 503))
    command = f"{pair(old, new)} --cards 20 --json"
    assert lcbench(command, status=3).json["verdict"] == "undecided"
    new.fault = lambda number: None
    lcbench(command)
    assert len(old.questions) == len({json.dumps(body) for body in old.questions})
    assert len(list(Path("runs").iterdir())) == 1


def test_an_earlier_pass_does_not_outlive_a_comparison_that_fails_to_start(lcbench, pair):
    new = Unsure()
    command = f"{pair(Unsure(), new)} --cards 10 --margin 0.4 --reply json --out r"
    lcbench(command)
    new._chat = lambda body: Sent({"error": "busy"}, 503)
    lcbench(command, status=3)
    assert Path("r/compare.md").read_text().startswith("Undecided")
    assert json.loads(Path("r/compare.json").read_text())["verdict"] == "undecided"
    assert not Path("r/compare.png").exists()


@pytest.mark.parametrize(
    ("baseline", "sizes", "never"),
    [
        ("forgetful,point=60", (100, 300), False),
        ("cliff,point=70", (55, 75), False),
        ("perfect", (400, 400), True),
        ("truncating,cut=refuse", (80, 100), True),
    ],
)
def test_it_goes_up_to_the_longest_guide_that_the_baseline_handles(lcbench, baseline, sizes, never):
    found = lcbench(f"compare sim/{baseline} sim/guessing --max-cards 400 --out r --json", status=1).json
    assert found["cards"][:3] == [10, 25, 50]
    assert sizes[0] <= found["cards"][-1] <= sizes[1]
    assert found["never_slipped"] == any("never slipped" in line for line in found["notes"]) == never
    assert min(int(row["trial"]) for row in answers("r/candidate")) == 3


@pytest.mark.parametrize(
    ("model", "said"),
    [("plateau,top=0.35", "too little to lose"), ("truncating,cut=refuse", "neither gave an answer")],
)
def test_a_baseline_that_cannot_answer_passes_nothing(lcbench, model, said):
    assert said in lcbench(f"compare sim/{model} sim/{model} --cards 200 --reply json", status=3).error


def test_a_paid_comparison_is_quoted_and_capped(lcbench, serve, monkeypatch):
    server = serve(FakeAnthropic())
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    command = f"compare {server.name} {server.name},thinking=off --cards 20 --max-output 200 --reply json"
    assert [quote["requests"] for quote in lcbench(command, "--dry-run", "--json").json["models"]] == [200, 200]
    assert "--max-cost" in lcbench(command, status=2).error
    assert not server.billed
    assert 0.001 < lcbench(command, "--max-cost", 0.002, "--json", status=3).json["cost_usd"] <= 0.002
    lcbench(command, "--max-cost", 1)


def test_the_users_own_guide_and_wording(lcbench):
    catalog = Path(__file__).parents[2] / "examples/catalog.csv"
    options = ["--guide", catalog, "--question", "What price has {id}?", "--system", "Be brief."]
    lcbench("compare sim/perfect sim/plateau,top=0.4 --cards 30 --out r", *options, status=1)
    assert all(r["prompt"]["question"].startswith("What price has") for r in ledger("r/candidate"))


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("sim/perfect sim/perfect --margin 5", "five points is 0.05"),
        ("sim/perfect sim/perfect --tasks lookup,count", "one task"),
        ("one sim/perfect", "two deployments or two runs"),
        ("one two", "seeds differ"),
        ("runs/none one", "not a run"),
        ("fake fake,kv=q2", "Choose from: f16"),
        ("fake fake,kv=q4_0,flash=off", "only with flash attention"),
        ("sim/perfect sim/perfect,kv=q8_0", "private Ollama"),
    ],
)
def test_bad_input(lcbench, arguments, said):
    for seed, name in enumerate(("one", "two")):
        lcbench(f"sweep sim/perfect --cards 10 --trials 1 --reply json --seed {seed} --out {name}")
    assert said in lcbench(f"compare {arguments}", status=2).error


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("fault", "words"), [("point=130,slope=200", "begins at 200 cards"), ("window=4096", "of 200")]
)
def test_harm_on_long_prompts_is_found_though_the_baseline_slips_on_short_ones(lcbench, seed, fault, words):
    flat = "sim/plateau,top=0.8"
    found = lcbench(f"compare {flat} {flat},{fault} --max-cards 400 --reply json --seed {seed} --json", status=1).json
    assert (found["verdict"], found["cards"][-1]) == ("worse", 400)
    assert words.replace("200", str(found["harm_from"])) in found["sentence"]
    assert 100 <= found["harm_from"] <= 200


@pytest.mark.parametrize("seed", range(4))
def test_a_few_unlucky_answers_do_not_keep_long_prompts_out(lcbench, seed):
    sides = "sim/plateau,top=0.6 sim/plateau,top=0.6,num_ctx=4096"
    lcbench(f"compare {sides} --lookups 1 --max-cards 200 --reply json --seed {seed}", status=1)
