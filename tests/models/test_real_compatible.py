"""`openai/NAME` against real llama-server and real Ollama, with the 135M model and small windows."""

import re
import threading
from contextlib import closing, contextmanager

import pytest

from lcbench.models.base import Call, ModelOptions, Prompt, Turn
from lcbench.models.compatible import Compatible
from lcbench.models.embedded import find_program, model_blob
from lcbench.models.embedded.programs import failure_line, output, supervised
from lcbench.models.registry import open_model
from tests.conftest import answers
from tests.real import MODEL, real_ollama, skip_if_unavailable

pytestmark = pytest.mark.real
WINDOW = 512
SWEEP = f"sweep openai/{MODEL} --reply json --cards 4,30 --tasks count --trials 1 --out run"


@contextmanager
def llama_server(*options):
    with skip_if_unavailable():
        command = [find_program("llama.cpp", "llama-server", "9222=cpu*"), "-m", model_blob(MODEL)]
    with supervised([*command, "--alias", MODEL, "--host", "127.0.0.1", "--port", "0", *options]) as process:
        lines, log = output(process), []
        for line in lines:
            log.append(line)
            if listening := re.search(r"server is listening on (http://\S+)", line):
                break
        else:
            pytest.fail(f"llama-server did not start: {failure_line(log)}")
        # A full pipe would stall the server.
        threading.Thread(target=log.extend, args=[lines], daemon=True).start()
        yield listening[1]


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
