from pathlib import Path

import pytest

from tests.real import MODEL, real_ollama

pytestmark = pytest.mark.slow

OLD = {"version": "0.9.6", "obeys_fields": False, "tells_window": False}


def routes(result, *names):
    return [tuple(route[name] for name in names) for route in result.json["routes"]]


@pytest.mark.parametrize(("behaviour", "kept"), [({}, 4096), (OLD, 4096), ({"overflow": "half"}, 2051)])
def test_the_default_window_loses_text_until_it_is_fixed(lcbench, ollama, behaviour, kept):
    server = ollama(model=lambda text: "no idea", **behaviour)
    result = lcbench("doctor fake --json", status=1)
    assert routes(result, "route", "advertised_tokens", "loaded_window", "overflow", "overflow_kept") == [
        ("default settings", 131_072, 4096, "silent", kept),
        ("/v1", 131_072, 4096, "silent", kept),
    ]
    out = lcbench("doctor fake", status=1).out
    assert "OLLAMA_CONTEXT_LENGTH=8192" in out
    lcbench("doctor fake --num-ctx 8192")
    server.default_window = 8192
    assert lcbench("doctor fake --json").json["ok"]
    assert not list(Path().iterdir())


def test_a_small_window_is_no_fault_in_itself(lcbench, ollama):
    ollama()
    result = lcbench("doctor fake --num-ctx 1024 --tokens 900 --json")
    assert routes(result, "delivery", "overflow", "overflow_kept", "gpu_share") == [("whole", "silent", 1024, 1)]
    lcbench("doctor fake --num-ctx 1024 --tokens 1100", status=1)


def test_a_model_too_small_for_the_usual_guide_is_not_held_to_it(lcbench, ollama):
    ollama(advertised=6000)
    assert "For more room" in lcbench("doctor fake").out


@pytest.mark.parametrize("behaviour", [{}, OLD])
def test_a_clamped_window_is_a_fault(lcbench, ollama, behaviour):
    ollama(advertised=8192, **behaviour)
    assert "32,768 was requested, and 8,192 was loaded" in lcbench("doctor fake --num-ctx 32768", status=1).error


def test_a_refusal_is_not_silent(lcbench, ollama):
    ollama(overflow="refuse")
    assert routes(lcbench("doctor fake --json"), "overflow", "delivery") == [("refused", "too_long")] * 2


def test_without_counts_it_gives_no_clean_bill(lcbench):
    result = lcbench("doctor sim/truncating,counts=no", status=3)
    assert "SIMULATED" in result.out


@pytest.mark.real
@pytest.mark.parametrize("version", ["0.24.0", "0.9.6"])
def test_real_ollama(lcbench, monkeypatch, version):
    with real_ollama(version, {"OLLAMA_CONTEXT_LENGTH": "256"}) as url:
        monkeypatch.setenv("OLLAMA_HOST", url)
        result = lcbench(f"doctor ollama/{MODEL} --tokens 350 --json", status=1)
        assert (
            routes(result, "advertised_tokens", "loaded_window", "overflow", "overflow_kept")
            == [(8192, 256, "silent", 256)] * 2
        )
        assert lcbench(f"doctor ollama/{MODEL} --tokens 280 --num-ctx 384 --json").json["ok"]
