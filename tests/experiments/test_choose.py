"""`lcbench choose`, on an imitation of an Ollama that has several models."""

import re
import time
from dataclasses import dataclass, field
from pathlib import Path

import pytest

import lcbench as api
from benchmarks import choose as benchmark
from lcbench.runner.scheduler import Scheduler
from tests.conftest import ledger
from tests.servers.anthropic import FakeAnthropic
from tests.servers.compatible import FakeCompatible
from tests.servers.loopback import Loopback, Sent
from tests.servers.ollama import FakeOllama
from tests.servers.reader import answer, fails_from

pytestmark = pytest.mark.slow
SHAPE = {"block_count": 32, "embedding_length": 4096, "attention.head_count": 32, "attention.head_count_kv": 32}


@dataclass
class Shelf(Loopback):
    """Each model is an imitation of its own. Loaded, one takes 3 GB, and 100 kB for each token of its window."""

    models: dict
    weights: dict = field(default_factory=dict)  # in GB
    shapes: dict = field(default_factory=dict)
    most_loaded: int = 0

    def respond(self, seen):
        name = (seen.body or {}).get("model")
        if seen.path == "/api/version":
            return {"version": "0.24.0"}
        if seen.path == "/api/tags":
            sizes = {name: round(1e9 * self.weights.get(name, 2)) for name in self.models}
            return {"models": [{"name": n, "digest": str(id(self.models[n])), "size": s} for n, s in sizes.items()]}
        if seen.path == "/api/ps":
            loaded = [entry for model in set(map(id, self.models.values())) for entry in self._of(model)._loaded()]
            self.most_loaded = max(self.most_loaded, len(loaded))
            return {"models": loaded}
        if name not in self.models:
            return Sent({"error": "model not found"}, 404)
        if seen.path == "/api/generate":
            self.models[name]._window = None
            return {"done": True}
        self.models[name].seen = getattr(self.models[name], "seen", [])
        self.models[name].seen.append(seen)
        reply = self.models[name].respond(seen)
        if seen.path == "/api/show":
            reply["model_info"] |= {f"llama.{key}": value for key, value in self.shapes.get(name, {}).items()}
        return reply

    def stream(self, reply, seen):
        return FakeOllama().stream(reply, seen)

    def _of(self, identity):
        return next(model for model in self.models.values() if id(model) == identity)

    def was_loaded(self, name):
        return any(seen.path == "/api/chat" and seen.body["model"] == name for seen in self.seen)


@pytest.fixture
def shelf(serve, monkeypatch):
    def start(models, **more):
        monkeypatch.setenv("OLLAMA_HOST", (server := serve(Shelf(models, **more))).url)
        return server

    return start


def verdicts(result):
    return {one["label"]: one["verdict"] for one in result.json["candidates"]}


def slow(seconds):
    return lambda text: time.sleep(seconds) or answer(text)


def test_every_chat_model_takes_part_and_one_that_cannot_fit_is_never_loaded(lcbench, shelf):
    good = FakeOllama()
    server = shelf(
        {
            "good:4b": good,
            "alias:4b": good,
            "weak:1b": FakeOllama(model=fails_from(12)),
            "narrow:4b": FakeOllama(advertised=2048),
            "huge:70b": FakeOllama(),
            "hungry:7b": FakeOllama(),
            "vectors:1b": FakeOllama(capabilities=("embedding",)),
            "far:120b-cloud": FakeOllama(remote=True),
        },
        weights={"huge:70b": 40, "hungry:7b": 4.5},
        shapes={"hungry:7b": SHAPE},
    )
    result = lcbench("choose --tokens 8k --max-memory 5 --json")
    assert result.json["choice"] == {"label": "good:4b", "num_ctx": 10_240}
    assert verdicts(result) == {
        "good:4b": "confirmed",
        "weak:1b": "misses",
        "narrow:4b": "window too small",
        "hungry:7b": "too much memory",
        "huge:70b": "too much memory",
    }
    assert [name for name in server.models if server.was_loaded(name)] == ["good:4b", "weak:1b"]
    best, weak, *_ = result.json["candidates"]
    assert 8192 <= best["results"][0]["point"]["tokens"] < 8500
    assert weak["results"][0]["point"]["tokens"] < 2000
    assert best["memory_bytes"] == 3e9 + 1e5 * 10_240
    assert {body["options"]["num_ctx"] for body in good.questions} == {10_240}
    assert server.most_loaded == 1
    assert "far:120b-cloud runs in Ollama's cloud" in result.err


