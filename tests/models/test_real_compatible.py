"""`openai/NAME` against real llama-server and real Ollama, with the 135M model and small windows."""

from contextlib import closing

import pytest

from lcbench.models.base import Call, ModelOptions, Prompt, Turn
from lcbench.models.compatible import Compatible
from lcbench.models.registry import open_model
from tests.conftest import answers
from tests.real import MODEL, llama_server, real_ollama

pytestmark = pytest.mark.real
WINDOW = 512
SWEEP = f"sweep openai/{MODEL} --reply json --cards 4,30 --tasks count --trials 1 --out run"


def deliveries():
    return [(row["cards"], row["delivery"]) for row in answers("run")]


def test_llama_server(lcbench, monkeypatch):
    # The slots share out the window.
    with llama_server("-c", str(2 * WINDOW), "-np", "2") as url:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1/")
        lcbench(SWEEP)
        with closing(Compatible(MODEL, ModelOptions(thinking="off"))) as model:
            told = model.describe()
            prompt = Prompt("And Spain?", system="Be brief.", history=(Turn("user", "Hi"), Turn("assistant", "Hello")))
            first, again = (model.send(prompt, Call(2, 60)).usage for _ in range(2))
            scored = model.send(prompt, Call(2, 60, logprobs=True))
            assert scored.first_token_seconds and len(scored.logprobs[0].top) == 20
            assert model.count_tokens(prompt) == first.input == again.input
    assert again.cache_read
    assert (told.billing, told.advertised_tokens, told.loaded.window) == ("free", 8192, WINDOW)
    assert told.refuses_overflow
    assert deliveries() == [("4", "whole"), ("30", "too_long")]


def test_ollama(lcbench, monkeypatch):
    with real_ollama("0.24.0", {"OLLAMA_CONTEXT_LENGTH": str(WINDOW)}) as url:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1")
        result = lcbench(SWEEP)
        with open_model(f"ollama/{MODEL}", ModelOptions(num_ctx="server", url=url)) as native:
            native.describe()
            scored = native.send(Prompt("Hi"), Call(2, 60, logprobs=True))
    assert scored.first_token_seconds and scored.usage.input and len(scored.logprobs[0].top) == 20
    assert deliveries() == [("4", "whole"), ("30", "cut")]
    assert f"kept {WINDOW}" in result.out
    assert "OLLAMA_CONTEXT_LENGTH" in result.out
