"""Windows, delivery and errors, against a loopback server for each known behaviour of Ollama."""

from dataclasses import replace

import pytest

from lcbench.models.base import ModelOptions
from lcbench.models.ollama import ollama_route
from lcbench.runner.probes import Prober
from tests.conftest import answers, column, ledger
from tests.servers.loopback import Sent

pytestmark = pytest.mark.slow

OLD = {"version": "0.9.6", "obeys_fields": False, "tells_window": False}
NEW = {"version": "0.33.0", "overflow": "half"}


def deliveries():
    return {int(row["cards"]): row["delivery"] for row in answers()}


def test_auto_loads_few_windows_and_forbids_cuts(lcbench, ollama):
    server = ollama()
    lcbench("sweep fake --reply json --cards 10,25,50,100,150,200,400 --trials 1")
    assert set(deliveries().values()) == {"whole"}
    assert all(body["truncate"] is False and body["shift"] is False for body in server.questions)
    windows = [body["options"]["num_ctx"] for body in server.questions]
    assert windows == sorted(windows)
    assert sorted(set(windows)) == [4096, 32768]
    assert len(server.questions) == 14


@pytest.mark.parametrize("behaviour", [{}, OLD, NEW, NEW | {"obeys_fields": False}])
def test_a_low_estimate_grows_the_window(lcbench, ollama, monkeypatch, behaviour):
    server = ollama(**behaviour)
    calibrate = Prober._calibrate

    def too_low(self, prompt):
        found = calibrate(self, prompt)
        return replace(found, ratio=found.ratio / 3)

    monkeypatch.setattr(Prober, "_calibrate", too_low)
    lcbench("sweep fake --reply json --cards 250 --trials 1 --tasks lookup")
    assert [body["options"]["num_ctx"] for body in server.questions] == [4096, 8192, 16384]
    assert (deliveries(), column(answers(), "outcome")) == ({250: "whole"}, {"correct"})


def test_sizes_past_the_advertised_window_do_not_fit(lcbench, ollama):
    server = ollama(advertised=8192)
    curve = lcbench("sweep fake --reply json --tasks lookup --trials 3 --json").curve()
    assert [cards for cards, delivery in deliveries().items() if delivery == "not_sent"] == [400, 800, 1600, 3000]
    assert column(answers(cards=800), "outcome") == {"unscored"}
    assert (curve["effective"]["cards"], curve["effective"]["limited_by"]) == (200, "window")
    assert max(body["options"]["num_ctx"] for body in server.questions) == 8192


@pytest.mark.parametrize(("behaviour", "kept"), [({}, 4096), (OLD, 4096), (NEW, 2051)])
@pytest.mark.parametrize("num_ctx", ["server", "4096"])
def test_an_ordinary_call_shows_the_damage(lcbench, ollama, behaviour, kept, num_ctx):
    server = ollama(**behaviour)
    result = lcbench("sweep fake --reply json --cards 25,200 --tasks lookup --json --num-ctx", num_ctx)
    assert not any("truncate" in body or "shift" in body for body in server.questions)
    assert all(("num_ctx" in body["options"]) == (num_ctx != "server") for body in server.questions)
    assert deliveries() == {25: "whole", 200: "cut"}
    assert [point["cards"] for point in result.curve()["points"]] == [25]
    assert result.curve()["effective"]["limited_by"] == "window"
    assert result.curve(series="damaged")["points"][0]["tokens_read"] == kept
    said = " ".join(result.json["runs"][0]["remarks"])
    assert f"kept {kept:,}" in said
    assert "OLLAMA_CONTEXT_LENGTH=16384" in said
    assert column(answers(cards=200, lost=False), "outcome") == {"correct"}
    assert len(answers(cards=200, lost=True, outcome="correct")) <= 1  # the edge of the cut is an estimate
    assert answers(cards=200, lost=True)[0]["key"] in said


@pytest.mark.parametrize(
    ("behaviour", "options", "expected"),
    [
        ({"overflow": "refuse"}, "--num-ctx server", ["whole", "too_long"]),
        ({"advertised": 2048}, "--num-ctx 32768", ["whole", "cut"]),
        (OLD | {"advertised": 2048}, "--num-ctx 32768", ["whole", "cut"]),
        ({}, "--num-ctx 256", ["cut", "cut"]),
        ({"counts": "missing"}, "", ["unverified", "unverified"]),
        ({"counts": "zero"}, "", ["unverified", "unverified"]),
        ({"counts": "missing"}, "--num-ctx 1500", ["unverified", "cut"]),
        ({"counts": "uncached"}, "--tasks lookup,count", ["unverified", "unverified"]),
        ({"remote": True, "default_window": 100_000}, "--yes", ["whole", "whole"]),
        ({"remote": True}, "--yes", ["whole", "cut"]),
    ],
)
def test_delivery(lcbench, ollama, behaviour, options, expected):
    ollama(**behaviour)
    lcbench(f"sweep fake --reply json --cards 20,200 --trials 1 --tasks lookup {options}")
    assert list(deliveries().values()) == expected