def test_memory_is_measured_at_the_window_to_set(lcbench, shelf):
    server = shelf({"a:1b": FakeOllama()})
    result = lcbench("choose --tokens 32k --max-memory 6 --json", status=1)
    assert (result.json["choice"], verdicts(result)) == (None, {"a:1b": "too much memory"})
    assert not server.models["a:1b"].questions
    assert "None qualifies" in result.error


def test_a_sliding_window_is_not_charged_for_a_full_cache(lcbench, shelf):
    shelf({"a:1b": FakeOllama()}, weights={"a:1b": 4.5}, shapes={"a:1b": SHAPE | {"attention.sliding_window": 1024}})
    assert lcbench("choose --tokens 8k --max-memory 5 --json").json["choice"]


def test_a_model_that_thinks_gets_room_for_it(lcbench, shelf):
    shelf({"a:1b": FakeOllama(capabilities=("completion", "thinking"), thinking_tokens=3000)})
    assert lcbench("choose --tokens 2k --json").json["choice"]["num_ctx"] == 12_288


def test_one_that_is_out_of_order_holds_up_no_other(lcbench, shelf):
    broken = FakeOllama(fault=lambda number: Sent({"error": "no"}, 500))
    shelf({"broken:1b": broken, "full:9b": FakeOllama(memory_limit=1024), "good:1b": FakeOllama()})
    result = lcbench("choose --tokens 2k --json")
    assert verdicts(result) == {"good:1b": "confirmed", "broken:1b": "no answer", "full:9b": "too much memory"}
    assert "Not ruled out: broken:1b." in result.json["sentence"]
    assert lcbench("choose broken:1b full:9b --tokens 2k", status=3).error.startswith("lcbench: Undecided")


def test_a_server_that_cuts_is_not_chosen(lcbench, shelf):
    shelf({"a:1b": FakeOllama()})
    assert verdicts(lcbench("choose a:1b,num_ctx=server --tokens 8k --json", status=1)).popitem()[1] == "loses text"


def test_the_time_is_shared(lcbench, shelf):
    server = shelf({f"{name}:1b": FakeOllama(model=slow(0.4)) for name in "abc"})
    result = lcbench("choose --tokens 30k --max-time 0.1 --json", status=3)
    asked = [len(model.questions) for model in server.models.values()]
    assert min(asked) >= max(asked) / 4 > 0
    assert set(verdicts(result).values()) == {"not finished"}
    assert "--max-time" in result.error


def test_the_cheapest_wins_and_a_dearer_one_is_not_bought_to_the_end(lcbench, shelf, serve, monkeypatch):
    shelf({"weak:1b": FakeOllama(model=fails_from(30))})
    for name, value in serve(FakeAnthropic()).env.items():
        monkeypatch.setenv(name, value)
    line = "choose claude-sonnet-5-5 weak:1b claude-haiku-5-5 --tokens 8k --max-memory 8 --json"
    assert "--max-cost" in lcbench(line, status=2).error
    assert len(lcbench(line, "--dry-run").json["models"]) == 3
    result = lcbench(line, "--max-cost", 5)
    assert result.json["choice"] == {"label": "claude-haiku-5-5", "num_ctx": None}
    assert verdicts(result)["claude-sonnet-5-5"] == "not settled: dearer"
    assert 8192e-7 < result.json["candidates"][0]["per_request_usd"] < 8192e-7 + 400 * 5e-7


def test_a_local_server_that_hides_its_memory_is_not_chosen_by_it(lcbench, serve):
    model = f"openai/fake,url={serve(FakeCompatible(kind='vllm', served='fake', key=None)).url}/v1"
    assert verdicts(lcbench(f"choose {model} --tokens 1k --max-memory 8 --json", status=3))[model] == "memory unknown"
    assert lcbench(f"choose {model} --tokens 1k --json").json["choice"] == {"label": model, "num_ctx": None}