@pytest.mark.parametrize("behaviour", [{}, OLD, {"overflow": "half"}])
@pytest.mark.parametrize(("spare", "expected"), [(-9, "cut"), (0, "shifted"), (40, "shifted"), (300, "whole")])
def test_at_the_edge_of_the_window(lcbench, ollama, behaviour, spare, expected):
    server = ollama(**behaviour)
    command = "sweep fake --reply json --cards 60 --trials 1 --tasks lookup --num-ctx server --out"
    lcbench(command, "roomy")
    server.default_window = ledger("roomy")[0]["reply"]["usage"]["input"] + spare
    lcbench(command, "tight")
    assert column(answers("tight"), "delivery") == {server.truths[-1]} == {expected}


def test_out_of_memory_stops_the_growth(lcbench, ollama):
    server = ollama(memory_limit=8192, gpu_limit=4096)
    result = lcbench("sweep fake --reply json --cards 25,100,200,400 --tasks lookup --json")
    assert (result.curve()["effective"]["cards"], result.curve()["effective"]["limited_by"]) == (100, "memory")
    assert [(p["window"], p["gpu_share"]) for p in result.curve()["points"]] == [(4096, 1), (8192, 0.5)]
    assert "fell from 100% to 50%" in result.err
    assert sum(body["options"]["num_ctx"] > 8192 for body in server.questions) == 1


@pytest.mark.parametrize(
    ("options", "think", "outcome"),
    [("", None, "correct"), ("--thinking off", False, "correct"), ("--max-output 500", None, "out_of_tokens")],
)
def test_a_thinking_model(lcbench, ollama, options, think, outcome):
    server = ollama(capabilities=("completion", "thinking"), thinking_tokens=3000)
    lcbench(f"sweep fake --reply json --cards 10 --trials 1 {options}", status=0 if outcome == "correct" else 2)
    assert {body.get("think") for body in server.questions} == {think}
    assert column(answers(), "outcome") == {outcome}


def test_a_model_that_cannot_think_is_not_asked_to(lcbench, ollama):
    ollama()
    lcbench("sweep fake --reply json --cards 10 --trials 1 --thinking high")
    assert column(answers(), "outcome") == {"correct"}


def test_time_outs_grow_with_the_prompt(lcbench, ollama, monkeypatch):
    from lcbench.models.ollama import Ollama

    ollama()
    send, waits = Ollama.send, []
    monkeypatch.setattr(
        Ollama, "send", lambda self, prompt, call: waits.append(call.timeout) or send(self, prompt, call)
    )
    lcbench("sweep fake --reply json --cards 10,1000 --trials 1 --tasks count")
    assert waits[-1] > 10 * waits[-2] > 3000


def test_a_missing_model(lcbench, ollama):
    ollama(installed=False)
    assert "`ollama pull fake`" in lcbench("sweep fake --reply json", status=2).error
    lcbench("sweep fake --reply json --pull --cards 10 --trials 1")
    assert len(ledger()) == 2


def test_a_stopped_server(lcbench, ollama, monkeypatch):
    server = ollama()
    server.stop()
    monkeypatch.setenv("OLLAMA_HOST", server.url.replace("//", "//me:secret@"))
    result = lcbench("sweep fake --reply json", status=3)
    assert (
        result.err
        == f"lcbench: No Ollama server answers at {server.url}. Start it with `ollama serve`, or set OLLAMA_HOST.\n"
    )


def test_a_passing_fault_is_retried(lcbench, ollama):
    ollama(fault=lambda number: Sent({"error": "busy"}, 503) if number < 3 else None)
    lcbench("sweep fake --reply json --cards 10 --trials 1")
    assert [record["status"] for record in ledger()] == ["answered"] * 2


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", "http://127.0.0.1:11434"),
        ("box", "http://box:11434"),
        ("box:80/llm", "http://box/llm"),
        (":9000", "http://127.0.0.1:9000"),
        ("http://box", "http://box"),
        ("[::1]", "http://[::1]:11434"),
    ],
)
def test_ollama_host_is_read_as_ollama_does(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert str(ollama_route(ModelOptions()).url) == url