def test_the_fastest_wins_and_the_table_fits_a_screen(lcbench):
    out = lcbench("choose sim/perfect,speed=100 sim/perfect,speed=900 sim/guessing --tokens 4k").out.splitlines()
    assert [line.split()[:2] for line in out[3:6]] == [
        ["sim/perfect,speed=900", "confirmed"],
        ["sim/perfect,speed=100", "not"],
        ["sim/guessing", "misses"],
    ]
    assert len(out) == 8
    assert out[-1].startswith("Use SIMULATED sim/perfect,speed=900, with num_ctx 6144.")
    decision = lcbench("report runs/choose-4096 --tokens 4k --json").json["decision"]
    assert decision["choice"]["run"] == "sim-perfect-speed-900"


@pytest.mark.parametrize(
    ("model", "tokens", "status"),
    [
        ("sim/truncating", 3900, "not tested"),
        ("sim/truncating", 4800, "loses text"),
        ("sim/cliff,point=110", 3900, "not tested"),
        ("sim/cliff,point=110", 4800, "misses"),
        ("sim/perfect", 3900, "confirmed"),
    ],
)
def test_a_failure_on_a_longer_guide_says_nothing_of_a_size_in_tokens(lcbench, model, tokens, status):
    lcbench(f"sweep {model} --cards 25,120 --tasks lookup --out run")
    (option,) = lcbench(f"report run --guide-tokens {tokens} --json").json["decision"]["options"]
    assert option["results"][0]["status"] == status


@pytest.mark.parametrize("tokens", [512, 540, 570, 600, 630, 1000, 3000])
def test_the_prompts_are_barely_longer_than_the_users(lcbench, ollama, tokens):
    """Each digit is a token, so the IDs in a question weigh as much as a card."""
    ollama(tokenizer=lambda text: re.findall(r"\d|\D{1,5}", text))
    (candidate,) = lcbench(f"choose fake --tokens {tokens} --json").json["candidates"]
    assert tokens <= candidate["results"][0]["point"]["tokens"] * 1.02 <= 1.04 * tokens + 50


def test_a_model_at_the_target_ends_undecided(lcbench):
    result = lcbench("choose sim/plateau,top=0.9 --tokens 1k --reply json --json", status=3)
    assert set(verdicts(result).values()) == {"too close to tell"}


def test_a_pause_resumes_and_a_finished_choice_is_measured_anew(lcbench, monkeypatch):
    line, send = "choose sim/guessing sim/perfect --tokens 4k --json", Scheduler._send

    def until_the_second_guide(self, request):
        if request.cell.trial == 2 and request.cell.size > 50:
            raise KeyboardInterrupt
        return send(self, request)

    with monkeypatch.context() as patch:
        patch.setattr(Scheduler, "_send", until_the_second_guide)
        lcbench(line, status=130)
    assert lcbench(line).json["choice"]["label"] == "sim/perfect"
    names = [record["request"] for record in ledger("runs/choose-4096/sim-perfect")]
    assert len(names) == len(set(names))
    assert api.choose("sim/guessing", "sim/perfect", tokens="4k")["choice"]["label"] == "sim/perfect"
    assert sorted(path.name for path in Path("runs").iterdir()) == ["choose-4096", "choose-4096--2"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("choose sim/perfect", "--tokens 12k"),
        ("choose sim/perfect --tokens 4k,8k", "one size"),
        ("choose sim/perfect --tokens 4k --max-memory 0", "above 0"),
        ("choose sim/perfect a:1b --tokens 4k", "one kind"),
        ("choose a:1b typo:1b --tokens 4k", "ollama pull typo:1b"),
        (f"choose a:1b --tokens 100k --guide {Path(__file__).parents[2]}/examples/catalog.csv", "too short"),
    ],
)
def test_bad_input_is_refused_before_any_model_is_loaded(lcbench, shelf, line, words):
    server = shelf({"a:1b": FakeOllama()})
    assert words in lcbench(line, status=2).error
    assert not server.was_loaded("a:1b")


def test_the_benchmark_finds_the_exhaustive_choice():
    matches, wrong, reading = benchmark.run([1])
    assert (matches.value, wrong.value) == (100, 0)
    assert reading.value < 1
